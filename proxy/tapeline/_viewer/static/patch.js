// The text of a unified diff, with its lines coloured.

import { h } from "./dom.js";
import { number } from "./format.js";
import { marked } from "./marks.js";

const LINE_CLASSES = { "+": "added", "-": "removed", "@": "hunk" };

/** Lines before the first hunk are not part of the diff, whatever they begin with. */
function classified(diff) {
  let isInHunk = false;
  return diff.split("\n").map((text) => {
    isInHunk ||= text.startsWith("@@");
    return { text, kind: isInHunk && LINE_CLASSES[text[0]] };
  });
}

export function patchOf(diff) {
  const lines = classified(diff).map(({ text, kind }) => h("div", { class: kind }, marked(text)));
  return h("div.patch", null, lines);
}

/** How many of its lines are added and removed, or null if none is. */
export function tallyOf(diff) {
  const lines = classified(diff);
  const [added, removed] = ["added", "removed"].map((kind) => lines.filter((l) => l.kind === kind).length);
  return added + removed ? `+${number(added)} −${number(removed)}` : null;
}
