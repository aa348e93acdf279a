// The labelling page's dialogs: the list of all criteria, the labeller's name, and a remark.

for (const dialog of document.querySelectorAll("dialog")) {
  dialog.querySelector(".close").addEventListener("click", () => dialog.close());
}

/** Runs `action` on Enter, which must not go on to press whatever has the focus next. */
function onEnter(input, action) {
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    action();
  });
}

const KINDS = {
  All: () => true,
  Blank: (criterion) => isBlank(criterion) && !hasConflict(criterion),
  Conflicts: hasConflict,
  ...Object.fromEntries(ANSWERS.map(({ label }) => [wordFor(label, { is_rule: UNIT === "Log" }), (each) => each.label === label])),
  "With a note": (criterion) => criterion.note !== "",
  "Labelled by nobody": (criterion) => isBlank(criterion) && !criterion.others,
};

class CriteriaList {
  #criteria = [];
  #current = null;
  #choose;

  constructor(choose) {
    this.#choose = choose;
    byId("list-kind").append(...Object.keys(KINDS).map((kind) => new Option(kind)));
    byId("list-kind").addEventListener("change", () => this.#draw());
    byId("list-search").addEventListener("input", () => this.#draw());
    onEnter(byId("list-search"), () => byId("list-rows").querySelector("button")?.click());
  }

  open(criteria, current) {
    [this.#criteria, this.#current] = [criteria, current];
    this.#draw();
    byId("list").showModal();
    byId("list-search").select();
    const row = byId("list-rows").querySelector("[aria-current=true]");
    if (row) reveal(byId("list-rows"), row);
  }

  #draw() {
    const words = byId("list-search").value.toLowerCase().split(/\s+/);
    const found = this.#criteria.filter(KINDS[byId("list-kind").value]).filter((criterion) => {
      const text = [criterion.output.task, criterion.text, criterion.note].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
    byId("list-count").textContent = `${number(found.length)} of ${number(this.#criteria.length)}`;
    byId("list-rows").replaceChildren(...found.map((each) => el("li", "", this.#row(each))));
  }

  #row(criterion) {
    const { item, output, text, note } = criterion;
    const choose = () => {
      byId("list").close();
      this.#choose(item);
    };
    const place = el("span", "quiet", `${UNIT} ${output.position}, ${output.task}`);
    const body = el("span", "", text, note && el("span", "quiet list-note", note));
    const row = button("", choose, place, body, labelBadge(criterion));
    row.setAttribute("aria-current", criterion === this.#current);
    return row;
  }
}

function labelBadge(criterion) {
  if (hasConflict(criterion)) return el("span", "badge bad", "Conflict");
  if (isBlank(criterion)) return el("span", "quiet", "blank");
  return el("span", "badge", wordFor(criterion.label, criterion));
}

class NameDialog {
  #become;

  constructor() {
    const useTyped = () => this.#use(byId("name").value.trim());
    byId("use-name").addEventListener("click", useTyped);
    onEnter(byId("name"), useTyped);
  }

  /**
   * `areOwn`: this tab has been labelling without a name. `become` is given the name, and whether
   * the labels without a name are that person's.
   */
  open({ people, unnamed_labels: unnamed }, areOwn, become) {
    this.#become = become;
    const known = people.map((name) => button("", () => this.#use(name), name));
    if (unnamed && people.length) known.push(button("", () => this.#use(""), "No name"));
    byId("people").replaceChildren(...known);
    byId("claiming").hidden = !unnamed;
    byId("claim").checked = areOwn;
    byId("claim-text").textContent = `The labels without a name (${number(unnamed)}) are mine`;
    byId("naming").showModal();
  }

  #use(name) {
    byId("naming").close();
    this.#become(name, name !== "" && !byId("claiming").hidden && byId("claim").checked);
  }
}

class RemarkDialog {
  #save = null;

  constructor() {
    onEnter(byId("remark"), () => this.#finish());
    byId("remarking").addEventListener("cancel", () => this.#finish());
    byId("remarking").querySelector(".close").addEventListener("click", () => this.#finish());
  }

  /** `save` is given the remark however the dialog is left, as with any note. */
  open(save) {
    this.#save = save;
    this.name("");
    byId("remark").value = "";
    byId("remarking").showModal();
  }

  name(criterion) {
    setText(byId("remarked"), criterion);
  }

  // Not on "close", which comes after the keys that were typed next.
  #finish() {
    byId("remarking").close();
    this.#save(byId("remark").value);
  }
}
