// The labelling page. It shows a label only once the server has written it to the sheet.

/** The page's own query string holds the token. */
async function ask(path, options) {
  const response = await fetch(path + location.search, options).catch(() => null);
  if (!response) {
    throw new Error("The server has stopped. Run the same command again, and open its new link.");
  }
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

let outputs = [];
let criteria = [];
let current = null;
let shownOutput = null;
let queue = Promise.resolve();
let failures = 0;
const undoable = [];
const isBlank = (criterion) => criterion.label === null;

/** Runs actions in turn, so that quick typing labels the criteria that slow typing would. */
function act(action) {
  const failuresBefore = failures;
  queue = queue.then(async () => {
    // Keys typed ahead of a failure were meant for a criterion that was never reached.
    if (failures > failuresBefore) return;
    try {
      await action();
      byId("problem").hidden = true;
    } catch (error) {
      failures += 1;
      byId("problem").textContent = error.message;
      byId("problem").hidden = false;
    }
    draw();
  });
}

function criterionEntry(criterion) {
  const answer = (met, word) => {
    const choose = () => act(() => label(criterion, criterion.label === met ? null : met));
    const node = button(met ? "yes" : "no", choose, word);
    node.setAttribute("aria-describedby", `criterion-${criterion.item}`);
    return node;
  };
  const text = el("p", "text", criterion.text);
  text.id = `criterion-${criterion.item}`;
  text.addEventListener("click", () => act(() => goTo(criterion)));
  criterion.entry = el(
    "li",
    "",
    el("div", "", text, criterion.hint && el("p", "quiet", criterion.hint)),
    el("div", "answers", answer(true, "Yes"), answer(false, "No")),
  );
  return criterion.entry;
}

function draw() {
  if (!current) return;
  for (const criterion of shownOutput.criteria) {
    criterion.entry.setAttribute("aria-current", criterion === current);
    criterion.entry.querySelector(".yes").setAttribute("aria-pressed", criterion.label === true);
    criterion.entry.querySelector(".no").setAttribute("aria-pressed", criterion.label === false);
  }
  const done = criteria.length - criteria.filter(isBlank).length;
  Object.assign(byId("progress"), { max: criteria.length, value: done });
  byId("tally").textContent = `${number(done)} of ${number(criteria.length)} labelled`;
  byId("finished").hidden = done < criteria.length;
  byId("undo").disabled = !undoable.length;
  byId("previous").disabled = shownOutput === outputs[0];
  byId("next").disabled = shownOutput === outputs.at(-1);
  byId("announcement").textContent = current.text;
  reveal(byId("criteria"), current.entry);
}

async function goTo(criterion) {
  if (!criterion) return;
  const { output } = criterion;
  if (output !== shownOutput) {
    const index = outputs.indexOf(output);
    reader.show(await ask(`outputs/${index}`));
    shownOutput = output;
    byId("position").textContent = `Output ${index + 1} of ${outputs.length}`;
    byId("task").textContent = output.task;
    byId("criteria").replaceChildren(...output.criteria.map(criterionEntry));
    if (!document.activeElement.closest("nav, input")) reader.focus();
  }
  current = criterion;
}

/** The first blank after `from`: on the same output if there is one, since it has been read. */
function nextBlank(from) {
  const after = criteria.slice(from.item + 1);
  const own = after.filter((criterion) => criterion.output === from.output);
  return [...own, ...from.output.criteria, ...after, ...criteria].find(isBlank);
}

async function save(criterion, met) {
  try {
    await ask(`labels/${criterion.item}`, { method: "PUT", body: JSON.stringify({ met }) });
  } catch (error) {
    throw new Error(`Not saved. ${error.message}`);
  }
  criterion.label = met;
}

async function label(criterion, met) {
  const before = criterion.label;
  if (met !== before) {
    await save(criterion, met);
    undoable.push([criterion, before]);
  }
  // A correction stays where it is, so that it can be seen.
  const moves = before === null && met !== null;
  await goTo((moves && nextBlank(criterion)) || criterion);
}

async function undo() {
  if (!undoable.length) return;
  const [criterion, before] = undoable.at(-1);
  await save(criterion, before);
  undoable.pop();
  await goTo(criterion);
}

const turnBy = (by) => goTo(outputs[outputs.indexOf(shownOutput) + by]?.criteria[0]);
// A key that is held down must not label a whole task.
const once = (action) => (event) => event.repeat || act(action);

onKeys({
  y: once(() => label(current, true)),
  n: once(() => label(current, false)),
  x: once(() => label(current, null)),
  u: once(undo),
  j: () => act(() => goTo(criteria[current.item + 1])),
  k: () => act(() => goTo(criteria[current.item - 1])),
  l: () => act(() => turnBy(1)),
  h: () => act(() => turnBy(-1)),
  b: () => act(() => goTo([...criteria.slice(current.item + 1), ...criteria].find(isBlank))),
  "?": () => byId("shortcuts").showModal(),
});
byId("undo").addEventListener("click", () => act(undo));
byId("previous").addEventListener("click", () => act(() => turnBy(-1)));
byId("next").addEventListener("click", () => act(() => turnBy(1)));
byId("help").addEventListener("click", () => byId("shortcuts").showModal());
byId("close-help").addEventListener("click", () => byId("shortcuts").close());
byId("results").href = `results${location.search}`;

act(async () => {
  outputs = await ask("sample");
  criteria = outputs.flatMap((output) => output.criteria.map((c) => Object.assign(c, { output })));
  await goTo(criteria.find(isBlank) ?? criteria[0]);
  byId("review").setAttribute("aria-busy", false);
});
