// What both pages' scripts share. None of them parses markup: data only ever becomes a text node.

const byId = (id) => document.getElementById(id);

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function button(className, action, ...children) {
  const node = el("button", className, ...children);
  node.addEventListener("click", action);
  return node;
}

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${Math.abs(count) === 1 ? "" : "s"}`;

/** Single-key shortcuts, which keep out of the way of typing and of the browser's own. */
function onKeys(actions) {
  document.addEventListener("keydown", (event) => {
    const action = actions[event.key.toLowerCase()];
    const isModified = event.ctrlKey || event.metaKey || event.altKey;
    if (!action || isModified || event.target.closest("input, select, dialog")) return;
    event.preventDefault();
    action(event);
  });
}

/** Scrolls one pane, where scrollIntoView would move the whole page too. */
function reveal(pane, node) {
  const outer = pane.getBoundingClientRect();
  const inner = node.getBoundingClientRect();
  if (inner.top >= outer.top && inner.bottom <= outer.bottom) return;
  pane.scrollTop += inner.top - outer.top - Math.max(0, (outer.height - inner.height) / 2);
}
