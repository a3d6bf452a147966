// This module keeps what is typed into forms, and submits each form at most once.

import { all, closest, element, pause, showToast, stored } from "./dom.js";
import { commentsOn, forgetComments } from "./review.js";
import { callServer, errorMessage, Refusal } from "./server.js";

/** How long buttons do nothing after an action, since a second tap could hit a new button. */
const SETTLE_MS = 600;
/** The actions that send the comments on lines to the agent. */
const REVIEW_ACTIONS = ["send_back", "retry", "steer"];
const FIELDS = "textarea[name], select[name], input[name]:not([type=hidden])";

/** @type {WeakSet<Element>} The fields that have been given their drafts. */
const restored = new WeakSet();

/** @param {HTMLElement} form */
function draftName(form) {
  return `draft:${form.dataset.post}:${form.dataset.task ?? form.id}`;
}

/**
 * Returns the unsent input of a form, by the names of the fields.
 * @param {HTMLElement} form
 * @returns {Record<string, string>}
 */
function draftOf(form) {
  return stored(sessionStorage, draftName(form), {});
}

/**
 * @param {HTMLElement} form
 * @param {Record<string, string | undefined>} changes
 */
function changeDraft(form, changes) {
  sessionStorage.setItem(draftName(form), JSON.stringify({ ...draftOf(form), ...changes }));
}

/** @param {Event} event */
export function saveDraft({ target }) {
  const form = closest(target, "form");
  const { name, value } = /** @type {HTMLInputElement} */ (target);
  if (form && name) changeDraft(form, { [name]: value, key: undefined });
}

/** Puts the drafts into the fields that have just appeared. */
export function restoreDrafts() {
  for (const form of all("main form")) {
    for (const field of /** @type {HTMLInputElement[]} */ (all(FIELDS, form))) {
      const value = restored.has(field) ? undefined : draftOf(form)[field.name];
      restored.add(field);
      if (value === undefined) continue;
      field.value = value;
      if (value) field.closest("details")?.setAttribute("open", "");
    }
  }
}

/**
 * Returns the body of a form's request. Its key stays the same until the server has answered or the
 * input changes, so that the server can tell a repeated request from a new one.
 * @param {HTMLFormElement} form
 * @param {HTMLButtonElement} button
 */
function requestOf(form, button) {
  const key = draftOf(form).key ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  changeDraft(form, { key });
  /** @type {Record<string, unknown>} */
  const request = { ...Object.fromEntries(new FormData(form, button)), key };
  const { words } = button.dataset;
  if (words) request.words = [words, request.words].filter(Boolean).join("\n\n");
  if (REVIEW_ACTIONS.includes(button.value)) request.comments = commentsOn(form.dataset.task);
  return request;
}

/**
 * Asks before an action that is hard to undo. Returns true if the action is to go ahead.
 * @param {HTMLFormElement} form
 * @param {HTMLButtonElement} button
 */
function isConfirmed(form, button) {
  const aboutComments = REVIEW_ACTIONS.includes(button.value)
    ? form.id !== "actions" && "This also sends the comments that you wrote on lines of the diff."
    : "Your comments on lines of the diff are not sent to the agent by this.";
  const hasComments = commentsOn(form.dataset.task).length > 0;
  const question = [button.dataset.confirm, hasComments && aboutComments]
    .filter(Boolean)
    .join("\n\n");
  return !question || confirm(question);
}

/**
 * Submits a form, and then calls `reload`.
 * @param {SubmitEvent} event
 * @param {() => Promise<void>} reload
 */
export async function submit(event, reload) {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  const button = /** @type {HTMLButtonElement} */ (event.submitter);
  const state = document.body.classList;
  if (state.contains("sending") || !isConfirmed(form, button)) return;
  const request = requestOf(form, button);
  state.add("sending");
  showToast(`${button.textContent}…`, "busy");
  try {
    const options = { method: "POST", body: JSON.stringify(request) };
    /** @type {{ link: string | null, news: string }} */
    const { link, news } = await (await callServer(`/page${form.dataset.post}`, options)).json();
    form.reset();
    sessionStorage.removeItem(draftName(form));
    if (request.comments) forgetComments(form.dataset.task);
    showToast(news, "");
    if (link) location.hash = link;
  } catch (error) {
    if (error instanceof Refusal) changeDraft(form, { key: undefined });
    showToast(errorMessage(error), "bad");
  }
  form.querySelector("[name=seen]")?.removeAttribute("value");
  await reload();
  if (document.activeElement === document.body) element("main").focus({ preventScroll: true });
  await pause(SETTLE_MS);
  state.remove("sending");
}
