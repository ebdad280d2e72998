// Keeps the page current, and applies the filter as it is typed.
"use strict";

const form = document.querySelector("form");
const offline = document.getElementById("offline");
let latest = 0;
let timer;

async function refresh() {
  clearTimeout(timer);
  const request = ++latest;
  const address = "?" + new URLSearchParams(new FormData(form));
  let fresh = null;
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(10000) });
    fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  } catch {
    // The banner says so, and the next round tries again.
  }
  if (request !== latest) return;
  offline.hidden = fresh !== null;
  const shown = document.querySelector("main");
  // Leaves the page alone while someone is copying from it or tabbing through it.
  const selection = getSelection();
  const busy =
    shown.contains(document.activeElement) ||
    (!selection.isCollapsed && shown.contains(selection.anchorNode));
  if (fresh && !busy) shown.replaceWith(fresh);
  timer = setTimeout(refresh, 2000);
}

form.addEventListener("input", () => {
  history.replaceState(null, "", "?" + new URLSearchParams(new FormData(form)));
  refresh();
});
timer = setTimeout(refresh, 2000);
