// Verdicts and labels as elements. A quote in them is a link to its place in the output.

const MOST_NAMES = 2;
const QUOTED = /("[^"]+"|“[^”]+”|「[^」]+」|`[^`]+`|(?<!\w)['‘]\S.*?['’](?!\w))/;
const OMISSION = /(\n|\[?(?:\.{3}|…+)\]?)/;

/** Its colour says how the output did, so an answer that a label overrules has none. */
function badge(row, answer, prefix = "", stands = true) {
  const isRule = areLogs || row.isRule;
  const word = { null: "no verdict", not_applicable: "not applicable" }[answer];
  const own = isRule ? (breaks(row, answer) ? "broken" : "kept") : answer ? "met" : "not met";
  const isBad = isRule ? breaks(row, answer) : violates(row, answer);
  const tone = answer === null ? "warning" : !stands || word ? "" : isBad ? "bad" : isRule || answer ? "met" : "";
  const remark = stands ? (isBad && !isRule ? " · violation" : "") : " · overruled";
  return el("span", `badge ${tone}`, prefix + (word ?? own) + remark);
}

const verdictBadge = (row, verdict, prefix) => badge(row, saidBy(verdict), prefix, !isOverruled(row, verdict));

/** A badge for each answer, which says who gave it wherever that is not plain. */
function badges(row, verdicts) {
  const answers = new Map(verdicts.map((verdict) => [saidBy(verdict), verdict]));
  const isByLabel = verdicts.some((verdict) => saidBy(verdict) !== answerOf(row, verdict));
  const judged = [...answers].map(([answer, verdict]) => {
    const judges = verdicts.filter((v) => saidBy(v) === answer).map(judgeOf);
    const who = judges.length > MOST_NAMES ? `${judges.length} judges` : judges.join(", ");
    const node = verdictBadge(row, verdict, row.verdicts.length > 1 ? `${who}: ` : "");
    node.title = judges.join(", ");
    return node;
  });
  return isByLabel ? [badge(row, row.settled, "label: "), ...judged] : judged;
}

/** One link if it is all in one turn, and else one for each part. What the output lacks stays text. */
function quoteLinks(quotation, output) {
  const linked = (text) => {
    const follow = output.follower(text);
    if (!follow) return null;
    const link = Object.assign(el("a", "quote", text), { href: "#explorer", title: "Show it in the text" });
    link.addEventListener("click", (event) => {
      event.preventDefault();
      follow();
    });
    return link;
  };
  const whole = linked(quotation);
  return whole ? [whole] : quotation.split(OMISSION).map((part) => linked(part) ?? part);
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

function citations(verdict, row, output) {
  const entry = (citation) => {
    const { turn, quote, file } = citation;
    const name = placeName(file, citation.place) || (turn ? `Turn ${turn}` : "Task");
    const place = el(row.work ? "a" : "span", "cited-turn", name);
    if (row.work) {
      Object.assign(place, { citation, href: citationAddress(row, citation) });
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
  const personBadge = (word) =>
    row.isRule && ["yes", "no"].includes(word) ? badge(row, word === "yes") : el("span", "badge", word);
  return [
    row.label !== null && opinion("Label", badge(row, row.label), row.labelReason),
    ...row.people.map(({ name, answer, note }) => opinion(name, personBadge(answer), note)),
    ...row.verdicts.map((v) =>
      opinion(
        ...[judgeOf(v), verdictBadge(row, v), v.reason, v.remarks],
        v.evidence && evidence(v, output),
        citations(v, row, output),
      ),
    ),
  ];
}
