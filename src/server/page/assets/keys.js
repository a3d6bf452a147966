// This module handles the keys that move between tasks and between changed lines, and act on them.

import { all, closest, stored } from "./dom.js";
import { firstBlockInView, isInView } from "./scroll.js";

const LINKS = ".inbox > li > a";
/** The name under which the links of the morning's tasks are kept, in their order. */
const ORDER = "inbox";

/** Keeps the order of the morning's tasks, so that a task's own view knows which one is next. */
export function rememberOrder() {
  const links = all(LINKS).map((link) => link.getAttribute("href"));
  if (links.length) sessionStorage.setItem(ORDER, JSON.stringify(links));
}

/** @param {number} step */
function move(step) {
  const rows = all(LINKS);
  if (rows.length) {
    const row = closest(document.activeElement, ".inbox > li");
    const at = rows.findIndex((link) => link.parentElement === row);
    rows[at < 0 ? 0 : at + step]?.focus();
  } else if (document.getElementById("actions")) {
    const order = stored(sessionStorage, ORDER, /** @type {string[]} */ ([]));
    const at = order.findIndex((link) => link.split("?")[0] === location.hash.split("?")[0]);
    location.hash = order[at + step] ?? "#/morning";
  }
}

/**
 * Focuses the next or the previous changed line of the diff. If no line in view has the focus, this is
 * the first one that has not been scrolled past.
 * @param {number} step
 */
function moveInDiff(step) {
  const lines = all(".file:not(:has(.viewed:checked)) :is(.added, .removed)[data-n]");
  // A file that was chosen in the list counts too, although it may be too near the end to reach the top.
  const file = all(".file:focus").find((it) => it.getBoundingClientRect().top >= 0);
  const focused = closest(document.activeElement, "[data-n], .draft") ?? file;
  let line;
  if (!focused || !isInView(focused)) {
    // Only the lines from the first block in view on are measured, since that lays out their block.
    const block = firstBlockInView();
    line = lines.find((it) => block && isBefore(block, it) && it.getBoundingClientRect().top >= 0);
  } else if (step > 0) line = lines.find((it) => isBefore(focused, it));
  else line = lines.findLast((it) => isBefore(it, focused));
  line?.setAttribute("tabindex", "-1");
  line?.focus();
}

/**
 * Returns true if `one` starts before `other` in the document.
 * @param {Element} one
 * @param {Element} other
 */
function isBefore(one, other) {
  return Boolean(one.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_FOLLOWING);
}

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { key, target } = event;
  const field = closest(target, "textarea, select, input:not([type=checkbox])");
  const task = closest(target, ".inbox > li") ?? document.getElementById("actions");
  const [sendBack] = task ? all("button[value=send_back], button[value=retry]", task) : [];
  if (event.ctrlKey || event.metaKey) {
    const [answer] = task ? all("button[value=answer]:not(.choice)", task) : [];
    if (key === "Enter" && field?.matches("[name=words]")) (answer ?? sendBack)?.click();
    return;
  }
  if (key === "Escape" && !event.isComposing) closest(field, ".draft")?.focus();
  if (field || event.altKey) return;
  if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (key === "n" || key === "p") moveInDiff(key === "n" ? 1 : -1);
  else if (key === "c" && closest(target, "[data-n]")) {
    // A click that ends a selection of text begins no comment.
    getSelection()?.removeAllRanges();
    closest(target, "[data-n]")?.click();
  } else if (key === "m" && task) all("button[value=merge]", task)[0]?.click();
  else if (key === "b" && task && sendBack) {
    task.querySelector("details")?.setAttribute("open", "");
    const [words] = all("[name=words]", task);
    (words ?? sendBack).focus();
  } else return;
  event.preventDefault();
}
