// The opened criterion: its verdicts and its output, perhaps beside another response's.

/** One response with its verdicts. It keeps the reading place in each output that it has shown. */
class Side {
  #prefix;
  #reader;
  #row = null;
  #shownKey = null;
  #text = "";
  #turnTexts = [];
  #places = new Map();
  /** Whether the reader's search or mark was made for the row, and so ends with it. */
  #hasOwnSearch = false;

  constructor(prefix, reader) {
    this.#prefix = prefix;
    this.#reader = reader;
  }

  /** Opens at `query` if there is one, and else at the first citation. `row` may be null. */
  async show(row, query, isPaired) {
    this.#row = row;
    // Behind a narrow screen's list, text can be neither scrolled nor measured.
    const isInSight = Boolean(byId("item").offsetParent);
    const key = row?.work ? JSON.stringify([row.source, row.case, row.work, isPaired, isInSight]) : null;
    const work = key && key !== this.#shownKey ? await loadWork(row.work) : null;
    // Another row may have been opened meanwhile.
    if (this.#row !== row) return;
    if (this.#hasOwnSearch) this.#find("");
    if (isInSight && this.#shownKey && key !== this.#shownKey) this.#places.set(this.#shownKey, this.#reader.place);
    this.#shownKey = key;
    this.#part("side").hidden = !row;
    if (!row) return;
    this.#part("reader").hidden = !key;
    this.#part("no-text")?.toggleAttribute("hidden", Boolean(key));
    if (work) [this.#text, this.#turnTexts] = [workText(work), turnTexts(work.output)];
    this.#part("verdicts").replaceChildren(this.#verdicts(row));
    if (!key) return;
    if (work) {
      this.#reader.show({ ...work, whose: isPaired && responseName(row) }, this.#places.get(key));
      // Both sides have the same task, and it is the outputs that differ.
      if (isPaired && !this.#places.has(key)) this.#reader.skipTask();
    }
    const cited = citationsBy(row, byId("judge").value);
    const inTurns = cited.filter(({ turn, file }) => turn && !file);
    this.#reader.outline.cite(inTurns.map((each) => ({ ...each, go: () => this.#cite(each) })));
    if (query) this.#find(query);
    else if (cited.length) this.goTo(cited[0]);
    this.#reader.forgetTrail();
  }

  goTo(citation) {
    this.#hasOwnSearch = true;
    for (const link of this.#part("verdicts").querySelectorAll(".cited-turn")) link.ariaCurrent = link.citation === citation;
    return this.#reader.goTo(citation);
  }

  #part(name) {
    return byId(this.#prefix + name);
  }

  #find(text) {
    this.#hasOwnSearch = Boolean(text);
    this.#reader.find(text);
  }

  #cite(citation) {
    this.goTo(citation);
    // A link to the other side's citation opens that side alone.
    if (!this.#prefix) remember(citation);
    this.#reader.bringIntoView();
  }

  /** What a click on a quote does, or null if the text lacks it. A turn that is cited comes first. */
  #follower(row, quote) {
    const pieces = piecesOf(quote);
    if (!row.work || !pieces.length || !pieces.every((piece) => holds(this.#text, piece))) return null;
    const among = (turns, texts) => turns.find((turn) => texts.every((text) => holds(this.#turnTexts[turn - 1] ?? "", text)));
    const cited = citationsBy(row).map(({ turn }) => turn);
    const any = pieces.length > 1 ? this.#turnTexts.map((_, at) => at + 1) : [];
    const turn = among(cited, pieces) ?? among(any, [quote]) ?? among(any, pieces);
    if (!turn && pieces.length > 1) return null;
    return () => {
      if (turn) this.goTo({ turn, quote });
      else this.#find(pieces[0]);
      this.#reader.bringIntoView();
    };
  }

  #verdicts(row) {
    const output = { follower: (quote) => this.#follower(row, quote), cite: (citation) => this.#cite(citation) };
    return el("div", "", el("h4", "", responseName(row), row.about && el("span", "quiet", row.about)), ...opinions(row, output));
  }
}

const sides = [new Side("", reader), new Side("other-", new Reader("other-"))];

const responseName = (row) => [sourceTitle(sourceOf(row)), row.case].filter(Boolean).join(" · ");

function criterionElements(row) {
  const form = !row.isRule && { true: "a penalty: met is bad", false: "a ban" }[row.violatedWhen];
  const category = row.category !== "all" && !row.under.includes(row.category) && row.category;
  const points = row.points !== 1 && counted(row.points, "point");
  const name = row.isRule ? `Rule ${row.id}` : itemName(row);
  const facts = [name, row.under, category, row.from, points, form, row.isRequired && "required"];
  return [
    el("p", "quiet", facts.filter(Boolean).join(" · ")),
    el("h3", "text", row.text),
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

/** A narrow screen shortens the reasons, to have room for the turn that they cite. */
function shortenReasons(isShort) {
  byId("item").classList.toggle("brief", isShort);
  byId("expand").textContent = isShort ? "Show the reason and quotes in full" : "Show less";
}
byId("expand").addEventListener("click", () => shortenReasons(!byId("item").matches(".brief")));

function showNextCitation() {
  const links = [...byId("verdicts").querySelectorAll("a.cited-turn")];
  links[(links.findIndex((link) => link.ariaCurrent === "true") + 1) % links.length]?.click();
}

async function showDetail(row, beside, query) {
  byId("item").hidden = !row;
  if (row) {
    byId("criterion").replaceChildren(...criterionElements(row));
    offerCounterparts(row, beside);
    byId("expand").hidden = !(row.work && citationsBy(row).length);
    shortenReasons(!byId("expand").hidden);
    byId("item").scrollTop = 0;
  }
  // First, so that each pane has its width before it is scrolled.
  byId("item").classList.toggle("paired", Boolean(beside));
  await Promise.all([row, beside].map((each, at) => sides[at].show(each, query, Boolean(beside))));
}
