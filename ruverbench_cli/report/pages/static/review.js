// The labelling page. It shows a label only once the server has saved it.

const POLL_MILLISECONDS = 1500;
/** Nobody reads an output this fast, so an earlier answer was meant for the one before it. */
const READING_MILLISECONDS = 500;
const RULING = "ruling";

let state = null;
let criteria = [];
let current = null;
let cards = [];
/** By item: the journal's entry that was on screen before another tab or the sheet changed it. */
const seen = new Map();
/** By item: where its output was being read. */
const places = new Map();
const undoable = [];
/** When the page last put up other text without being asked to. */
let turnedAt = -Infinity;

const criterionOf = (item) => criteria.find((criterion) => criterion.item === item);
const ruler = () => addressQuery().get("by");
const cardOf = (item) => cards.find((card) => card.item === item);

// The queue

let queue = Promise.resolve();
let failures = 0;

/** Runs actions in turn, so that quick typing labels the criteria that slow typing would. */
function act(action) {
  const failuresBefore = failures;
  queue = queue.then(async () => {
    // Keys typed ahead of a failure were meant for a criterion that was never reached.
    if (failures > failuresBefore) return;
    try {
      await action();
      if (failures === failuresBefore) setText(byId("problem"), "");
    } catch (error) {
      fail(error.message);
    }
    draw();
  });
}

/** An action that labels. A doubled key must not reach the output that the first one brings up. */
function answer(action) {
  const givenAt = performance.now();
  act(() => {
    if (givenAt > turnedAt + READING_MILLISECONDS) return action();
    throw new Error("Not saved: the page had only just turned. Read this output, then answer.");
  });
}

function fail(message) {
  failures += 1;
  setText(byId("problem"), message);
}

function poll() {
  queue = queue.then(async () => {
    try {
      await refresh(state?.version);
      draw();
    } catch (error) {
      setText(byId("trouble"), error.message);
    }
    setTimeout(poll, POLL_MILLISECONDS);
  });
}

// What the server holds

async function refresh(since) {
  const latest = await server.state(since);
  if (!latest) return;
  state = latest;
  state.outputs.forEach((output, at) => (output.position = at + 1));
  criteria = state.outputs.flatMap((output) =>
    output.criteria.map((criterion) => Object.assign(criterion, { output })),
  );
  const before = current;
  const sameOutput = cards.map((card) => criterionOf(card.item)).find(Boolean)?.output;
  const sameTask = criteria.filter((criterion) => criterion.output.task === before?.output.task);
  const near = sameOutput?.criteria ?? (sameTask.length ? sameTask : criteria);
  const kept = criterionOf(before?.item);
  try {
    await show(kept ?? near.find(isBlank) ?? near[0]);
  } catch (error) {
    await show(null);
    state.version = "";
    throw error;
  }
  if (before && !kept) {
    turnedAt = performance.now();
    fail("What was on screen has changed on disk. Read it again.");
  }
}

// Drawing

function draw() {
  if (!state) return;
  for (const card of cards) card.show(criterionOf(card.item), card.item === current.item);
  const done = criteria.length - criteria.filter(isBlank).length;
  const conflicts = criteria.filter(hasConflict).length;
  const verb = state.is_ruling ? "settled" : "labelled";
  const tally = `${number(done)} of ${number(criteria.length)} ${verb}`;
  Object.assign(byId("progress"), { max: criteria.length || 1, value: done });
  setText(byId("tally"), conflicts ? `${tally}, ${number(conflicts)} in conflict` : tally);
  setText(byId("trouble"), state.problem);
  setText(byId("remarks"), state.remarks);
  drawPerson();
  drawPosition();
  drawEnd(done === criteria.length);
  byId("undo").disabled = !undoable.length;
  byId("review").setAttribute("aria-busy", false);
}

function drawPerson() {
  const own = state.is_unnamed ? "" : state.person;
  setText(byId("person"), (state.is_ruling ? ruler() : own) || "Add your name");
  const offer = state.disputes ? `Disputes: ${number(state.open_disputes)} open` : "";
  setText(byId("disputes"), state.is_ruling ? "Leave the disputes" : offer);
  byId("disputes").setAttribute("aria-pressed", state.is_ruling);
}

function drawPosition() {
  const { position = 0, task = "" } = current?.output ?? {};
  const count = state.outputs.length;
  const nothing = state.is_ruling ? "Nothing is disputed" : "Nothing to label";
  setText(byId("position"), current ? `Output ${position} of ${count}` : nothing);
  setText(byId("task"), task);
  byId("previous").disabled = position <= 1;
  byId("next").disabled = position === count;
  setText(byId("announcement"), current?.text ?? "");
}

function drawEnd(isDone) {
  byId("go-on").hidden = isDone || !current || current.output.criteria.some(isBlank);
  byId("finished").hidden = !state.has_results;
  const text = isDone
    ? "Every criterion has a label."
    : "Every criterion has somebody’s label. Finish yours first, to keep them blind.";
  setText(byId("finished-text"), state.is_ruling ? "" : text);
  byId("results").href = `results${location.search}`;
}

// Moving

/** Makes `criterion` the current one, with its output and its cards on screen. */
async function show(criterion) {
  const items = criterion?.output.criteria.map((each) => each.item) ?? [];
  if (items.join() !== cards.map((card) => card.item).join()) {
    const work = criterion && (await server.output(criterion.item));
    const wasWritingNote = document.activeElement.matches("textarea");
    if (!document.activeElement.closest("nav, input, dialog")) reader.focus();
    for (const card of cards) places.set(card.item, reader.place);
    if (work) reader.show(work, items.map((item) => places.get(item)).find(Boolean));
    else reader.clear();
    cards = items.map((item) => new Card(criterionOf(item), CARD_HANDLERS));
    byId("criteria").replaceChildren(...cards.map((card) => card.node));
    byId("criteria").scrollTop = 0;
    for (const item of items) seen.set(item, criterionOf(item).journal_id);
    // Or the rest of the note would be taken for keys that label.
    if (wasWritingNote) cardOf(criterion?.item)?.startNote();
  }
  current = criterion ?? null;
}

async function goTo(criterion) {
  if (!criterion) return;
  await show(criterion);
  draw();
  reveal(byId("criteria"), cardOf(current.item).node);
}

const following = () => criteria.slice(criteria.indexOf(current) + 1);
const stepBy = (by) => goTo(criteria[criteria.indexOf(current) + by]);
const turnBy = (by) => goTo(state.outputs[current.output.position - 1 + by]?.criteria[0]);
const goToBlank = () => goTo([...following(), ...criteria].find(isBlank));

/** The first blank from here on: on the same output if there is one, since it has been read. */
function nextBlank() {
  const own = following().filter((criterion) => criterion.output === current.output);
  return [...own, ...current.output.criteria, ...following(), ...criteria].find(isBlank);
}

// Changing

async function save(criterion, change) {
  const { item } = criterion;
  // A conflict is drawn so plainly that whoever answers it has seen it.
  const basis = hasConflict(criterion) ? criterion.journal_id : seen.get(item);
  const entry = await server.save(item, change, basis).catch((error) => {
    throw new Error(`Not saved. ${error.message}`);
  });
  undoable.push({ item, entry });
  seen.set(item, entry);
  await refresh();
}

/** Says whether that has filled a blank. A correction does not, and should stay in sight. */
async function label(criterion, met) {
  if (!criterion) throw new Error("Not saved. The criterion has changed on disk.");
  await show(criterion);
  if (met === criterion.label && !hasConflict(criterion)) {
    if (seen.get(criterion.item) === criterion.journal_id) return false;
  }
  await save(criterion, { met });
  const saved = criterionOf(criterion.item);
  if (saved && saved.label !== met) {
    throw new Error("Another tab or the sheet has labelled this too, so nothing was replaced.");
  }
  return isBlank(criterion) && met !== null;
}

async function labelByKey(met) {
  if (!current || !(await label(current, met))) return;
  const output = current?.output;
  await goTo(nextBlank());
  if (current?.output !== output) turnedAt = performance.now();
}

/** Nothing scrolls or turns, so a second click cannot land on something unread. */
async function labelByClick(item, met) {
  if (await label(criterionOf(item), met)) {
    const next = nextBlank();
    if (next?.output === current.output) current = next;
  }
}

async function saveNote(item) {
  const [criterion, note] = [criterionOf(item), drafts.get(item)];
  if (note === undefined) return;
  if (criterion && note.trim() !== criterion.note) await save(criterion, { note });
  if (drafts.get(item) === note) drafts.delete(item);
}

async function undo() {
  if (!undoable.length) return;
  const { item, entry } = undoable.at(-1);
  await goTo(criterionOf(item));
  undoable.pop();
  await server.undo(entry).catch((error) => {
    throw new Error(`Not undone. ${error.message}`);
  });
  await refresh();
  seen.set(item, criterionOf(item)?.journal_id);
}

async function become(name, claims, by = null) {
  if (claims) await server.claim(name);
  putNameInAddress(name, by);
  await show(null);
  undoable.length = 0;
  drafts.clear();
  await refresh();
  await goTo(current);
  reader.focus();
}

async function toggleDisputes() {
  if (!state.is_ruling) await become(RULING, false, state.is_unnamed ? "" : state.person);
  else if (ruler() === null) askName(false);
  else await become(ruler(), false);
}

function askName(areOwn) {
  nameDialog.open(state, areOwn, (name, claims) => act(() => become(name, claims)));
}

function askRuler() {
  const sign = (name) => act(() => become(RULING, false, name));
  nameDialog.open({ ...state, unnamed_labels: 0 }, false, sign);
}

// Controls

const CARD_HANDLERS = {
  select: (item) => act(() => goTo(criterionOf(item))),
  label: (item, met) => answer(() => labelByClick(item, met)),
  note: (item) => drafts.has(item) && act(() => saveNote(item)),
};
const list = new CriteriaList((item) => {
  reader.focus();
  CARD_HANDLERS.select(item);
});
const nameDialog = new NameDialog();

const onCurrent = (action) => () => act(() => current && action());
// A key that is held down must not label a whole task.
const once = (action) => (event) => event.repeat || action();
const labelKey = (met) => once(() => answer(() => labelByKey(met)));
const openList = () => list.open(criteria, current);
const openHelp = () => byId("shortcuts").showModal();

onKeys({
  ...Object.fromEntries(ANSWERS.map(({ key, label: met }) => [key, labelKey(met)])),
  x: labelKey(null),
  u: once(() => act(undo)),
  // Not queued, or the note's first letters would be taken for keys.
  m: () => cardOf(current?.item)?.startNote(),
  j: onCurrent(() => stepBy(1)),
  k: onCurrent(() => stepBy(-1)),
  l: onCurrent(() => turnBy(1)),
  h: onCurrent(() => turnBy(-1)),
  b: onCurrent(goToBlank),
  g: openList,
  "?": openHelp,
});

const CLICKS = {
  undo: () => act(undo),
  previous: onCurrent(() => turnBy(-1)),
  next: onCurrent(() => turnBy(1)),
  "next-blank": onCurrent(goToBlank),
  "open-list": openList,
  disputes: () => act(toggleDisputes),
  person: () => (state.is_ruling ? askRuler() : askName(state.is_unnamed && undoable.length > 0)),
  help: openHelp,
};
for (const [id, action] of Object.entries(CLICKS)) {
  byId(id).addEventListener("click", (event) => {
    // Or the Space that is meant to scroll would press the button again.
    if (event.detail > 0) reader.focus();
    action();
  });
}
addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());

act(async () => {
  await refresh();
  await goTo(current);
  const isUnknown = !addressQuery().has("annotator") && !state.is_ruling;
  if (isUnknown && state.people.length) askName(false);
});
poll();
