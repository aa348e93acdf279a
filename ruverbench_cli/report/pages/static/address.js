// The address holds the filters, and names the opened item by its ids and the `key` of its words.

/** The controls whose values it holds, each under the control's id. */
const FILTERS = ["search", "only", "judge", "category", "rule", "pair"];
const endsReview = byId("explorer").dataset.endsReview === "True";
const FIRST_KIND = endsReview ? "overruled" : "all";

/** A section's address is a bare word, and reports once numbered their items. */
const isExplorerAddress = (hash) => hash.includes("=") || /^#item-\d+$/.test(hash);

const chosenPair = () => pairs.find((pair) => pair.id === byId("pair").value);
const flippedFrom = (row) => chosenPair()?.flips.get(row)?.before ?? null;

const asHash = (parameters) => `#${parameters.toString().replaceAll("%40", "@")}`;

/** A quote is named by its place among those from its turn, so that a link holds no judged text. */
function citationParameters(row, { turn, quote, file, place }) {
  const isSame = (each) => each.quote === quote && each.file === file && each.place === place;
  const at = citationsBy(row).filter((each) => each.turn === turn).findIndex(isSame);
  return at > 0 ? { turn, quote: at + 1 } : { turn };
}

function citationAddress(row, citation) {
  const item = { of: row.source, case: row.case, criterion: row.id, key: row.key };
  return asHash(new URLSearchParams({ ...item, ...citationParameters(row, citation) }));
}

function writeAddress(kind, row, beside, citation) {
  const parameters = new URLSearchParams();
  for (const id of FILTERS) {
    if (byId(id).value && !byId(id).hidden) parameters.set(id, byId(id).value);
  }
  if (kind !== FIRST_KIND || !row) parameters.set("show", kind);
  if (row) {
    parameters.set("of", row.source);
    parameters.set("case", row.case);
    parameters.set("criterion", row.id);
    parameters.set("key", row.key);
    if (beside !== flippedFrom(row)) parameters.set("beside", beside?.source ?? "");
    if (beside && beside.case !== row.case) parameters.set("beside-case", beside.case);
    for (const entry of Object.entries(citation ? citationParameters(row, citation) : {})) parameters.set(...entry);
  }
  history.replaceState(null, "", asHash(parameters));
}

const NO_SUCH_RULE = `The link’s ${hasRules ? "rule" : "criterion"} is not in this report: it may have been reworded or removed.`;
const lacks = (what) => `The link names what this report does not have: ${what}.`;

/** The rows that the link could mean, with a notice if there is none or it is in doubt. */
function namedRows(parameters) {
  const [source, caseId, id, key] = ["of", "case", "criterion", "key"].map((name) => parameters.get(name));
  const ofCase = rows.filter((row) => row.case === caseId && (!source || row.source === source));
  if (!ofCase.length) return [[], lacks(caseId ? [caseId, source].filter(Boolean).join(" of ") : location.hash)];
  const [byKey, byItsId] = [ofCase.filter((row) => row.key === key), ofCase.filter((row) => !id || row.id === id)];
  if (key) return [[...byKey.filter((row) => row.id === id), ...byKey], !byKey.length && NO_SUCH_RULE];
  if (!byItsId.length) return [[], lacks(`${caseId} / ${id}`)];
  const isByPosition = byItsId[0].isRule && /^r\d+$/.test(id) && ![...document.links].some(({ hash }) => hash === location.hash);
  return [byItsId, isByPosition && `The link gives only a number, ${id}. If the checklist has changed since, it may have meant another rule.`];
}

/** Sets the filters as the address says, and gives the rest. `named` is null if it names no item. */
function readAddress() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const namesItem = parameters.has("case") || !location.hash.includes("=");
  let [named, ...notices] = namesItem ? namedRows(parameters) : [null];
  for (const id of FILTERS) {
    const [control, value] = [byId(id), parameters.get(id) ?? ""];
    control.value = id === "search" ? value.replace(/\s+/g, " ") : value;
    if (control.selectedIndex !== -1) continue;
    control.selectedIndex = 0;
    if (value) notices.push(id === "rule" ? NO_SUCH_RULE : lacks(value));
    if (value && id === "rule") named = [];
  }
  const kind = parameters.get("show") ?? FIRST_KIND;
  if (!KINDS.has(kind)) notices.push(lacks(kind));
  const besideOf = (row) => {
    if (!parameters.has("beside")) return flippedFrom(row);
    const [source, caseId] = [parameters.get("beside"), parameters.get("beside-case") ?? row.case];
    return counterparts(row).find((other) => other.source === source && other.case === caseId) ?? null;
  };
  const citationIn = (row) => {
    if (!parameters.has("turn")) return null;
    const turn = Number(parameters.get("turn"));
    return citationsBy(row).filter((each) => each.turn === turn)[(parameters.get("quote") ?? 1) - 1] ?? { turn };
  };
  return { kind: KINDS.has(kind) ? kind : FIRST_KIND, named, besideOf, citationIn, notices };
}
