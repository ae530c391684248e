// Sections that open on a click. Those that are open stay so from step to step, and as a live step grows.

import { fill, h } from "./dom.js";

const openFolds = new Set();

/** `content` is called when it is first opened. With `isNeeded` it starts open. */
export function folded(key, title, content, isNeeded = false) {
  const inside = h("div");
  const draw = () => inside.hasChildNodes() || fill(inside, content());
  const note = () => (element.open ? openFolds.delete(key) : openFolds.add(key));
  const open = isNeeded || openFolds.has(key);
  const element = h("details", { open, ontoggle: draw }, h("summary", { onclick: note }, title), inside);
  if (open) draw();
  return element;
}
