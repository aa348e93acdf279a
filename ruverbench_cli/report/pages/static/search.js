// Finds text however it is laid out: `"cabin":"economy"` also finds `cabin: economy`.

const MOST_MATCHES = 2000;
/** One character of layout: spacing, quotation marks, emphasis, or JSON's own punctuation. */
const LAYOUT = String.raw`(?:\\[nrt]|[\s"'“”‘’*\x60:,{}[\]\\])`;

const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const isWord = (token) => /^[a-z\d]/i.test(token);

/** A run of layout in the query stands for any other, and some may surround punctuation. */
function searchPattern(query) {
  const phrases = query.split(new RegExp(`${LAYOUT}+`));
  const tokens = phrases.filter(Boolean).map((phrase) => phrase.match(/[a-z\d]+|./gisu));
  if (!tokens.length) return new RegExp(literal(query), "gi");
  const body = tokens.flat().map((token, at, all) => {
    if (at === 0) return literal(token);
    const gap = isWord(all[at - 1]) && isWord(token) ? "+" : "*";
    return LAYOUT + gap + literal(token);
  });
  // So that `"id"` does not find "did".
  const before = phrases[0] ? "" : String.raw`(?:(?<![a-z\d])|(?<=\\[nrt]))`;
  const after = phrases.at(-1) ? "" : String.raw`(?![a-z\d])`;
  const opening = isWord(tokens[0][0]) ? before : "";
  const closing = isWord(tokens.at(-1).at(-1)) ? after : "";
  return new RegExp(opening + body.join("") + closing, "gi");
}

/** The text nodes under `root`, each with where it starts when they are joined by line breaks. */
function textPieces(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT, (node) => {
    if (node instanceof Text) return NodeFilter.FILTER_ACCEPT;
    return node.classList.contains("aside") ? NodeFilter.FILTER_REJECT : NodeFilter.FILTER_SKIP;
  });
  const pieces = [];
  for (let start = 0; walker.nextNode(); start += walker.currentNode.length + 1) {
    pieces.push({ node: walker.currentNode, text: walker.currentNode.data, start, parts: [], used: 0 });
  }
  return pieces;
}

/** Marks the matches. Each is a list of `mark` elements, one for each text node that it touches. */
function markMatches(root, query, most = MOST_MATCHES) {
  const pieces = textPieces(root);
  const matches = [];
  let at = 0;
  for (const match of pieces.map((piece) => piece.text).join("\n").matchAll(searchPattern(query))) {
    const [start, end] = [match.index, match.index + match[0].length];
    while (pieces[at].start + pieces[at].text.length <= start) at++;
    const marks = [];
    for (let next = at; pieces[next]?.start < end; next++) {
      const piece = pieces[next];
      const from = Math.max(0, start - piece.start);
      marks.push(el("mark", "", piece.text.slice(from, end - piece.start)));
      piece.parts.push(piece.text.slice(piece.used, from), marks.at(-1));
      piece.used = end - piece.start;
    }
    if (matches.push(marks) === most) break;
  }
  for (const { node, text, parts, used } of pieces) {
    if (parts.length) node.replaceWith(...parts, text.slice(used));
  }
  return matches;
}

function unmark(matches) {
  const marks = matches.flat();
  const parents = new Set(marks.map((mark) => mark.parentNode));
  for (const mark of marks) mark.replaceWith(mark.textContent);
  for (const parent of parents) parent.normalize();
}

const holds = (text, query) => searchPattern(query).test(text);
