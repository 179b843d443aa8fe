// The run page: opens each log at its cause, finds text in it, and keeps line links lasting.

const MOST_MATCHES = 2000;
const searches = new WeakMap();

// Scrolls only the box, so that the answer at the top of the page stays in view.
function centre(box, target) {
  const { top, height } = target.getBoundingClientRect();
  box.scrollTop += top - box.getBoundingClientRect().top - Math.max(0, box.clientHeight - height) / 2;
}

// The text node and offset of a line's nth character: redaction marks split a line's text.
function position(line, offset) {
  const nodes = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
  while (offset > nodes.nextNode().length) offset -= nodes.currentNode.length;
  return [nodes.currentNode, offset];
}

function* matchesIn(log, text) {
  const pattern = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "giu");
  for (const line of log.querySelectorAll("samp")) {
    for (const { index, 0: found } of line.textContent.matchAll(pattern)) {
      const range = new Range();
      range.setStart(...position(line, index));
      range.setEnd(...position(line, index + found.length));
      yield range;
    }
  }
}

function find(log) {
  const text = log.querySelector("input").value.trim();
  const ranges = [];
  for (const range of text ? matchesIn(log, text) : []) {
    if (ranges.push(range) === MOST_MATCHES) break;
  }
  searches.set(log, { text, ranges, at: 0 });
  step(log, 0);
}

function step(log, by) {
  const search = searches.get(log);
  const { length } = search.ranges;
  const output = log.querySelector("output");
  if (length) {
    search.at = (search.at + by + length) % length;
    output.value = `${search.at + 1} / ${length}${length === MOST_MATCHES ? "+" : ""}`;
    centre(log.querySelector(".scroll"), search.ranges[search.at]);
  } else {
    output.value = search.text && output.dataset.none;
  }
  highlight();
}

function highlight() {
  const all = [...document.querySelectorAll(".log")].flatMap((log) => searches.get(log) ?? []);
  CSS.highlights.set("match", new Highlight(...all.flatMap(({ ranges }) => ranges)));
  CSS.highlights.set("current-match", new Highlight(...all.flatMap(({ ranges, at }) => ranges[at] ?? [])));
}

function open(log) {
  const box = log.querySelector(".scroll");
  const linked = document.getElementById(location.hash.slice(1));
  const cause = box.querySelector(".is-cause");
  if (cause) centre(box, cause);
  else box.scrollTop = box.scrollHeight;
  // A search goes to its first match, and a link to a line wins over that.
  find(log);
  if (box.contains(linked)) centre(box, linked);
}

function openNewLogs() {
  for (const log of document.querySelectorAll(".log[data-stream]")) if (!searches.has(log)) open(log);
}

function onLog(name, handle) {
  document.addEventListener(name, (event) => {
    const log = event.target.closest(".log[data-stream]");
    if (log) handle(log, event);
  });
}

onLog("input", find);
onLog("keydown", (log, event) => {
  if (event.key !== "Enter" || !event.target.matches("input") || event.isComposing) return;
  event.preventDefault();
  step(log, event.shiftKey ? -1 : 1);
});

// Without the attempt in it, a line's address would open whichever attempt tells most by then.
addEventListener("hashchange", () => {
  const attempt = document.querySelector(".line:target")?.closest("[data-attempt]");
  if (!attempt) return;
  const address = new URL(location);
  address.searchParams.set("attempt", attempt.dataset.attempt);
  history.replaceState(null, "", address);
});

const opened = document.querySelector("#attempts [aria-current]");
if (opened) centre(opened.closest("ol"), opened);
// On a small screen, the attempt that the reader has just chosen would lie out of sight.
const panel = document.getElementById("attempt");
const wasChosen = new URL(location).searchParams.has("attempt") && !location.hash;
if (wasChosen && panel?.getBoundingClientRect().top > innerHeight * 0.7) panel.scrollIntoView();
openNewLogs();
document.addEventListener("htmx:afterSettle", openNewLogs);
