// The explorer's data, and what can be asked of it. An output stays packed until it is needed.

async function unpack(id) {
  const binary = atob(byId(id).textContent);
  const bytes = new Uint8Array(binary.length);
  // Uint8Array.from is several times slower on megabytes.
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

const { sources, runs, pairs, rows, areLogs } = await unpack("explorer-data");
const hasRules = areLogs || rows.some((row) => row.isRule);
// The latest log first, as `findings` has them.
if (areLogs) rows.sort((a, b) => b.started - a.started);
const LEFT_OUT = "Left out, to keep this report small. A report on fewer tasks has room for it.";
const loadPicture = async (id) => (byId(`picture-${id}`) ? unpack(`picture-${id}`) : { failure: LEFT_OUT });

async function loadWork(key) {
  const work = await unpack(`work-${key}`);
  for (const side of ["inputFiles", "outputFiles"]) work[side] = await Promise.all(work[side].map(unpack));
  return { ...work, loadPicture };
}

const sourceOf = (row) => sources.find((source) => source.id === row.source);
const judgeOf = (verdict) => runs[verdict.run].judge;
const itemName = (row) => `${row.case} / ${row.id}`;
const hasSeveralDatasets = new Set(sources.map((source) => source.dataset)).size > 1;

function sourceTitle({ system, dataset }) {
  if (areLogs && sources.length === 1) return "";
  if (!hasSeveralDatasets) return system || (sources.length > 1 ? "own output" : "");
  return system ? `${system} on ${dataset}` : dataset;
}

/** The rows of each criterion of each task, whatever the system or attempt. */
const families = new Map();
const familyKey = (task, id) => JSON.stringify([task, id]);
for (const row of rows) {
  const key = familyKey(row.task, row.id);
  if (!families.has(key)) families.set(key, []);
  families.get(key).push(row);
}
const taskOfCase = new Map(rows.map((row) => [row.case, row.task]));

const rowsNamed = (caseId, id) =>
  (families.get(familyKey(taskOfCase.get(caseId), id)) ?? []).filter((row) => row.case === caseId);

// A pair's flips, by the candidate's row.
for (const pair of pairs) {
  const rowOf = (run, caseId, id) =>
    rowsNamed(caseId, id).find((row) => row.verdicts.some((verdict) => verdict.run === run));
  pair.flips = new Map(
    pair.flips.map((flip) => [
      rowOf(pair.candidate, flip.case, flip.after),
      { isGain: flip.isGain, before: rowOf(pair.baseline, flip.case, flip.before) },
    ]),
  );
}

/** The same criterion on another system's response, or on another attempt of this system. */
function counterparts(row) {
  const { dataset } = sourceOf(row);
  const related = families
    .get(familyKey(row.task, row.id))
    .filter((other) => sourceOf(other).dataset === dataset)
    .filter((other) => (other.source === row.source) !== (other.case === row.case));
  const flipped = pairs.map((pair) => pair.flips.get(row)?.before).filter(Boolean);
  return [...new Set([...flipped, ...related])];
}

const saidBy = (verdict) => (verdict.na ? "not_applicable" : verdict.met);
/** What stands: a person's label overrules any verdict, a check's too. */
const answerOf = (row, verdict) => row.settled ?? saidBy(verdict);
const isOverruled = (row, verdict) => saidBy(verdict) !== null && saidBy(verdict) !== answerOf(row, verdict);
const isWrong = (row, { met }) => met !== null && row.label !== null && met !== row.label;
const breaks = (row, answer) => answer === row.points < 0;
const violates = (row, answer) => answer !== null && answer === row.violatedWhen;
const differs = (row, { met }) => met !== null && row.verdicts.some((v) => v.met === !met);
const flipped = (isGain) => (row, verdict, pair) =>
  verdict.run === pair?.candidate && pair.flips.get(row)?.isGain === isGain;

// Each kind is a test of one verdict. A row is of a kind when a verdict of the chosen judge is.
const KINDS = new Map([
  ["all", ["All", () => true]],
  ["lost", ["Lost", flipped(false), "Passed in the baseline, and fails now"]],
  ["gained", ["Gained", flipped(true), "Failed in the baseline, and passes now"]],
  ["broken", [hasRules ? "Broken" : "Failed", (row, v) => breaks(row, answerOf(row, v))]],
  ["kept", ["Kept", (row, v) => answerOf(row, v) === row.points >= 0]],
  ["overruled", ["Differs from label", isOverruled, "A person's label overrules the judge"]],
  ["wrong", ["Opposite of label", isWrong]],
  ["fp", ["Wrongly met", (row, v) => isWrong(row, v) && v.met, "The judge says met, and the label not met"]],
  ["fn", ["Wrongly not met", (row, v) => isWrong(row, v) && !v.met, "The judge says not met, and the label met"]],
  ["unmet", ["Not met", (row, v) => answerOf(row, v) === false]],
  ["violation", ["Violation", (row, v) => violates(row, answerOf(row, v)), "A ban was broken, or a penalty met"]],
  ["failure", ["No verdict", (row, v) => saidBy(v) === null, "The judge failed to answer"]],
  ["inapplicable", ["Not applicable", (row, v) => answerOf(row, v) === "not_applicable"]],
  ["disagreement", ["Judges disagree", differs]],
  ["disputed", ["People disagree", (row) => row.isDisputed]],
  ["split", ["Split vote", (row, v) => v.split, "The judge was asked several times, and its answers differ"]],
  ["misquoted", ["Quote not found", (row, v) => v.isMisquoted || v.dropped > 0, "The judge quoted words that are not there"]],
]);
/** Those that others cover, in words that fit this data. A link can still ask for them. */
const UNOFFERED = hasRules ? ["wrong", "fp", "fn", "unmet", "violation"] : ["broken", "kept", "wrong"];

const verdictsBy = (row, judge) => (judge ? row.verdicts.filter((v) => judgeOf(v) === judge) : row.verdicts);
const citationsBy = (row, judge) => verdictsBy(row, judge).flatMap((verdict) => verdict.citations);

function isOfKind(row, kind, judge, pair) {
  const [, test] = KINDS.get(kind);
  return verdictsBy(row, judge).some((verdict) => test(row, verdict, pair));
}

const withoutSpaces = (text) => text.replace(/\s+/g, "").toLowerCase();

/** Whether the query is the whole of the row's ids, its criterion, or a cause of failure. */
function isNamed(row, query, judge) {
  row.names ??= [itemName(row), row.text].map(withoutSpaces);
  const isCause = ({ cause }) => cause && withoutSpaces(cause) === query;
  return row.names.includes(query) || verdictsBy(row, judge).some(isCause);
}

function mentions(row, query) {
  row.searched ??= [
    ...[itemName(row), sourceOf(row).system, row.text, row.when, row.labelReason],
    ...row.people.map((person) => person.note),
    ...row.verdicts.flatMap((verdict) => [verdict.cause, verdict.reason, verdict.evidence]),
    ...row.verdicts.flatMap((verdict) => verdict.citations.map((citation) => citation.quote)),
  ]
    .join("\n")
    .toLowerCase();
  return query.toLowerCase().split(/\s+/).every((word) => row.searched.includes(word));
}

const workTexts = new Map();
const PAUSE_MILLISECONDS = 50;

/** The outputs that hold the query. It pauses for the keyboard, and gives up once `goOn` is false. */
async function worksHolding(query, keys, goOn) {
  const found = new Set();
  let pausedAt = -Infinity;
  for (const [at, key] of keys.entries()) {
    if (performance.now() - pausedAt > PAUSE_MILLISECONDS) {
      await new Promise((resume) => setTimeout(resume));
      if (!goOn(at, keys.length)) break;
      pausedAt = performance.now();
    }
    if (!workTexts.has(key)) workTexts.set(key, workText(await loadWork(key)));
    if (holds(workTexts.get(key), query)) found.add(key);
  }
  return found;
}

/** The rows that the query names; else those that have its words, and then those whose output has it. */
async function search(candidates, query, judge, goOn) {
  if (!query.trim()) return { found: candidates, works: new Set() };
  const name = withoutSpaces(query);
  const named = candidates.filter((row) => isNamed(row, name, judge));
  if (named.length) return { found: named, works: new Set() };
  const works = await worksHolding(query, [...new Set(candidates.map((row) => row.work).filter(Boolean))], goOn);
  const others = candidates.filter((row) => works.has(row.work) && !mentions(row, query));
  return { found: [...candidates.filter((row) => mentions(row, query)), ...others], works };
}
