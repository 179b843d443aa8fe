// Menus, tips, rows that scroll, copy and print buttons, and the theme switch.

const root = document.documentElement;

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(except)) menu.open = false;
  }
}

function showTheme() {
  for (const button of document.querySelectorAll("[data-theme-choice]")) {
    button.setAttribute("aria-pressed", button.dataset.themeChoice === root.dataset.theme);
  }
}

function chooseTheme(button) {
  root.dataset.theme = button.dataset.themeChoice;
  localStorage.setItem("nexus-theme", root.dataset.theme);
  showTheme();
  document.dispatchEvent(new Event("themechange"));
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(code.textContent);
  } else {
    // A site on plain HTTP has no clipboard API.
    getSelection().selectAllChildren(code);
    document.execCommand("copy");
  }
  const label = button.querySelector("span");
  button.dataset.label ??= label.textContent;
  label.textContent = button.dataset.done;
  setTimeout(() => (label.textContent = button.dataset.label), 1500);
}

const actions = {
  "[data-theme-choice]": chooseTheme,
  "[data-copy]": copy,
  // Safari does not focus a button that is tapped.
  ".tip-button": (button) => button.focus(),
  "[data-print]": () => print(),
};

document.addEventListener("click", ({ target }) => {
  closeMenus(target);
  for (const [selector, act] of Object.entries(actions)) {
    const button = target.closest(selector);
    if (button) act(button);
  }
});

// A form that takes a while says so on its button, and cannot be sent twice.
document.addEventListener("submit", ({ submitter }) => {
  if (!submitter?.dataset.busy) return;
  submitter.textContent = submitter.dataset.busy;
  submitter.disabled = true;
});

document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  document.activeElement.closest(".menu[open]")?.querySelector("summary").focus();
  closeMenus(null);
  document.querySelectorAll(".stat:is(:hover, :focus-within)").forEach((tile) => tile.classList.add("dismissed"));
});

// A tip that Escape closed comes back when the pointer or the focus next comes to its tile.
for (const name of ["pointerover", "focusin"]) {
  document.addEventListener(name, ({ target }) => target.closest?.(".dismissed")?.classList.remove("dismissed"));
}

showTheme();

// On a phone, pages, tabs and ranges are rows that scroll sideways.
const ROWS = ".sidebar > nav, .tabs, nav.segments";

function showMore(row) {
  const sides = { before: row.scrollLeft > 1, after: row.scrollLeft + row.clientWidth < row.scrollWidth - 1 };
  const more = Object.keys(sides).filter((side) => sides[side]);
  if (more.length) row.dataset.more = more.join(" ");
  else delete row.dataset.more;
}

function showCurrent(root) {
  for (const row of root.querySelectorAll(ROWS)) {
    const current = row.querySelector("[aria-current]:not([aria-current=false])");
    if (current) row.scrollLeft += current.getBoundingClientRect().left + current.offsetWidth / 2 - innerWidth / 2;
    showMore(row);
  }
}

showCurrent(document);
addEventListener("resize", () => document.querySelectorAll(ROWS).forEach(showMore));
document.addEventListener("htmx:afterSettle", ({ target }) => showCurrent(target));
document.addEventListener("scroll", ({ target }) => target.matches?.(ROWS) && showMore(target), true);
