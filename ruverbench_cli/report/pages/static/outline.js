// A transcript's prompts, tool calls and citations, as a list that leads to each.

const GIST_CHARS = 120;
const TELLING_ARGUMENT = /^(command|cmd|pattern|query|url|description)$|path$/;
const ENTRY_KINDS = { cited: "Cited", prompt: "Prompts", call: "Calls", failed: "Failed" };

function callGist(call) {
  const [, value = ""] = call.arguments.find(([name]) => TELLING_ARGUMENT.test(name)) ?? call.arguments[0] ?? [];
  // Paths tend to begin alike.
  return value.slice(0, 3 * GIST_CHARS).replace(/(?<![^\s"'])(?:\/[^\s/]+){3,}(?=\/[^\s/])/g, "…");
}

/** An entry's `name` is the label that it leads to, as `turns.js` writes it. */
function outlineEntries(turns) {
  const failures = turns.filter(({ remarks }) => remarks.includes("failed"));
  const failed = new Set(failures.map(({ answers }) => answers?.number));
  let prompts = 0;
  return turns.flatMap(({ role, subagent, text, calls }, at) => {
    const turn = at + 1;
    if (role === "user" && !subagent) {
      return { turn, kinds: ["prompt"], name: `Turn ${turn}`, title: `Prompt ${++prompts}`, gist: text };
    }
    return calls.map((call) => {
      const [name, kinds] = [`Call ${call.number}`, failed.has(call.number) ? ["call", "failed"] : ["call"]];
      return { turn, kinds, name, title: `${name} · ${call.name}`, gist: callGist(call) };
    });
  });
}

/** Beside the text where there is room, and otherwise over it until an entry is chosen. */
class Outline {
  #panel;
  #toggle;
  #list;
  #kinds;
  #reader;
  #own = [];
  #entries = [];
  #shown = [];
  #kind = "";
  #isDrawn = false;
  #current = null;
  #isLong = false;
  #wasOver = false;
  /** Null until the user has opened or closed it. */
  #isWanted = null;

  constructor(part, reader) {
    [this.#panel, this.#toggle, this.#reader] = [part("outline"), part("open-outline"), reader];
    [this.#kinds, this.#list] = this.#panel.children;
    this.#toggle.addEventListener("click", () => this.toggle());
    this.#panel.addEventListener("keydown", (event) => this.#onKey(event));
    part("work").addEventListener("click", () => this.#isOver && this.#open(false));
    new ResizeObserver(() => this.#isOver === this.#wasOver || this.#fit()).observe(this.#panel.parentNode);
  }

  show(turns) {
    this.#own = outlineEntries(turns);
    this.#isLong = turns.length > LONG_TURNS;
    this.#kind = "";
    this.cite([]);
  }

  /** Each citation has a `turn`, a `quote`, and the function to `go` there. */
  cite(citations) {
    const cited = citations.map(({ turn, quote, go }) => ({ turn, go, kinds: ["cited"], title: `Cited · turn ${turn}`, gist: quote }));
    this.#entries = this.#own.length ? [...this.#own, ...cited].sort((a, b) => a.turn - b.turn) : [];
    this.#isDrawn = false;
    this.#toggle.hidden = !this.#entries.length;
    this.#fit();
  }

  toggle() {
    if (this.#toggle.hidden) return;
    this.#isWanted = this.#panel.hidden;
    this.#open(this.#isWanted);
    (this.#isWanted ? this.#current.node : this.#reader).focus({ preventScroll: true });
  }

  /** Marks the entry that is being read, unless the user is moving through the list. */
  follow() {
    if (this.#panel.hidden || this.#list.contains(document.activeElement)) return;
    const turn = this.#reader.turn;
    this.#select(this.#shown.findLast((entry) => entry.turn <= turn) ?? this.#shown[0]);
  }

  get #isOver() {
    return getComputedStyle(this.#panel).position === "absolute";
  }

  #fit() {
    this.#wasOver = this.#isOver;
    this.#open(!this.#toggle.hidden && !this.#wasOver && (this.#isWanted ?? this.#isLong));
  }

  #open(isOpen) {
    if (this.#panel.hidden === isOpen) this.#reader.inPlace(() => (this.#panel.hidden = !isOpen));
    this.#toggle.setAttribute("aria-expanded", isOpen);
    if (isOpen && !this.#isDrawn) this.#draw();
    this.follow();
  }

  #draw() {
    const ofKind = (kind) => this.#entries.filter(({ kinds }) => !kind || kinds.includes(kind));
    const chips = Object.entries(ENTRY_KINDS).filter(([kind]) => ofKind(kind).length).map(([kind, title]) => {
      const pick = () => {
        this.#kind = this.#kind === kind ? "" : kind;
        this.#draw();
        this.follow();
        this.#kinds.querySelector(`[value=${kind}]`).focus();
      };
      const chip = button("", pick, `${title} `, el("span", "tally", number(ofKind(kind).length)));
      return Object.assign(chip, { value: kind, ariaPressed: kind === this.#kind });
    });
    if (!ofKind(this.#kind).length) this.#kind = "";
    this.#kinds.replaceChildren(...chips);
    this.#shown = ofKind(this.#kind);
    this.#list.replaceChildren(...this.#shown.map((entry) => (entry.node ??= this.#row(entry))));
    this.#isDrawn = true;
  }

  #row(entry) {
    const { kinds, title, gist } = entry;
    const choose = (event) => {
      if (this.#isOver) this.#open(false);
      this.#go(entry);
      // Or the Space that is meant to scroll would press the button again.
      if (this.#isOver || event.detail > 0) this.#reader.focus();
    };
    const heading = el("b", "", title, kinds.includes("failed") && " · failed");
    const node = button(kinds.map((kind) => `is-${kind}`).join(" "), choose, heading, el("span", "", gist.trim().slice(0, GIST_CHARS)));
    return Object.assign(node, { tabIndex: -1 });
  }

  #go(entry) {
    if (entry.go) entry.go();
    else this.#reader.jumpTo(entry.name);
    this.#select(entry);
  }

  /** The list is one stop for the Tab key. */
  #select(entry) {
    if (this.#current) Object.assign(this.#current.node, { tabIndex: -1, ariaCurrent: false });
    this.#current = entry;
    Object.assign(entry.node, { tabIndex: 0, ariaCurrent: true });
    reveal(this.#list, entry.node);
  }

  #onKey(event) {
    const at = this.#shown.indexOf(this.#current);
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + 10, PageUp: at - 10, Home: 0, End: Infinity }[event.key];
    if (to === undefined && event.key !== "Escape") return;
    event.preventDefault();
    event.stopPropagation();
    if (to === undefined) return this.#isOver ? this.toggle() : this.#reader.focus();
    this.#select(this.#shown[Math.max(0, Math.min(to, this.#shown.length - 1))]);
    this.#current.node.focus({ preventScroll: true });
  }
}
