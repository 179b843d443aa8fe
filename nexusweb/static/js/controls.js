// Menus, copy and print buttons, and the theme switch.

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
});

showTheme();

// On a phone, pages and tabs are rows that scroll sideways.
for (const current of document.querySelectorAll(":is(.sidebar > nav, .tabs) > [aria-current]")) {
  current.parentElement.scrollLeft = current.offsetLeft - innerWidth / 2;
}
