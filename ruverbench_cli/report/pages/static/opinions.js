// Verdicts and labels as elements. A quote in them is a link to its place in the output.

const MOST_NAMES = 2;
const SHORTEST_QUOTE = 3;
const QUOTED = /("[^"]+"|“[^”]+”|「[^」]+」|`[^`]+`|(?<!\w)['‘]\S.*?['’](?!\w))/;
const OMISSION = /(\n|\[?(?:\.{3}|…+)\]?)/;
const QUOTE_EDGES = /^[\s"'“”‘’「」`.,;:•。，；-]+|[\s"'“”‘’「」`.,;:•。，；-]+$/g;

function badge(row, verdict, prefix = "") {
  if (verdict.na) return el("span", "badge", `${prefix}not applicable`);
  const word = { true: "met", false: "not met", null: "no verdict" }[verdict.met];
  const fault = isWrong(row, verdict) ? `false ${verdict.met ? "positive" : "negative"}` : "";
  const violation = isViolation(row, verdict) ? "violation" : "";
  const tone = verdict.met === null ? "warning" : fault || violation ? "bad" : "";
  const text = prefix + [word, fault, violation].filter(Boolean).join(" · ");
  return el("span", `badge ${tone || (verdict.met ? "met" : "")}`, text);
}

/** A badge for each answer, which says who gave it wherever there are several judges. */
function badges(row, verdicts) {
  const answers = new Map(verdicts.map((verdict) => [`${verdict.met} ${verdict.na}`, verdict]));
  return [...answers.values()].map((answer) => {
    const judges = verdicts.filter((v) => v.met === answer.met && v.na === answer.na).map(judgeOf);
    const who = judges.length > MOST_NAMES ? `${judges.length} judges` : judges.join(", ");
    const node = badge(row, answer, row.verdicts.length > 1 ? `${who}: ` : "");
    node.title = judges.join(", ");
    return node;
  });
}

/** `output` has `holds(quote)` and `jumpTo(quote)`. A part that it does not hold stays text. */
function quoteLinks(quotation, output) {
  return quotation.split(OMISSION).map((part) => {
    const quote = part.replace(QUOTE_EDGES, "");
    if (quote.length < SHORTEST_QUOTE || !output.holds(quote)) return part;
    const link = el("a", "quote", part);
    link.href = "#explorer";
    link.title = "Show it in the output";
    link.addEventListener("click", (event) => {
      event.preventDefault();
      output.jumpTo(quote);
    });
    return link;
  });
}

/** Only what stands in quotation marks is taken for a quote. */
function withQuotes(text, output) {
  return text.split(QUOTED).flatMap((part, at) => (at % 2 ? quoteLinks(part, output) : part));
}

/** Evidence is a quote as a whole, unless the judge wrote words of its own around it. */
function evidence({ evidence, isMisquoted }, output) {
  const linkedLength = (parts) =>
    parts.reduce((sum, part) => (part instanceof Node ? sum + part.textContent.length : sum), 0);
  const [whole, quoted] = [quoteLinks(evidence, output), withQuotes(evidence, output)];
  const title = isMisquoted ? "Evidence (not found in the text): " : "Evidence: ";
  const parts = linkedLength(whole) >= linkedLength(quoted) ? whole : quoted;
  return el("p", "text evidence", el("span", "quiet", title), ...parts);
}

/** `output.cite(citation)` goes to one, and `output.linkTo(citation)` gives its address. */
function citations(verdict, row, output) {
  const entry = (citation) => {
    const { turn, quote, file } = citation;
    const name = placeName(file, citation.place) || (turn ? `Turn ${turn}` : "Task");
    const place = el(row.work ? "a" : "span", "cited-turn", name);
    if (row.work) {
      place.href = output.linkTo(citation);
      place.addEventListener("click", (event) => {
        if (event.ctrlKey || event.metaKey) return;
        event.preventDefault();
        output.cite(citation);
      });
    }
    const isPicture = byId(`picture-${quote}`);
    return el("li", "", place, isPicture ? el("span", "quiet", "the picture") : quote && el("q", "text", quote));
  };
  return verdict.citations.length > 0 && el("ul", "citations", ...verdict.citations.map(entry));
}

function opinions(row, output) {
  const opinion = (name, mark, reason, remarks = [], ...more) =>
    el(
      "div",
      "opinion",
      el("p", "", el("b", "", name), mark, el("span", "quiet", remarks.join("; "))),
      reason && el("p", "text", ...withQuotes(reason, output)),
      ...more,
    );
  return [
    row.label !== null && opinion("Label", badge(row, { met: row.label }), row.labelReason),
    ...row.people.map(({ name, answer, note }) => opinion(name, el("span", "badge", answer), note)),
    ...row.verdicts.map((v) =>
      opinion(
        ...[judgeOf(v), badge(row, v), v.reason, v.remarks],
        v.evidence && evidence(v, output),
        citations(v, row, output),
      ),
    ),
  ];
}
