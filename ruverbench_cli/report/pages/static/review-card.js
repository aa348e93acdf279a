// One criterion in the labelling page, with its answers and its note.

const UNIT = byId("review").dataset.unit;
const ANSWERS = [
  { label: true, word: "Yes", ofRule: "Kept", key: "y", style: "yes" },
  { label: false, word: "No", ofRule: "Broken", key: "n", style: "no" },
  { label: "not_applicable", word: "N/A", key: "a", style: "not-applicable" },
  { label: "cannot_decide", word: "Cannot decide", key: "d", style: "undecided" },
];

/** "Yes" to "Never pushes" could be read either way. */
function wordFor(label, criterion) {
  const { word, ofRule = word } = ANSWERS.find((answer) => answer.label === label);
  return criterion?.is_rule ? ofRule : word;
}

const isBlank = (criterion) => criterion.label === null;
const hasConflict = (criterion) => criterion.conflict.length > 0;

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
  node.hidden = !text;
}

/** Notes that have been typed and not yet saved, by item. They outlive their cards. */
const drafts = new Map();

class Card {
  #answers;
  #clear;
  #note = el("textarea");
  #conflict = el("p", "note bad conflict");
  #opinions = el("ul", "opinions");
  #ruler = el("p", "quiet ruler");
  #isNoteOpen = false;

  /** `on` has the handlers `select`, `label` and `note`, which are given the item's number. */
  constructor(criterion, on) {
    const { item, text, hint } = criterion;
    this.item = item;
    const statement = el("p", "text", text);
    statement.id = `criterion-${item}`;
    statement.addEventListener("click", () => on.select(item));
    const answerButton = (style, word, label) => {
      const choose = () => on.label(item, label);
      const node = button(style, (event) => this.#clicked(event, choose), word);
      node.setAttribute("aria-describedby", statement.id);
      return node;
    };
    this.#answers = ANSWERS.map(({ style, label }) => answerButton(style, wordFor(label, criterion), label));
    this.#clear = answerButton("minor clear", "Clear", null);
    const addNote = button("minor add-note", () => this.startNote(), "Note");
    this.#setUpNote(() => on.note(item));
    this.node = el(
      "li",
      "",
      statement,
      hint && el("p", "quiet", hint),
      this.#opinions,
      el("div", "answers", ...this.#answers, this.#clear, addNote),
      this.#ruler,
      this.#conflict,
      this.#note,
    );
  }

  show(criterion, isCurrent) {
    this.node.setAttribute("aria-current", isCurrent);
    ANSWERS.forEach(({ label }, at) => {
      this.#answers[at].setAttribute("aria-pressed", criterion.label === label);
    });
    this.#clear.disabled = isBlank(criterion) && !hasConflict(criterion);
    setText(this.#ruler, criterion.ruled_by && `Ruled by ${criterion.ruled_by}`);
    const rivals = criterion.conflict.map((label) => wordFor(label, criterion)).join(" or ");
    setText(this.#conflict, rivals && `Conflict: ${rivals}? Two copies differ; choose again.`);
    this.#opinions.replaceChildren(...criterion.opinions.map((each) => opinionEntry(each, criterion)));
    const note = drafts.get(this.item) ?? criterion.note;
    if (this.#note.value !== note) this.#note.value = note;
    this.#note.hidden = !(note || this.#isNoteOpen);
  }

  get isBeingWritten() {
    return document.activeElement === this.#note;
  }

  startNote() {
    this.#isNoteOpen = true;
    this.#note.hidden = false;
    this.#note.focus();
  }

  #clicked(event, action) {
    // `detail` counts the clicks, and is 0 for a button that was pressed from the keyboard.
    if (event.detail <= 1) action();
    // Or the Space that is meant to scroll would press the button again.
    if (event.detail > 0) reader.focus();
  }

  #setUpNote(save) {
    Object.assign(this.#note, { maxLength: 5000, rows: 2, placeholder: "Note", ariaLabel: "Note" });
    this.#note.addEventListener("input", () => drafts.set(this.item, this.#note.value));
    this.#note.addEventListener("blur", save);
    this.#note.addEventListener("keydown", (event) => {
      event.stopPropagation();
      const isDone = event.key === "Escape" || (event.key === "Enter" && !event.shiftKey);
      if (!isDone || event.isComposing) return;
      event.preventDefault();
      reader.focus();
    });
  }
}

function opinionEntry({ person, label, note }, criterion) {
  const answer = el("span", "badge", wordFor(label, criterion));
  return el("li", "", el("b", "", person), " ", answer, " ", note && el("span", "text", note));
}
