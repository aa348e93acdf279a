// The opened criterion: its verdicts and its output, perhaps beside another response's.

/** One response with its verdicts. It keeps the reading place in each output that it has shown. */
class Side {
  #prefix;
  #reader;
  #row = null;
  #shownKey = null;
  #text = "";
  #places = new Map();
  /** Whether the reader's search was made for the row, and so ends with it. */
  #hasOwnSearch = false;

  constructor(prefix, reader) {
    this.#prefix = prefix;
    this.#reader = reader;
  }

  /** `row` may be null. `query` is text to jump to. */
  async show(row, query, isPaired) {
    this.#row = row;
    const key = row?.work ? JSON.stringify([row.source, row.case, row.work, isPaired]) : null;
    const work = key && key !== this.#shownKey ? await loadWork(row.work) : null;
    // Another row may have been opened meanwhile.
    if (this.#row !== row) return;
    if (this.#hasOwnSearch) this.#find("");
    if (this.#shownKey) this.#places.set(this.#shownKey, this.#reader.place);
    this.#shownKey = key;
    this.#part("side").hidden = !row;
    if (!row) return;
    this.#part("reader").hidden = !key;
    this.#part("no-text")?.toggleAttribute("hidden", Boolean(key));
    if (work) this.#text = workText(work);
    this.#part("verdicts").replaceChildren(this.#verdicts(row));
    if (work) {
      this.#reader.show({ ...work, outputTitle: `Output of ${responseName(row)}` }, this.#places.get(key));
      // Both sides have the same task, and it is the outputs that differ.
      if (isPaired && !this.#places.has(key)) this.#reader.skipTask();
    }
    if (query) this.#find(query);
  }

  goTo(citation) {
    this.#hasOwnSearch = true;
    return this.#reader.goTo(citation);
  }

  #part(name) {
    return byId(this.#prefix + name);
  }

  #find(text) {
    this.#hasOwnSearch = Boolean(text);
    this.#reader.find(text);
  }

  #verdicts(row) {
    const output = {
      holds: (quote) => Boolean(row.work) && holds(this.#text, quote),
      jumpTo: (quote) => this.#find(quote),
      linkTo: (citation) => citationAddress(row, citation),
      cite: (citation) => {
        this.goTo(citation);
        // A link to the other side's citation opens that side alone.
        if (!this.#prefix) remember(citation);
      },
    };
    return el("div", "", el("h4", "", responseName(row)), ...opinions(row, output));
  }
}

const sides = [new Side("", reader), new Side("other-", new Reader("other-"))];

const responseName = (row) => [sourceTitle(sourceOf(row)), row.case].filter(Boolean).join(" · ");

function criterionElements(row) {
  const points = `${row.points} point${Math.abs(row.points) === 1 ? "" : "s"}`;
  const form = row.isRule ? "rule" : { true: "penalty", false: "prohibition" }[row.violatedWhen];
  const category = row.category !== "all" && row.category;
  const facts = [itemName(row), category, row.from, points, form, row.isRequired && "required"];
  return [
    el("p", "quiet", facts.filter(Boolean).join(" · ")),
    el("h3", "text", row.text),
    row.under && el("p", "text quiet", `Under: ${row.under}`),
    row.when && el("p", "text", `Only when: ${row.when}`),
    row.guidance && el("p", "text quiet", `Guidance: ${row.guidance}`),
  ].filter(Boolean);
}

/** An option's value is the counterpart's place in `counterparts(row)`. */
function offerCounterparts(row, beside) {
  const options = counterparts(row).map((other, at) => {
    const answers = badges(other, other.verdicts).map((node) => node.textContent);
    return new Option(`Beside ${responseName(other)} (${answers.join("; ")})`, at, false, other === beside);
  });
  byId("beside").replaceChildren(new Option(beside ? "Show alone" : "Compare with…", ""), ...options);
  byId("beside").hidden = !options.length;
}

async function showDetail(row, beside, query) {
  byId("item").hidden = !row;
  if (row) {
    byId("criterion").replaceChildren(...criterionElements(row));
    offerCounterparts(row, beside);
    byId("item").scrollTop = 0;
  }
  // First, so that each pane has its width before it is scrolled.
  byId("sides").classList.toggle("paired", Boolean(beside));
  await Promise.all([row, beside].map((each, at) => sides[at].show(each, query, Boolean(beside))));
}
