// This module describes the scroll position so that it can be restored.
//
// In a long diff, the height of what is out of view is only an estimate. A position there is therefore
// measured from the block of lines at the top of the window.

import { all } from "./dom.js";

/**
 * `block` is the index of that block, or -1, and `offset` is how far it has been scrolled past.
 * @typedef {{ scrollY: number, block: number, offset: number }} Position
 */

/** @param {Element} element */
export function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/** Returns the first block of a diff that has not been scrolled past. */
export function firstBlockInView() {
  return all(".block").find((it) => it.getBoundingClientRect().bottom > 0);
}

/** @returns {Position} */
export function position() {
  const blocks = all(".is-long .block");
  const block = blocks.findIndex(isInView);
  return { scrollY, block, offset: -(blocks[block]?.getBoundingClientRect().top ?? 0) };
}

/** @param {Position} position */
export function scrollToPosition({ scrollY, block, offset }) {
  const anchor = all(".is-long .block")[block];
  // This gives the block its real height at once.
  anchor?.style.setProperty("content-visibility", "visible");
  if (anchor) scrollBy(0, anchor.getBoundingClientRect().top + offset);
  else scrollTo(0, scrollY);
}
