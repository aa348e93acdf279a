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
/** Right after "cannot decide". When the answer's turn comes, it gets its `criterion`. */
let undecided = null;

const criterionOf = (item) => criteria.find((criterion) => criterion.item === item);
const ruler = () => addressQuery().get("by");
const cardOf = (item) => cards.find((card) => card.item === item);

// The queue

let queue = Promise.resolve();
let failures = 0;

/** Runs actions in turn, so that quick typing labels the criteria that slow typing would. */
function act(action) {
  const failuresBefore = failures;
  undecided = null;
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
function answer(met, itemOf, action) {
  const [givenAt, given] = [performance.now(), {}];
  act(() => {
    Object.assign(given, { criterion: criterionOf(itemOf()), among: criteria });
    if (givenAt > turnedAt + READING_MILLISECONDS) return action();
    throw new Error(`Not saved: the page had only just turned. Read this ${UNIT.toLowerCase()}, then answer.`);
  });
  if (met === "cannot_decide") undecided = given;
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
  const earlier = criteria;
  state = latest;
  state.outputs.forEach((output, at) => (output.position = at + 1));
  criteria = state.outputs.flatMap((output) =>
    output.criteria.map((criterion) => Object.assign(criterion, { output })),
  );
  const before = current;
  const kept = criterionOf(before?.item);
  try {
    await show(kept ?? successorOf(before, earlier), earlier);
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

/** What has come in place of one of the `earlier` criteria, or else the nearest blank. */
function successorOf(gone, earlier) {
  const isNew = (criterion) => !earlier.some(({ item }) => item === criterion.item);
  const siblings = gone?.output.criteria ?? [];
  const sameTask = state.outputs.filter((output) => output.task === gone?.output.task);
  const output =
    siblings.map(({ item }) => criterionOf(item)).find(Boolean)?.output ??
    sameTask.find(({ position }) => position === gone.output.position) ??
    sameTask[0];
  const near = output?.criteria ?? criteria;
  const fresh = (output?.criteria ?? []).filter(isNew);
  const rank = siblings.filter(({ item }) => !criterionOf(item)).indexOf(gone);
  return fresh[rank] ?? near.find(isBlank) ?? near[0];
}

/** Moves each unsaved note on text that has gone to its successor. Gives the moves, by item. */
function carryDrafts(earlier) {
  const moves = new Map();
  for (const gone of earlier.filter(({ item }) => drafts.has(item) && !criterionOf(item))) {
    const heir = successorOf(gone, earlier);
    if (!heir) continue;
    drafts.set(heir.item, joined(drafts.get(heir.item) ?? heir.note, drafts.get(gone.item)));
    drafts.delete(gone.item);
    moves.set(gone.item, heir.item);
  }
  return moves;
}

const joined = (...notes) => notes.filter(Boolean).join("\n");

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
  const noDisputes = state.is_blind ? "Disputes are hidden" : "Nothing is disputed";
  const nothing = state.is_ruling ? noDisputes : "Nothing to label";
  setText(byId("position"), current ? `${UNIT} ${position} of ${count}` : nothing);
  setText(byId("task"), task);
  byId("previous").disabled = position <= 1;
  byId("next").disabled = position === count;
  for (const label of [true, false]) setText(byId(`key-${label}`), wordFor(label, current).toLowerCase());
  setText(byId("announcement"), current?.text ?? "");
}

function drawEnd(isDone) {
  byId("go-on").hidden = isDone || !current || current.output.criteria.some(isBlank);
  byId("finished").hidden = !state.has_results;
  setText(byId("finished-text"), state.is_ruling ? "" : "Everything has a label.");
  byId("blind").hidden = !(state.is_ruling && state.is_blind);
  byId("results").href = `results${location.search}`;
}

// Moving

/**
 * Makes `criterion` the current one, with its output and its cards on screen. `earlier` are the
 * criteria from before a refresh.
 */
async function show(criterion, earlier = []) {
  const items = criterion?.output.criteria.map((each) => each.item) ?? [];
  if (items.join() !== cards.map((card) => card.item).join()) {
    const work = criterion && (await server.output(criterion.item));
    const writing = cards.find((card) => card.isBeingWritten)?.item;
    const moves = carryDrafts(earlier);
    if (!document.activeElement.closest("nav, input, dialog")) reader.focus();
    const { place } = reader;
    for (const card of cards) places.set(card.item, place);
    reader.show(work, items.map((item) => places.get(item)).find(Boolean));
    cards = items.map((item) => new Card(criterionOf(item), CARD_HANDLERS));
    byId("criteria").replaceChildren(...cards.map((card) => card.node));
    byId("criteria").scrollTop = 0;
    for (const item of items) seen.set(item, criterionOf(item).journal_id);
    // Or the rest of the note would be taken for keys that label. Leaving it saves it.
    const noted = moves.get(writing) ?? writing ?? [...moves.values()][0];
    const card = noted === undefined ? null : (cardOf(noted) ?? cardOf(criterion?.item));
    card?.show(criterionOf(card.item), false);
    card?.startNote();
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
  if (drafts.get(item) === note && !cardOf(item)?.isBeingWritten) drafts.delete(item);
}

/** The page has moved on from an undecided criterion, but a remark that follows is about it. */
function startNote() {
  const about = undecided;
  if (!about) return cardOf(current?.item)?.startNote();
  const target = () => {
    const { criterion = current, among = criteria } = about;
    return criterionOf(criterion?.item) ?? successorOf(criterion, among);
  };
  queue = queue.then(() => remarkDialog.name(target()?.text ?? ""));
  remarkDialog.open((remark) => {
    reader.focus();
    // Not in `act`, which drops what was typed ahead of a failure.
    queue = queue.then(() => {
      const { item, note } = target() ?? {};
      drafts.set(item, joined(drafts.get(item) ?? note, remark.trim()));
      draw();
    });
    act(() => saveNote(target()?.item));
  });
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
  label: (item, met) => answer(met, () => item, () => labelByClick(item, met)),
  note: (item) => drafts.has(item) && act(() => saveNote(item)),
};
const list = new CriteriaList((item) => {
  reader.focus();
  CARD_HANDLERS.select(item);
});
const nameDialog = new NameDialog();
const remarkDialog = new RemarkDialog();

const onCurrent = (action) => () => act(() => current && action());
// A key that is held down must not label a whole task.
const once = (action) => (event) => event.repeat || action();
const labelKey = (met) => once(() => answer(met, () => current?.item, () => labelByKey(met)));
const openList = () => list.open(criteria, current);
const openHelp = () => byId("shortcuts").showModal();

onKeys({
  ...Object.fromEntries(ANSWERS.map(({ key, label: met }) => [key, labelKey(met)])),
  x: labelKey(null),
  u: once(() => act(undo)),
  // Not queued, or the note's first letters would be taken for keys.
  m: startNote,
  j: onCurrent(() => stepBy(1)),
  k: onCurrent(() => stepBy(-1)),
  l: onCurrent(() => turnBy(1)),
  h: onCurrent(() => turnBy(-1)),
  b: onCurrent(goToBlank),
  g: openList,
  f: once(() => act(() => state.has_results && byId("results").click())),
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
  // The last screen links to an item.
  await goTo(criteria.find(({ item }) => location.hash === `#item=${item}`) ?? current);
  const isUnknown = !addressQuery().has("annotator") && !state.is_ruling;
  if (isUnknown && state.people.length) askName(false);
  if (state.is_ruling && state.is_blind && !ruler()) askRuler();
});
poll();
