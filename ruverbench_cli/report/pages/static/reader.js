// Shows a task and its output, finds text in them, and knows where its user is reading.

const QUOTE_BREAK = /\n|\\n|\[?(?:\.{3}|…)\]?|<\/?(?:turn|tool_call|reasoning)\b[^>]*>/;

function unfoldTo(node) {
  for (let fold = node; (fold = fold.parentNode.closest("details")); ) fold.open = true;
}

/** Works the markup of the `reader` macro, which was given the same `prefix`. */
class Reader {
  #pane;
  #box;
  #tally;
  #unfoldButton;
  #matches = [];
  #cited = [];
  #at = -1;
  /** While a search has moved the pane: the place that it left, and where it scrolled to. */
  #detour = null;

  constructor(prefix = "") {
    const part = (name) => byId(prefix + name);
    [this.#pane, this.#box, this.#tally] = [part("work"), part("find"), part("found")];
    this.#unfoldButton = part("unfold");
    this.#box.addEventListener("input", () => this.#search());
    this.#box.addEventListener("keydown", (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Enter") this.#step(event.shiftKey ? -1 : 1);
      else this.focus();
    });
    part("find-next").addEventListener("click", () => this.#step(1));
    part("find-previous").addEventListener("click", () => this.#step(-1));
    this.#unfoldButton.addEventListener("click", () => this.toggleFolds());
  }

  /** Starts at the top, or at a `place` that was saved while the same work was shown. */
  show(work, place = null) {
    this.#replace(workElements(work));
    if (place) this.place = place;
  }

  clear() {
    this.#replace([]);
  }

  /** The scroll position and the open folds. */
  get place() {
    return { top: this.#pane.scrollTop, open: this.#folds.map((details) => details.open) };
  }

  set place({ top, open }) {
    this.#folds.forEach((details, at) => (details.open = open[at]));
    this.#pane.scrollTop = top;
    this.#detour = null;
  }

  /** Searches as if `text` had been typed, and says whether it is there. */
  find(text) {
    this.#box.value = text.replace(/\s+/g, " ");
    this.#search();
    return this.#matches.length > 0;
  }

  /** Unfolds the turn or page, and marks the quote or picture in it. False if there is none. */
  goTo({ turn, quote = "", file, place: pageName }) {
    this.find("");
    const pages = [...this.#pane.querySelectorAll(`.of-${turn ? "output" : "task"} .page`)];
    const within = file
      ? pages.find(({ dataset }) => dataset.file === file && dataset.place === pageName)
      : this.#pane.querySelector(`[data-turn="${Number(turn)}"]`);
    if (!within) return false;
    const words = quote.split(/[^\w-]+/);
    const node = [...within.querySelectorAll(".picture")].find((each) => words.includes(each.dataset.picture)) ?? within;
    unfoldTo(node);
    for (const details of node.querySelectorAll("details")) details.open = true;
    node.classList.add("cited");
    const marked = (text) => (text.trim() ? markMatches(node, text.replace(/\s+/g, " ")) : []);
    this.#cited = marked(quote);
    // A quote may leave words out, or span what the page shows apart.
    if (!this.#cited.length) this.#cited = quote.split(QUOTE_BREAK).flatMap(marked);
    for (const mark of this.#cited[0] ?? []) mark.classList.add("current");
    const place = this.#cited[0]?.[0] ?? node;
    reveal(this.#pane, place);
    place.scrollIntoView({ block: "nearest" });
    return true;
  }

  skipTask() {
    const title = this.#pane.querySelector(".output-title");
    this.#pane.scrollTop += title.getBoundingClientRect().top - this.#pane.getBoundingClientRect().top;
  }

  focus() {
    this.#pane.focus({ preventScroll: true });
  }

  startFinding() {
    this.#box.focus();
    this.#box.select();
  }

  toggleFolds() {
    this.#unfoldButton.setAttribute("aria-pressed", !this.#isUnfolded);
    this.#foldAsChosen();
  }

  get #folds() {
    return [...this.#pane.querySelectorAll("details")];
  }

  get #isUnfolded() {
    return this.#unfoldButton.getAttribute("aria-pressed") === "true";
  }

  #foldAsChosen() {
    this.place = { top: this.#pane.scrollTop, open: this.#folds.map(() => this.#isUnfolded) };
  }

  #replace(elements) {
    [this.#matches, this.#cited] = [[], []];
    for (const node of this.#pane.querySelectorAll(".picture")) pictureWatcher.unobserve(node);
    this.#pane.replaceChildren(...elements);
    this.#pane.scrollTop = 0;
    this.#foldAsChosen();
    this.#mark();
  }

  #mark() {
    unmark([...this.#matches, ...this.#cited]);
    this.#cited = [];
    this.#pane.querySelector(".cited")?.classList.remove("cited");
    this.#matches = this.#box.value.trim() ? markMatches(this.#pane, this.#box.value) : [];
    this.#at = -1;
    this.#report();
  }

  #search() {
    this.#endDetour();
    this.#mark();
    this.#step(0);
  }

  /** Back to where the search began, unless the user has since read on from what it found. */
  #endDetour() {
    if (this.#detour?.top === this.#pane.scrollTop) this.place = this.#detour.from;
    this.#detour = null;
  }

  #step(by) {
    const count = this.#matches.length;
    if (!count) return;
    this.#endDetour();
    const from = this.place;
    for (const mark of this.#matches[this.#at] ?? []) mark.classList.remove("current");
    this.#at = this.#at < 0 ? 0 : (this.#at + by + count) % count;
    for (const mark of this.#matches[this.#at]) {
      mark.classList.add("current");
      unfoldTo(mark);
    }
    const [first] = this.#matches[this.#at];
    reveal(this.#pane, first);
    // On a narrow screen the page scrolls too, and the pane may be out of sight.
    first.scrollIntoView({ block: "nearest" });
    this.#detour = { from, top: this.#pane.scrollTop };
    this.#report();
  }

  #report() {
    const count = this.#matches.length;
    const total = number(count) + (count === MOST_MATCHES ? "+" : "");
    const position = this.#at < 0 ? `${total} found` : `${this.#at + 1} of ${total}`;
    this.#tally.textContent = this.#box.value && position;
  }
}

const reader = new Reader();
onKeys({ "/": () => reader.startFinding(), e: () => reader.toggleFolds() });
