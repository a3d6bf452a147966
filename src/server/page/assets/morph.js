// This module updates a view in place.

/**
 * Updates the children of `old` in place to match `fresh`, which keeps the focus, the scroll
 * positions and any typed text.
 * @param {Element} old
 * @param {Element} fresh
 */
export function morph(old, fresh) {
  const named = new Map([...old.children].map((child) => [child.id, child]));
  const names = new Set([...fresh.children].map((child) => child.id));
  for (const [id, child] of named) if (id && !names.has(id)) child.remove();
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const id = child instanceof Element ? child.id : "";
    const fits = next?.nodeName === child.nodeName && !(next instanceof Element && next.id);
    const match = id ? named.get(id) : fits ? next : null;
    if (match && match === next) next = match.nextSibling;
    else old.insertBefore(match ?? child, next);
    if (match && !match.isEqualNode(child)) update(match, child);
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
  // Keep the first fingerprint, so that a decision applies to the task as it was first offered.
  if (old.matches("[name=seen][value]")) return;
  if (isBeingRead(old)) return;
  // Keep `open`, since the server does not know which sections the user has collapsed. Nor does it know
  // that a line has been made to take the focus.
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value !== null) old.setAttribute(name, value);
    else if (name !== "tabindex") old.removeAttribute(name);
  }
  morph(old, fresh);
}

/**
 * Returns true for a box of output that the user has scrolled up in, or has selected text in. Such a
 * box is left as it is until they have finished.
 * @param {Element} box
 */
export function isBeingRead(box) {
  if (!box.matches("[data-live] .output")) return false;
  const selection = getSelection();
  const isSelected = selection?.isCollapsed === false && selection.containsNode(box, true);
  return isSelected || box.scrollHeight - box.scrollTop - box.clientHeight > 8;
}
