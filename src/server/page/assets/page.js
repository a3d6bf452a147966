// Fetches the view that the address names, keeps it up to date, and sends its forms.

/** The key is not a cookie, which every other server on this host would be sent too. */
const KEY = "nightsmith-key";
const LIVE_MS = 500;
/** Leases run out, and engines come and go, with no event. */
const IDLE_MS = 15_000;
const RETRY_MS = 2000;
const NEWS_MS = 8000;
const SIGN_IN = "You are not signed in. Open the link that “nightsmith web” printed.";

const main = element("main");
const news = element("news");
const link = element("link");

/** What is on the screen, whether it has been changed here, and the number of the request that brought it. */
const shown = { path: "", html: "", isTouched: false, request: 0 };
/** @type {Map<string, FormData>} What was typed into the form of each view, and not sent. */
const drafts = new Map();
let requests = 0;
let isRefreshing = false;
let isStale = false;
let nextLook = 0;
let newsEnd = 0;
let following = new AbortController();

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** The view's path and its query. It cannot lead out of `/page`. */
function route() {
  return new URL(`${location.origin}/${location.hash.replace(/^#\/*/, "") || "morning"}`);
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
async function ask(path, options) {
  const headers = {
    Authorization: `Bearer ${localStorage.getItem(KEY)}`,
    "Content-Type": "application/json",
  };
  const answer = await fetch(path, { ...options, headers });
  if (answer.ok) return answer;
  /** @type {{ error: string, hint?: string }} */
  const { error, hint } = await answer.json();
  throw new Error(answer.status === 401 ? SIGN_IN : [error, hint].filter(Boolean).join("; "));
}

/** @param {unknown} error */
function cause(error) {
  const isAnswer = error instanceof Error && !(error instanceof TypeError);
  return isAnswer ? error.message : "The server does not answer.";
}

/**
 * Makes `old` like `fresh` in place, so that focus, scrolling and typed text stay.
 * @param {Element} old
 * @param {Element} fresh
 */
function morph(old, fresh) {
  const named = new Map([...old.children].map((child) => [child.id, child]));
  const names = new Set([...fresh.children].map((child) => child.id));
  for (const [id, child] of named) if (id && !names.has(id)) child.remove();
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const id = child instanceof Element ? child.id : "";
    const fits = next?.nodeName === child.nodeName && !(next instanceof Element && next.id);
    const twin = id ? named.get(id) : fits ? next : null;
    if (twin && twin === next) next = twin.nextSibling;
    else old.insertBefore(twin ?? child, next);
    if (twin && !twin.isEqualNode(child)) update(twin, child);
  }
  while (next) {
    const gone = next;
    next = next.nextSibling;
    gone.remove();
  }
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  // A decision is about what was first offered, however the page has changed since.
  if (old.matches("[name=seen][value]")) return;
  // The server knows neither which parts are folded nor which form is on its way.
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (["open", "inert"].includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morph(old, fresh);
}

/**
 * @param {string} path
 * @param {string} html
 */
function show(path, html) {
  const isNew = path !== shown.path;
  const focused = document.activeElement?.id;
  const scrolledUp = [...main.querySelectorAll(".output")].filter(
    (it) => it.scrollHeight - it.scrollTop - it.clientHeight > 8,
  );
  const fresh = new DOMParser().parseFromString(html, "text/html").body;
  if (isNew) main.replaceChildren(...fresh.childNodes);
  else morph(main, fresh);
  if (isNew) restore(drafts.get(path));
  for (const it of main.querySelectorAll(".output")) {
    if (!scrolledUp.includes(it)) it.scrollTop = it.scrollHeight;
  }
  document.title = `${main.querySelector("h1")?.textContent} · Nightsmith`;
  for (const it of document.querySelectorAll("#masthead nav a")) {
    it.ariaCurrent = `#${path}`.startsWith(it.getAttribute("href") ?? "") ? "page" : null;
  }
  if (isNew) scrollTo(0, 0);
  if (isNew && shown.path) main.focus({ preventScroll: true });
  else if (focused) {
    const kept = document.getElementById(focused);
    (kept?.matches(":not(:disabled)") ? kept : main).focus({ preventScroll: true });
  }
  Object.assign(shown, { path, html, isTouched: false });
}

/** @param {FormData} [draft] */
function restore(draft) {
  for (const [name, value] of draft ?? []) {
    const field = main.querySelector(`form [name=${name}]:not([type=hidden])`);
    if (field) Object.assign(field, { value });
  }
}

async function load() {
  const { pathname, search } = route();
  const request = ++requests;
  const isWanted = () => request > shown.request && pathname === route().pathname;
  try {
    const html = await (await ask(`/page${pathname}${search}`)).text();
    if (!isWanted()) return;
    if (html !== shown.html || pathname !== shown.path || shown.isTouched) show(pathname, html);
    // Unless they have been changed meanwhile, the slider and the search say what the view does.
    for (const it of main.querySelectorAll("input")) {
      if ("query" in it.dataset && search === route().search) it.value = it.defaultValue;
    }
    link.textContent = "";
  } catch (error) {
    if (!isWanted()) return;
    if (pathname === shown.path && shown.html) {
      link.textContent = `This may be out of date. ${cause(error)}`;
    } else {
      const heading = document.createElement("h1");
      heading.className = "blank";
      heading.textContent = cause(error);
      main.replaceChildren(heading);
      document.title = "Nightsmith";
      Object.assign(shown, { path: "", html: "" });
    }
  }
  shown.request = request;
  if (search === route().search) main.ariaBusy = null;
  clearTimeout(nextLook);
  nextLook = setTimeout(refresh, main.querySelector("[data-live]") ? LIVE_MS : IDLE_MS);
}

/** @param {number} ms */
function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** However often it is called, the server rests for as long as it has worked. */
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

/** A browser allows only a few connections to one server, so a hidden tab holds none. */
async function follow() {
  following.abort();
  following = new AbortController();
  const { signal } = following;
  while (!signal.aborted && !document.hidden) {
    try {
      const events = (await ask("/events", { signal })).body?.getReader();
      while (events && !(await events.read()).done) refresh();
    } catch {
      // The view says why.
      refresh();
    }
    await pause(RETRY_MS);
  }
}

/**
 * @param {string} words
 * @param {"" | "busy" | "bad"} kind
 */
function tell(words, kind) {
  Object.assign(news, { textContent: words, className: kind });
  clearTimeout(newsEnd);
  if (!kind) newsEnd = setTimeout(() => news.replaceChildren(), NEWS_MS);
}

/** @param {SubmitEvent} event */
async function send(event) {
  event.preventDefault();
  const { target: form, submitter } = event;
  if (!(form instanceof HTMLFormElement) || form.inert) return;
  if (submitter?.dataset.confirm && !confirm(submitter.dataset.confirm)) return;
  const body = JSON.stringify(Object.fromEntries(new FormData(form, submitter)));
  const { path } = shown;
  form.inert = true;
  tell(`${submitter?.textContent}…`, "busy");
  try {
    /** @type {{ link: string | null, news: string }} */
    const outcome = await (await ask(`/page${form.dataset.post}`, { method: "POST", body })).json();
    form.reset();
    drafts.delete(path);
    tell(outcome.news, "");
    if (outcome.link) location.hash = outcome.link;
  } catch (error) {
    tell(cause(error), "bad");
  }
  form.inert = false;
  form.querySelector("[name=seen]")?.removeAttribute("value");
  shown.isTouched = true;
  (submitter?.isConnected ? submitter : main).focus({ preventScroll: true });
  await load();
}

/**
 * A control with `data-query` sets its part of the address.
 * @param {Event} event
 */
function narrow({ target: control, type }) {
  const kind = type === "click" ? HTMLButtonElement : HTMLInputElement;
  if (!(control instanceof kind) || control.dataset.query === undefined) return;
  const { pathname, searchParams } = route();
  if (control.value === "" || control.value === control.getAttribute("max")) {
    searchParams.delete(control.name);
  } else searchParams.set(control.name, control.value);
  history.replaceState(null, "", `#${pathname}?${searchParams}`);
  main.ariaBusy = "true";
  refresh();
}

function arrive() {
  if (location.hash.startsWith("#key=")) {
    localStorage.setItem(KEY, location.hash.slice("#key=".length));
    history.replaceState(null, "", "#/morning");
  }
  if (news.className === "bad") news.replaceChildren();
  load();
}

addEventListener("hashchange", arrive);
addEventListener("submit", send);
addEventListener("input", narrow);
addEventListener("input", ({ target }) => {
  const form = target instanceof Element && target.closest("form");
  if (form) drafts.set(shown.path, new FormData(form));
});
addEventListener("click", narrow);
document.addEventListener("visibilitychange", follow);
arrive();
follow();
