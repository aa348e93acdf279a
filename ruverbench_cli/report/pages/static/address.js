// The address holds the filters, and names the opened item by its ids.

/** The controls whose values it holds, each under the control's id. */
const FILTERS = ["search", "only", "judge", "category", "rule", "pair"];
const FIRST_KIND = byId("explorer").dataset.start;

/** A section's address is a bare word, and reports once numbered their items. */
const isExplorerAddress = (hash) => hash.includes("=") || /^#item-\d+$/.test(hash);

const chosenPair = () => pairs.find((pair) => pair.id === byId("pair").value);
const flippedFrom = (row) => chosenPair()?.flips.get(row)?.before ?? null;

const asHash = (parameters) => `#${parameters.toString().replaceAll("%40", "@")}`;
const citationsOf = (row) => row.verdicts.flatMap((verdict) => verdict.citations);

/** A quote is named by its place among those from its turn, so that a link holds no judged text. */
function citationParameters(row, { turn, quote, file, place }) {
  const isSame = (each) => each.quote === quote && each.file === file && each.place === place;
  const at = citationsOf(row).filter((each) => each.turn === turn).findIndex(isSame);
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

/**
 * Sets the filters as the address says, and gives the rest. `named` are the rows that it could
 * mean, or null if it names no item; `absent` are the things that this report does not have.
 */
function readAddress() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const absent = [];
  for (const id of FILTERS) {
    const [control, value] = [byId(id), parameters.get(id) ?? ""];
    control.value = id === "search" ? value.replace(/\s+/g, " ") : value;
    if (control.selectedIndex !== -1) continue;
    control.selectedIndex = 0;
    if (value) absent.push(value);
  }
  const kind = parameters.get("show") ?? FIRST_KIND;
  if (!KINDS.has(kind)) absent.push(kind);
  let named = null;
  if (parameters.has("case") || !location.hash.includes("=")) {
    const [source, caseId, id, key] = ["of", "case", "criterion", "key"].map((name) => parameters.get(name));
    const isMeant = (row) => (key ? row.key === key : !id || row.id === id);
    named = rows.filter((row) => row.case === caseId && (!source || row.source === source) && isMeant(row));
    if (!named.length) absent.push(caseId ? [caseId, id].filter(Boolean).join(" / ") : location.hash);
  }
  const besideOf = (row) => {
    if (!parameters.has("beside")) return flippedFrom(row);
    const [source, caseId] = [parameters.get("beside"), parameters.get("beside-case") ?? row.case];
    return counterparts(row).find((other) => other.source === source && other.case === caseId) ?? null;
  };
  const citationIn = (row) => {
    if (!parameters.has("turn")) return verdictsBy(row, byId("judge").value).flatMap((v) => v.citations)[0];
    const turn = Number(parameters.get("turn"));
    return citationsOf(row).filter((each) => each.turn === turn)[(parameters.get("quote") ?? 1) - 1] ?? { turn };
  };
  return { kind: KINDS.has(kind) ? kind : FIRST_KIND, named, besideOf, citationIn, absent };
}
