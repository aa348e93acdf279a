// The report's explorer: filters, the list of criteria, and moving between list and item.

const PAGE_SIZE = 100;

const UNIT = areLogs ? "log" : "output";

let kind = FIRST_KIND;
let matching = [];
/** The outputs that hold what is searched for. */
let foundWorks = new Set();
let openCitation = null;
let opened = null;
let beside = null;
let latestFiltering = 0;

const panes = byId("panes");
const isListShown = () => Boolean(byId("rows").offsetParent);

const isFoundInOutput = (row) => foundWorks.has(row.work);

/** In a list of one rule, it is the outputs that tell the rows apart. */
function rowEntry(row) {
  const [judge, isOfOneRule] = [byId("judge").value, Boolean(byId("rule").value)];
  const source = sourceTitle(sourceOf(row));
  const place = areLogs ? [source, row.about, !isOfOneRule && row.case] : [source, itemName(row), row.category !== "all" && row.category];
  const quote = isOfOneRule && citationsBy(row, judge)[0]?.quote;
  const flip = chosenPair()?.flips.get(row);
  const change = flip && el("span", "badge flip", flip.isGain ? "gained" : "lost");
  const hit = isFoundInOutput(row) && el("span", "badge", `found in the ${UNIT}`);
  // A click that the keyboard made has no count, and goes on into the item.
  row.button = button(
    "",
    (event) => choose(row, event.detail === 0),
    isOfOneRule ? el("span", "place", row.case) : el("span", "criterion", row.text),
    el("span", "quiet place", place.filter(Boolean).join(" · ")),
    quote && el("q", "quiet place", quote),
    el("span", "badges", change, ...badges(row, verdictsBy(row, judge)), hit),
  );
  row.button.tabIndex = -1;
  row.button.setAttribute("aria-current", row === opened);
  return el("li", "", row.button);
}

function listUpTo(count) {
  const list = byId("rows");
  for (const row of matching.slice(list.children.length, count)) list.append(rowEntry(row));
  byId("more").hidden = list.children.length === matching.length;
}

/** The list is one stop for the Tab key: the opened row, or else the first. */
function tabStop() {
  return matching.includes(opened) ? opened.button : matching[0]?.button;
}

function countText() {
  if (!matching.length) return "Nothing matches.";
  const distinct = (list, name) => new Set(list.map(name)).size;
  const outputs = (list) => counted(distinct(list, (row) => `${row.source}\n${row.case}`), UNIT);
  const rules = byId("rule").value ? "" : `${counted(distinct(matching, (row) => row.key), "rule")} in `;
  const count = areLogs ? rules + outputs(matching) : `${number(matching.length)} of ${number(rows.length)} criteria`;
  const hits = matching.filter(isFoundInOutput);
  return hits.length ? `${count}; the text is in ${outputs(hits)}` : count;
}

/** Lists what the filters match. False if they have changed again meanwhile. */
async function list() {
  const filtering = ++latestFiltering;
  const [query, only, judge, category, rule] = FILTERS.map((id) => byId(id).value);
  const pair = chosenPair();
  const candidates = rows.filter(
    (row) => (!only || row.source === only) && (!category || row.category === category) && (!rule || row.key === rule),
  );
  const goOn = (done, all) => {
    if (filtering === latestFiltering) byId("count").textContent = `Searching ${UNIT} ${number(done + 1)} of ${number(all)}…`;
    return filtering === latestFiltering;
  };
  const { found, works } = await search(candidates, query, judge, goOn);
  if (filtering !== latestFiltering) return false;
  byId("rule").hidden = !rule && !(hasRules && byId("rule").length > 2);
  const ofKind = (name) => found.filter((row) => isOfKind(row, name, judge, pair));
  for (const chip of byId("kinds").children) {
    chip.hidden = chip.value !== kind && !chip.dataset.occurs;
    if (!chip.hidden) chip.lastChild.textContent = number(ofKind(chip.value).length);
    chip.setAttribute("aria-pressed", chip.value === kind);
  }
  [matching, foundWorks] = [ofKind(kind), works];
  byId("count").textContent = countText();
  byId("rows").replaceChildren();
  byId("rows").parentNode.scrollTop = 0;
  listUpTo(PAGE_SIZE);
  return true;
}

/** `row` may be null, and need not be in the list. */
function open(row, other = flippedFrom(row)) {
  opened?.button?.setAttribute("aria-current", false);
  tabStop()?.setAttribute("tabindex", -1);
  [opened, beside, openCitation] = [row, other, null];
  const at = matching.indexOf(row);
  if (at >= 0) {
    listUpTo(at + 1);
    row.button.setAttribute("aria-current", true);
    reveal(byId("rows").parentNode, row.button);
  }
  tabStop()?.setAttribute("tabindex", 0);
  byId("earlier").disabled = at <= 0;
  byId("later").disabled = at === matching.length - 1;
  const query = byId("search").value;
  const opensAtQuery = row && isFoundInOutput(row) && !(mentions(row, query) && citationsBy(row).length);
  return showDetail(row, beside, opensAtQuery ? query : "");
}

function remember(citation = null) {
  openCitation = citation;
  byId("copy").textContent = "Copy link";
  byId("broken-link").hidden = true;
  writeAddress(kind, opened, beside, citation);
}

async function filter() {
  if (!(await list())) return;
  panes.classList.remove("reading");
  const shown = open(matching.includes(opened) ? opened : (matching[0] ?? null));
  remember();
  await shown;
}

/** A narrow screen has room for the list or the item, and turns to the item. */
function turnToItem(entersItem) {
  (isListShown() ? byId("explorer") : panes).scrollIntoView();
  const isInList = isListShown() && !entersItem && matching.includes(opened);
  (isInList ? opened.button : byId("item")).focus({ preventScroll: true });
}

function turnToList() {
  panes.classList.remove("reading");
  (tabStop() ?? byId("search")).focus();
}

async function choose(row, entersItem = false) {
  if (!row) return;
  // First, or a narrow screen would have no pane to scroll to the cited turn.
  panes.classList.add("reading");
  const shown = open(row);
  remember();
  turnToItem(entersItem);
  await shown;
  reader.bringIntoView();
}

const move = (by) => choose(matching[matching.indexOf(opened) + by]);

/** A link to an item that is not here opens no other in its place. */
async function followAddress() {
  const address = readAddress();
  kind = address.kind;
  if (!(await list())) return;
  const { named, notices } = address;
  const row = (named ?? matching).find((each) => matching.includes(each)) ?? named?.[0] ?? null;
  panes.classList.toggle("reading", Boolean(named && row));
  await open(row, row && address.besideOf(row));
  const citation = named && row?.work && address.citationIn(row);
  if (citation && !sides[0].goTo(citation)) notices.push(lacks(`turn ${citation.turn}`));
  const notice = [...new Set(notices)].filter(Boolean).join(" ");
  // So that an address which is copied from here has the rule's key.
  if (named && !notice) remember(citation);
  Object.assign(byId("broken-link"), { hidden: !notice, textContent: notice });
  if (!named || !row) return showExplorer();
  turnToItem(true);
  if (notice) byId("broken-link").scrollIntoView({ block: "nearest" });
  else reader.bringIntoView();
}

/** For an address that names no filter, as when the browser goes back to the first screen. */
async function startAfresh() {
  for (const id of FILTERS) byId(id).value = id === "pair" ? (pairs[0]?.id ?? "") : "";
  kind = areLogs && !endsReview && rows.some((row) => isOfKind(row, "broken")) ? "broken" : FIRST_KIND;
  panes.classList.remove("reading");
  if (await list()) await open(matching[0] ?? null);
}

function showExplorer() {
  panes.classList.remove("reading");
  byId("explorer").scrollIntoView();
  tabStop()?.focus({ preventScroll: true });
}

/** Not every browser lets a page on disk use the clipboard; the last resort is to show the link. */
async function copyLink() {
  if (!opened || endsReview) return;
  remember(openCitation);
  try {
    await navigator.clipboard.writeText(location.href);
  } catch {
    return prompt("Copy this link:", location.href);
  }
  byId("copy").textContent = "Copied";
}

function addOptions(id, options) {
  for (const [value, title] of options) byId(id).add(new Option(title ?? value, value));
  byId(id).hidden = options.length < 2;
}

function addFilters() {
  const searched = `Search ${hasRules ? "rules" : "criteria"}, reasons and ${rows.some((row) => row.work) ? `${UNIT}s` : "ids"}`;
  Object.assign(byId("search"), { placeholder: searched, ariaLabel: searched });
  byId("only").options[0].text = `All ${UNIT}s`;
  const each = (values) => [...new Set(values)].map((value) => [value]);
  addOptions("only", sources.map((source) => [source.id, sourceTitle(source)]));
  addOptions("judge", each(runs.map((run) => run.judge)));
  addOptions("category", each(rows.map((row) => row.category)));
  addOptions("rule", [...new Map(rows.map((row) => [row.key, row.text]))]);
  addOptions("pair", pairs.map((pair) => [pair.id, `Lost and gained: ${pair.title}`]));
  for (const id of FILTERS) byId(id).addEventListener("input", filter);
  for (const [name, [title, , meaning = ""]] of KINDS) {
    const pick = () => {
      kind = name;
      filter();
    };
    const chip = button("", pick, `${title} `, el("span", "tally"));
    Object.assign(chip, { value: name, title: meaning });
    const asked = ["lost", "gained"].includes(name) ? pairs : [null];
    if (!UNOFFERED.includes(name) && asked.some((pair) => rows.some((row) => isOfKind(row, name, "", pair)))) chip.dataset.occurs = "yes";
    byId("kinds").append(chip);
  }
}

function listenToControls() {
  byId("more").addEventListener("click", () => listUpTo(byId("rows").children.length + PAGE_SIZE));
  byId("copy").hidden = endsReview;
  byId("copy").addEventListener("click", copyLink);
  byId("back").addEventListener("click", turnToList);
  byId("earlier").addEventListener("click", () => move(-1));
  byId("later").addEventListener("click", () => move(1));
  byId("beside").addEventListener("input", ({ target }) => {
    open(opened, counterparts(opened)[target.value] ?? null);
    remember();
  });
  byId("search").addEventListener("keydown", async (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    await filter();
    choose(matching[0]);
  });
  byId("rows").addEventListener("keydown", (event) => {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!by) return;
    event.preventDefault();
    // On a narrow screen the list stays in view until Enter.
    const row = matching[matching.indexOf(opened) + by];
    if (!row) return;
    open(row);
    remember();
    row.button.focus();
  });
  byId("item").addEventListener("keydown", ({ target, key }) => {
    // Where the text is beside the verdicts, it is what these keys should scroll.
    const isBeside = byId("reader").offsetLeft > byId("criterion").offsetLeft;
    if (target === byId("item") && isBeside && /^(Arrow|Page)(Up|Down)$|^ $/.test(key)) reader.focus();
  });
  onKeys({
    j: () => move(1),
    k: () => move(-1),
    n: showNextCitation,
    c: copyLink,
    s: () => byId("search").focus(),
    escape: (event) => event.target.closest("#item") && turnToList(),
  });
}

function listenToLinks() {
  addEventListener("hashchange", () => {
    if (isExplorerAddress(location.hash)) followAddress();
    else if (!location.hash) startAfresh();
    else if (location.hash === "#explorer") {
      showExplorer();
      remember();
    }
  });
  // A link to the address that is already there changes nothing, so no event tells of it.
  document.addEventListener("click", ({ target, defaultPrevented }) => {
    const hash = target.closest("a")?.hash;
    if (!defaultPrevented && hash === location.hash && isExplorerAddress(hash)) followAddress();
  });
}

addFilters();
listenToControls();
listenToLinks();
if (isExplorerAddress(location.hash)) {
  // The browser would put the page back where it was, and not at the item.
  history.scrollRestoration = "manual";
  await followAddress();
  history.scrollRestoration = "auto";
} else await startAfresh();
byId("explorer").setAttribute("aria-busy", false);
