// Refreshes each element marked {% live %} from the same page, keeping the reader's place.
//
// The element needs an id. So does anything in it that is opened or scrolled, to stay that way.
// Nothing is refreshed in a hidden tab, nor while the reader is typing, selecting or choosing.

const FOCUSABLE = "a, button, summary, [tabindex]";
const places = new WeakMap();

// A log keeps its own search box through a refresh.
function holdsTyping(field) {
  return field.value !== field.defaultValue && !field.closest("[hx-preserve]") && field.type !== "checkbox";
}

function isInUse(region) {
  const selection = getSelection();
  return (
    region.querySelector(":is(input, select, textarea):focus, .menu[open], [type=checkbox]:checked") ||
    [...region.querySelectorAll("input, textarea")].some(holdsTyping) ||
    (!selection.isCollapsed && region.contains(selection.anchorNode))
  );
}

// Counted from the nearest element with an id, so that links added elsewhere do not move it.
function focusIn(region) {
  const active = document.activeElement;
  if (active === region || !region.contains(active)) return null;
  const part = active.closest("[id]");
  return { id: part.id, index: [...part.querySelectorAll(FOCUSABLE)].indexOf(active), link: active.href };
}

function refocus({ id, index, link }) {
  const part = document.getElementById(id);
  const focusable = [...(part?.querySelectorAll(FOCUSABLE) ?? [])];
  const inPlace = index < 0 ? part : focusable[index];
  const moved = inPlace?.href !== link && focusable.find(({ href }) => href === link);
  (moved || inPlace)?.focus({ preventScroll: true });
}

function placeIn(region) {
  const parts = [...region.querySelectorAll("details[id], .scroll[id], pre[id]")];
  return {
    parts: parts.map(({ id, open, scrollTop, scrollLeft }) => ({ id, open, scrollTop, scrollLeft })),
    focus: focusIn(region),
    top: scrollY,
  };
}

function restore(place) {
  for (const { id, ...state } of place.parts) Object.assign(document.getElementById(id) ?? {}, state);
  if (place.focus) refocus(place.focus);
  scrollTo({ top: place.top });
}

function isServerTrouble({ status }) {
  return status === 0 || status === 429 || status >= 500;
}

function on(name, handle) {
  document.addEventListener(name, (event) => {
    if (event.target.matches?.("[data-live]")) handle(event.target, event);
  });
}

on("htmx:beforeRequest", (region, event) => {
  if (document.hidden) event.preventDefault();
});

on("htmx:beforeSwap", (region, { detail }) => {
  const page = new DOMParser().parseFromString(detail.serverResponse, "text/html");
  const fresh = page.getElementById(region.id);
  // The sign-in has ended, or the reader may no longer see this page. The server will say which.
  if (!fresh && !isServerTrouble(detail.xhr)) location.reload();
  detail.shouldSwap = Boolean(fresh) && !isInUse(region);
  if (!detail.shouldSwap) return;
  detail.serverResponse = fresh.innerHTML;
  places.set(region, placeIn(region));
});

on("htmx:afterRequest", (_, { detail }) => {
  document.getElementById("offline").hidden = !isServerTrouble(detail.xhr);
});

on("htmx:afterSwap", (region) => restore(places.get(region)));
