// A long table of links shows its first rows, and a button for the rest.

const FIRST_ROWS = 6;

for (const table of document.querySelectorAll(".table.linked")) {
  const rest = [...table.querySelectorAll("tbody tr")].slice(FIRST_ROWS);
  if (!rest.length) continue;
  const showRest = (isShown) => {
    for (const row of rest) row.hidden = !isShown;
    toggle.setAttribute("aria-expanded", isShown);
    toggle.textContent = isShown ? "Show fewer" : `Show ${number(rest.length)} more`;
  };
  const toggle = button("", () => showRest(rest[0].hidden));
  showRest(false);
  table.append(toggle);
}
