// This module fetches the view that the URL names, and keeps it up to date. It passes the user's
// events on to the other modules.

import { all, closest, create, element, pause, showToast } from "./dom.js";
import { restoreDrafts, saveDraft, submit } from "./forms.js";
import { onKey, rememberOrder } from "./keys.js";
import { isBeingRead, morph } from "./morph.js";
import { onClick, onStorage, removeComments, showReview } from "./review.js";
import { position, scrollToPosition } from "./scroll.js";
import { callServer, errorMessage, signIn } from "./server.js";

/** The refresh interval while a view shows a running task. */
const LIVE_MS = 500;
/** The refresh interval otherwise. Leases expire, and engines start and stop, without an event. */
const IDLE_MS = 15_000;
const RETRY_MS = 2000;
/** How long scrolling must rest before its position is saved. Browsers limit how often that is done. */
const SCROLL_REST_MS = 150;

const main = element("main");
const connectionStatus = element("link");

/**
 * The view on the screen: its path, its HTML, whether it may differ from that HTML, and the number of
 * the request that fetched it.
 */
const shown = { path: "", html: "", isTouched: false, request: 0 };
let requests = 0;
let isRefreshing = false;
let isStale = false;
/** The last URL whose view has been shown. */
let arrivedAt = "";
let refreshTimer = 0;
let scrollTimer = 0;
let following = new AbortController();

/** Returns the view's path and query. The path is normalized, so it cannot lead out of `/page`. */
function route() {
  return new URL(`${location.origin}/${location.hash.replace(/^#\/*/, "") || "morning"}`);
}

/**
 * Returns true from a change of the URL until its view is shown. The URL itself is compared, because
 * `hashchange` fires some time after the URL has changed.
 */
function isArriving() {
  return arrivedAt !== location.href;
}

/**
 * Displays a view. A new view replaces the old one, and the same view is updated in place.
 * @param {string} path
 * @param {string} html
 */
function show(path, html) {
  const isNew = path !== shown.path;
  const focused = document.activeElement;
  const focusedRow = all(".inbox > li").indexOf(closest(focused, ".inbox > li") ?? main);
  const beingRead = all(".output").filter(isBeingRead);
  const fresh = new DOMParser().parseFromString(html, "text/html").body;
  removeComments();
  if (isNew) main.replaceChildren(...fresh.childNodes);
  else morph(main, fresh);
  restoreDrafts();
  showReview();
  rememberOrder();
  for (const box of all(isNew || isArriving() ? ".output" : "[data-live] .output")) {
    if (!beingRead.includes(box)) box.scrollTop = box.scrollHeight;
  }
  document.title = `${main.querySelector("h1")?.textContent} · Nightsmith`;
  for (const it of all("#masthead nav a")) {
    it.ariaCurrent = `#${path}`.startsWith(it.getAttribute("href") ?? "") ? "page" : null;
  }
  if (isNew) scrollTo(0, 0);
  if (isNew && shown.path) main.focus({ preventScroll: true });
  else if (focused !== document.activeElement) {
    // When a row has been dealt with and is gone, the one that takes its place gets the focus.
    const kept = all(".inbox > li > a")[focusedRow] ?? document.getElementById(focused?.id ?? "");
    (kept?.matches(":not(:disabled)") ? kept : main).focus({ preventScroll: true });
  }
  Object.assign(shown, { path, html, isTouched: beingRead.length > 0 });
}

/** Fetches and shows the current view, and schedules the next refresh. */
async function load() {
  const { pathname, search } = route();
  const [request, wasArriving] = [++requests, isArriving()];
  // While a control changes the query, the answer to an earlier query is still worth showing.
  const isCurrent = () =>
    pathname === route().pathname && (!wasArriving || search === route().search);
  const isWanted = () => request > shown.request && isCurrent();
  try {
    const html = await (await callServer(`/page${pathname}${search}`)).text();
    if (!isWanted()) return;
    if (html !== shown.html || pathname !== shown.path || shown.isTouched) show(pathname, html);
    if (search === route().search) arrive();
    connectionStatus.textContent = "";
  } catch (error) {
    if (!isWanted()) return;
    if (pathname === shown.path && shown.html) {
      connectionStatus.textContent = `This may be out of date. ${errorMessage(error)}`;
    } else {
      main.replaceChildren(create("h1", { className: "blank" }, errorMessage(error)));
      document.title = "Nightsmith";
      Object.assign(shown, { path: "", html: "" });
      arrivedAt = "";
    }
  }
  shown.request = request;
  if (search === route().search) main.ariaBusy = null;
  clearTimeout(refreshTimer);
  refreshTimer = setTimeout(refresh, main.querySelector("[data-live]") ? LIVE_MS : IDLE_MS);
}

/** Makes the controls and the scroll position match the URL, once its view is shown. */
function arrive() {
  for (const it of main.querySelectorAll("input")) {
    if ("query" in it.dataset) it.value = it.defaultValue;
  }
  for (const it of main.querySelectorAll("option")) {
    if (it.closest("[data-query]")) it.selected = it.defaultSelected;
  }
  if (isArriving() && history.state) scrollToPosition(history.state);
  arrivedAt = location.href;
}

/** Saves the scroll position in the history, which keeps it for Back and for a reload. */
function saveScroll() {
  if (!isArriving() && history.state?.scrollY !== scrollY) history.replaceState(position(), "");
}

/**
 * Reloads the view. Calls during a load are combined into one more load. The pause between two
 * loads is as long as the first one took, within limits, so that the server is not kept busy.
 */
async function refresh() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isStale && !document.hidden) {
    isStale = false;
    const start = performance.now();
    await load();
    await pause(Math.min(Math.max(performance.now() - start, 80), 1000));
  }
  isRefreshing = false;
}

/**
 * Refreshes the view whenever the log grows. A hidden tab closes its event stream, because a
 * browser allows only a few connections to one server.
 */
async function follow() {
  following.abort();
  following = new AbortController();
  const { signal } = following;
  while (!signal.aborted && !document.hidden) {
    try {
      const events = (await callServer("/events", { signal })).body?.getReader();
      while (events && !(await events.read()).done) refresh();
    } catch {
      // Reloading the view shows the error to the user.
      refresh();
    }
    await pause(RETRY_MS);
  }
}

/**
 * Copies the value of a control with `data-query` into the URL's query, and refreshes the view. With
 * `data-query="add"`, the value is added to a list that commas separate.
 * @param {Event} event
 */
function updateQuery({ target, type }) {
  const control = /** @type {HTMLInputElement | null} */ (closest(target, "[data-query]"));
  if (!control || control.matches("button") !== (type === "click")) return;
  const { pathname, searchParams } = route();
  if (control.value === "" || control.value === control.getAttribute("max")) {
    searchParams.delete(control.name);
  } else if (control.dataset.query === "add") {
    searchParams.set(control.name, `${searchParams.get(control.name) ?? ""},${control.value}`);
  } else searchParams.set(control.name, control.value);
  history.replaceState(history.state, "", `#${pathname}?${searchParams}`);
  arrivedAt = location.href;
  main.ariaBusy = "true";
  refresh();
}

/** Signs in if the URL is a sign-in link, and loads the view that the URL names. */
async function onNavigate() {
  if (element("news").className === "bad") element("news").replaceChildren();
  if (location.hash.startsWith("#key=")) {
    const key = location.hash.slice("#key=".length);
    history.replaceState(null, "", "#");
    const wanted = await signIn(key);
    if (!wanted) showToast("The key in that link is not valid.", "bad");
    history.replaceState(null, "", wanted ?? "#/morning");
    follow();
  }
  await load();
}

function reloadAfterAction() {
  shown.isTouched = true;
  return load();
}

history.scrollRestoration = "manual";
addEventListener("hashchange", onNavigate);
addEventListener("submit", (event) => submit(event, reloadAfterAction));
addEventListener("input", updateQuery);
addEventListener("input", saveDraft);
addEventListener("click", updateQuery);
addEventListener("click", onClick);
addEventListener("click", saveScroll);
addEventListener("keydown", onKey);
addEventListener("storage", onStorage);
addEventListener("scroll", () => {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(saveScroll, SCROLL_REST_MS);
});
document.addEventListener("visibilitychange", follow);
await onNavigate();
follow();
