// This module keeps a person's review of a diff in the browser: comments on lines, and "viewed" marks.

import { all, closest, create, element, stored } from "./dom.js";

/**
 * A comment on a line of a file. `line` is null for a comment on the whole file, and `code` is the
 * line's text.
 * @typedef {{ path: string, line: number | null, removed: boolean, code: string, text: string }} Comment
 */

/** @type {{ task: string | undefined, boxes: Map<HTMLElement, Comment> }} */
const shown = { task: undefined, boxes: new Map() };
let boxesMade = 0;

/**
 * Returns the comments on a task that have not been sent.
 * @param {string | undefined} task
 * @returns {Comment[]}
 */
export function commentsOn(task) {
  return stored(localStorage, `comments:${task}`, []);
}

/** @param {string | undefined} task */
export function forgetComments(task) {
  localStorage.removeItem(`comments:${task}`);
  removeComments();
  shown.boxes.clear();
}

function save() {
  const comments = [...shown.boxes.values()].filter((comment) => comment.text.trim());
  localStorage.setItem(`comments:${shown.task}`, JSON.stringify(comments));
  showSendButton();
}

/** Shows the button that sends the comments, if there are any and the task can take them. */
function showSendButton() {
  const count = commentsOn(shown.task).length;
  const [action] = all("#action-send_back, #action-retry, #action-steer");
  element("send-review").hidden = !count || !action;
  element("send-review").textContent =
    `${action?.textContent} with ${count} ${count === 1 ? "comment" : "comments"}`;
  element("send-review").onclick = () => action.click();
}

/**
 * Returns an empty comment on a line, or on the file if `line` is null.
 * @param {HTMLElement} file
 * @param {HTMLElement | null} line
 * @returns {Comment}
 */
function commentOn(file, line) {
  return {
    path: file.dataset.path ?? "",
    line: line && Number(line.dataset.new ?? line.dataset.n),
    removed: line?.className === "removed",
    code: line?.textContent ?? "",
    text: "",
  };
}

/**
 * @param {Comment} one
 * @param {Comment} other
 */
function isSamePlace(one, other) {
  return JSON.stringify({ ...one, text: "" }) === JSON.stringify({ ...other, text: "" });
}

/** @param {Comment} comment */
function addBox(comment) {
  const line = comment.line ? `, ${comment.removed ? "removed " : ""}line ${comment.line}` : "";
  const field = create("textarea", { id: `comment-${++boxesMade}`, value: comment.text, rows: 2 });
  const label = create("label", { htmlFor: field.id }, `Your comment on ${comment.path}${line}`);
  const remove = create("button", { type: "button" }, "Delete");
  const box = create("div", { className: "draft", tabIndex: -1 }, label, field, remove);
  field.oninput = () => {
    comment.text = field.value;
    save();
  };
  remove.onclick = () => {
    box.remove();
    shown.boxes.delete(box);
    save();
  };
  shown.boxes.set(box, comment);
  return box;
}

/**
 * Puts a comment's box under its line. If that line is not shown, the box goes into the task's form,
 * so that nothing is sent unseen.
 * @param {HTMLElement} box
 * @param {Comment} comment
 */
function place(box, comment) {
  const file = all(".file").find((it) => it.dataset.path === comment.path);
  const lines = file ? all(`[data-n="${comment.line}"]`, file) : [];
  const line = lines.findLast((it) => file && isSamePlace(commentOn(file, it), comment));
  // Side by side, a removed line is the first of the two cells in its row.
  const isLeft = comment.removed && line?.closest(".side-by-side");
  if (line) (isLeft ? line.nextElementSibling : line)?.after(box);
  else if (file && comment.line === null) file.querySelector(".lines")?.prepend(box);
  else element("comments").append(box);
}

/** Takes the comments out of the view, which the server's next version of it does not have. */
export function removeComments() {
  for (const box of shown.boxes.keys()) box.remove();
}

/** Adds the comments and the marks to the view that has just been shown. */
export function showReview() {
  const task = document.getElementById("actions")?.dataset.task;
  if (task !== shown.task) {
    Object.assign(shown, { task, boxes: new Map() });
    commentsOn(task).forEach(addBox);
  }
  for (const [box, comment] of shown.boxes) place(box, comment);
  for (const it of all(".is-long .block")) it.style.setProperty("--rows", it.dataset.rows ?? "");
  showSendButton();
  showViewed();
}

/**
 * Shows the comments and the marks as another tab has just changed them.
 * @param {StorageEvent} event
 */
export function onStorage({ key }) {
  if (key === `comments:${shown.task}`) {
    removeComments();
    shown.task = undefined;
  }
  showReview();
}

/** @returns {string[]} */
function viewedFiles() {
  return stored(localStorage, `viewed:${shown.task}`, []);
}

function showViewed() {
  const viewed = new Set(viewedFiles());
  const entries = new Map(all("#files button").map((it) => [it.dataset.target, it]));
  for (const mark of /** @type {HTMLInputElement[]} */ (all("input.viewed"))) {
    mark.checked = viewed.has(mark.value);
    entries.get(closest(mark, ".file")?.id)?.classList.toggle("is-viewed", mark.checked);
  }
}

/**
 * Handles a click on the list of files, on a "viewed" mark, or on what begins a comment.
 * @param {MouseEvent} event
 */
export function onClick({ target }) {
  const [file, line] = [closest(target, ".file"), closest(target, "[data-n]")];
  const isComment = closest(target, ".comment") || (line && getSelection()?.isCollapsed);
  const wanted = document.getElementById(closest(target, "[data-target]")?.dataset.target ?? "");
  wanted?.scrollIntoView();
  wanted?.focus({ preventScroll: true });
  if (target instanceof HTMLInputElement && target.matches(".viewed")) {
    const others = viewedFiles().filter((it) => it !== target.value);
    const viewed = target.checked ? [...others, target.value] : others;
    localStorage.setItem(`viewed:${shown.task}`, JSON.stringify(viewed));
    showViewed();
    file?.scrollIntoView({ block: "nearest" });
  } else if (file?.closest(".takes-comments") && isComment) {
    const comment = commentOn(file, line);
    for (const [box, other] of shown.boxes) {
      if (!other.text.trim() && shown.boxes.delete(box)) box.remove();
    }
    const [box] = [...shown.boxes].find(([, it]) => isSamePlace(it, comment)) ?? [addBox(comment)];
    place(box, comment);
    box.querySelector("textarea")?.focus();
  }
}
