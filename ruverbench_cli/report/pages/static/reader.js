// Shows a task and its output, finds text in them, and knows where its user is and has been.

const QUOTE_BREAK = /\n|\\n|\[?(?:\.{3}|…+)\]?|<\/?(?:turn|tool_call|reasoning)\b[^>]*>/;
const QUOTE_EDGES = /^[\s"'“”‘’「」`.,;:•。，；-]+|[\s"'“”‘’「」`.,;:•。，；-]+$/g;
const SHORTEST_QUOTE = 3;

/** A quote may leave words out, or span what the page shows apart. */
const piecesOf = (quote) =>
  quote.split(QUOTE_BREAK).map((piece) => piece.replace(QUOTE_EDGES, "")).filter((piece) => piece.length >= SHORTEST_QUOTE);

const topOf = (node) => node.getBoundingClientRect().top;

function unfoldTo(node) {
  for (let fold = node; (fold = fold.parentNode.closest("details")); ) fold.open = true;
}

/** Works the markup of the `reader` macro, which was given the same `prefix`. */
class Reader {
  outline;
  #pane;
  #box;
  #tally;
  #unfoldButton;
  #backButton;
  #matches = [];
  #cited = [];
  #at = -1;
  /** The places that were left by a jump, a search or unfolding all. */
  #trail = [];
  /** While a search has moved the pane: the match that it shows, and how far down. */
  #detour = null;

  constructor(prefix = "") {
    const part = (name) => byId(prefix + name);
    [this.#pane, this.#box, this.#tally] = [part("work"), part("find"), part("found")];
    [this.#unfoldButton, this.#backButton] = [part("unfold"), part("return")];
    this.outline = new Outline(part, this);
    this.#box.addEventListener("input", () => this.#search());
    this.#box.addEventListener("keydown", (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Enter") this.#step(event.shiftKey ? -1 : 1);
      else this.focus();
    });
    // The page scrolls too, and the pane may be out of sight.
    for (const control of [this.#box, part("outline")]) {
      control.addEventListener("focusin", () => part("reader").scrollIntoView({ block: "nearest" }));
    }
    this.#pane.addEventListener("scroll", () => this.outline.follow());
    part("find-next").addEventListener("click", () => this.#step(1));
    part("find-previous").addEventListener("click", () => this.#step(-1));
    this.#unfoldButton.addEventListener("click", () => this.toggleFolds());
    this.#backButton.addEventListener("click", () => this.goBack());
  }

  /** Starts at the top, or at a `place` that was saved while the same work was shown. `work` may be null. */
  show(work, place = null) {
    [this.#matches, this.#cited] = [[], []];
    for (const node of this.#pane.querySelectorAll(".picture")) pictureWatcher.unobserve(node);
    this.#pane.replaceChildren();
    this.#pane.scrollTop = 0;
    this.outline.show(Array.isArray(work?.output) ? work.output : []);
    if (work) this.#pane.append(...workElements(work));
    for (const details of this.#folds) details.open = this.#isUnfolded;
    this.#mark();
    this.forgetTrail();
    // A log's task is its first prompt, which may come after pages of set-up.
    const prompt = !work?.input.length && this.#pane.querySelector(".turn.user > .role");
    if (place) this.place = place;
    else if (prompt) this.#reveal(prompt);
  }

  /** The open folds, and a block by its path. Pixels from the top would not outlast a fold or a new width. */
  get place() {
    return { ...this.#spot, open: this.#folds.map((details) => details.open), isUnfolded: this.#isUnfolded };
  }

  set place({ open, isUnfolded, ...spot }) {
    this.#unfoldButton.ariaPressed = isUnfolded;
    this.#folds.forEach((details, at) => (details.open = open[at]));
    this.#spot = spot;
    this.#detour = null;
  }

  /** The number of the turn that is being read, or 0. */
  get turn() {
    return Number(this.#block.dataset.turn ?? 0);
  }

  /** Makes a change that moves the text, and keeps what is being read where it is. */
  inPlace(change) {
    const spot = this.#spot;
    change();
    this.#spot = spot;
  }

  /** Searches as if `text` had been typed. */
  find(text) {
    this.#box.value = text.replace(/\s+/g, " ");
    this.#search();
  }

  /** Unfolds the turn or page, and marks the quote or picture in it. False if there is none. */
  goTo({ turn, quote = "", file, place: pageName }) {
    this.find("");
    const all = (selector) => [...this.#pane.querySelectorAll(selector)];
    const named = file
      ? all(`.of-${turn ? "output" : "task"} .page`).filter(({ dataset }) => dataset.file === file && dataset.place === pageName)
      : all(`[data-turn="${Number(turn)}"]`);
    // The task, its context and the tools are all turn 0.
    const within = (named.length > 1 && quote && named.find((each) => holds(each.textContent, quote))) || named[0];
    if (!within) return false;
    this.#leave();
    const words = quote.split(/[^\w-]+/);
    const node = [...within.querySelectorAll(".picture")].find((each) => words.includes(each.dataset.picture)) ?? within;
    node.classList.add("cited");
    const marked = (text) => markMatches(node, text.replace(/\s+/g, " "), 1);
    this.#cited = quote.trim() ? marked(quote) : [];
    if (!this.#cited.length) this.#cited = piecesOf(quote).flatMap(marked);
    const marks = this.#cited.flat();
    for (const mark of marks) mark.classList.add("current");
    if (!marks.length) for (const details of node.querySelectorAll("details")) details.open = true;
    for (const each of [node, ...marks]) unfoldTo(each);
    this.#reveal(node, marks[0] ?? node);
    return true;
  }

  /** To a label such as "Call 20". */
  jumpTo(name) {
    this.#leave();
    const node = this.#label(name).closest(".call, .turn");
    this.#layOutAround(node);
    this.#pane.scrollTop += topOf(node.closest(".turn")) - topOf(this.#pane) - 8;
    this.#reveal(node);
    node.animate({ backgroundColor: "var(--accent-wash)", offset: 0 }, { duration: 1500, easing: "ease-in" });
  }

  goBack() {
    if (!this.#trail.length) return;
    this.place = this.#trail.pop();
    this.#backButton.disabled = !this.#trail.length;
    if (this.#backButton.disabled && document.activeElement !== this.#box) this.focus();
  }

  forgetTrail() {
    [this.#trail, this.#detour] = [[], null];
    this.#backButton.disabled = true;
  }

  skipTask() {
    this.#pane.scrollTop += topOf(this.#pane.querySelector(".output-title")) - topOf(this.#pane);
  }

  /** On a narrow screen the page scrolls too, and what is marked may be out of sight. */
  bringIntoView() {
    if (this.#pane.querySelector(".cited, mark.current")) this.#pane.scrollIntoView({ block: "nearest" });
  }

  focus() {
    this.#pane.focus({ preventScroll: true });
  }

  startFinding() {
    this.#box.focus();
    this.#box.select();
  }

  toggleFolds() {
    const isUnfolded = !this.#isUnfolded;
    this.#leave();
    this.place = { ...this.#spot, isUnfolded, open: this.#folds.map(() => isUnfolded) };
  }

  get #folds() {
    return [...this.#pane.querySelectorAll("details")];
  }

  get #isUnfolded() {
    return this.#unfoldButton.ariaPressed === "true";
  }

  /** What is being read: the cited turn if it is in sight, or else the first block that begins in sight. */
  get #block() {
    const { top, bottom } = this.#pane.getBoundingClientRect();
    const endsBelow = (node) => node.getBoundingClientRect().bottom > top;
    const cited = this.#pane.querySelector(".turn.cited");
    if (cited && endsBelow(cited) && topOf(cited) < bottom) return cited;
    let node = this.#pane;
    while (node.firstElementChild && node.matches(".work, .task, .turns, .run")) {
      node = [...node.children].find(endsBelow) ?? node.lastElementChild;
    }
    const next = node !== this.#pane && node.nextElementSibling;
    return next && topOf(node) < top && topOf(next) < (top + bottom) / 2 ? next : node;
  }

  get #spot() {
    const [block, path] = [this.#block, []];
    for (let node = block; node !== this.#pane; node = node.parentNode) path.unshift([...node.parentNode.children].indexOf(node));
    return { path, offset: topOf(block) - topOf(this.#pane) };
  }

  set #spot({ path, offset }) {
    if (!path.length) return;
    const block = path.reduce((node, at) => node.children[at] ?? node, this.#pane);
    this.#layOutAround(block);
    // Folding may have left too little of the block to reach into the pane.
    this.#pane.scrollTop += topOf(block) - topOf(this.#pane) - (-offset < block.offsetHeight ? offset : 0);
  }

  #label(name) {
    return this.#pane.querySelector(`[data-name="${CSS.escape(name)}" i]`);
  }

  #leave() {
    this.#detour = null;
    this.#trail.push(this.place);
    this.#backButton.disabled = false;
  }

  /** Runs of turns that are out of sight have only a guessed height, which would spoil a jump. */
  #layOutAround(node) {
    const run = node.closest(".run");
    const near = [run?.previousElementSibling, run, run?.nextElementSibling];
    for (const each of this.#pane.querySelectorAll(".run")) each.classList.toggle("near", near.includes(each));
  }

  /** Shows as much of `node` as leaves its `part` in sight. */
  #reveal(node, part = node) {
    this.#layOutAround(node);
    reveal(this.#pane, node);
    reveal(this.#pane, part);
  }

  #mark() {
    unmark([...this.#matches, ...this.#cited]);
    this.#cited = [];
    this.#pane.querySelector(".cited")?.classList.remove("cited");
    const query = this.#box.value;
    const roots = query.trim() ? [this.#label(query.trim()), this.#pane].filter(Boolean) : [];
    this.#matches = roots.flatMap((root) => markMatches(root, query));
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
    const { mark, offset } = this.#detour ?? {};
    if (mark && Math.abs(topOf(mark) - topOf(this.#pane) - offset) < 2) {
      this.place = this.#trail.pop();
      this.#backButton.disabled = !this.#trail.length;
    }
    this.#detour = null;
  }

  #step(by) {
    const count = this.#matches.length;
    if (!count) return;
    this.#endDetour();
    this.#leave();
    for (const mark of this.#matches[this.#at] ?? []) mark.classList.remove("current");
    this.#at = this.#at < 0 ? 0 : (this.#at + by + count) % count;
    for (const mark of this.#matches[this.#at]) {
      mark.classList.add("current");
      unfoldTo(mark);
    }
    const [mark] = this.#matches[this.#at];
    this.#reveal(mark);
    this.#detour = { mark, offset: topOf(mark) - topOf(this.#pane) };
    this.#report();
  }

  #report() {
    const count = this.#matches.length;
    const total = number(count) + (count >= MOST_MATCHES ? "+" : "");
    const position = this.#at < 0 ? `${total} found` : `${this.#at + 1} of ${total}`;
    this.#tally.textContent = this.#box.value && position;
  }
}

const reader = new Reader();
onKeys({
  "/": () => reader.startFinding(),
  e: () => reader.toggleFolds(),
  o: () => reader.outline.toggle(),
  r: () => reader.goBack(),
});
