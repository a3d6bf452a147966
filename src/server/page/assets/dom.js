// This module has the helpers that the other modules share.

const TOAST_MS = 8000;
let toastTimer = 0;

/** @param {string} id */
export function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Returns the elements that match `selector`.
 * @param {string} selector
 * @param {ParentNode} [within]
 */
export function all(selector, within = document) {
  return /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);
}

/**
 * Returns the nearest element that matches `selector`, at or above an event's target.
 * @param {EventTarget | null} target
 * @param {string} selector
 */
export function closest(target, selector) {
  const found = target instanceof Element ? target.closest(selector) : null;
  return /** @type {HTMLElement | null} */ (found);
}

/**
 * Creates an element with these properties and children.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} properties
 * @param {(Node | string)[]} children
 */
export function create(tag, properties, ...children) {
  const created = document.createElement(tag);
  Object.assign(created, properties);
  created.append(...children);
  return created;
}

/**
 * Returns the value that is stored as JSON under `name`, or else `fallback`.
 * @template Value
 * @param {Storage} storage
 * @param {string} name
 * @param {Value} fallback
 * @returns {Value}
 */
export function stored(storage, name, fallback) {
  return JSON.parse(storage.getItem(name) ?? "null") ?? fallback;
}

/**
 * Shows a message at the foot of the page. Text between backticks is shown as code.
 * @param {string} message
 * @param {"" | "busy" | "bad"} kind
 */
export function showToast(message, kind) {
  const toast = element("news");
  const pieces = message.split(/`([^`]*)`/);
  toast.replaceChildren(...pieces.map((text, at) => (at % 2 ? create("code", {}, text) : text)));
  toast.className = kind;
  clearTimeout(toastTimer);
  if (!kind) toastTimer = setTimeout(() => toast.replaceChildren(), TOAST_MS);
}

/** @param {number} ms */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
