// Lists: "/" goes to the search box, j and k move through the rows, and a refresh that adds
// rows above the reader does not move the one that they are reading.

function move(by) {
  const links = [...document.querySelectorAll(".row-link")];
  links[Math.max(0, links.indexOf(document.activeElement) + by)]?.focus();
}

const keys = {
  "/": () => document.querySelector("[role=search] [type=search]")?.focus(),
  j: () => move(+1),
  k: () => move(-1),
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, select, textarea");
  if (!keys[event.key] || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
});

const topOf = (row) => row.getBoundingClientRect().top;
let reading;

document.addEventListener("htmx:beforeSwap", () => {
  const rows = [...document.querySelectorAll(".rows tr[id]")];
  const first = rows.findIndex((row) => topOf(row) >= 0);
  reading = first > 0 && { id: rows[first].id, top: topOf(rows[first]) };
});

document.addEventListener("htmx:afterSettle", () => {
  const row = reading && document.getElementById(reading.id);
  if (row) scrollBy(0, topOf(row) - reading.top);
});
