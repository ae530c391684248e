// Recorded text, with what was masked in it and what is being searched for marked.

import { h } from "./dom.js";
import { number } from "./format.js";

const LONGEST_TEXT = 20000;
const NOTHING = "(?!)";
let masks = NOTHING;
let sought = NOTHING;
/** The starts of the long texts that have been unfolded. A live step is drawn again as it grows. */
const unfolded = new Set();

export function learnMasks(pattern) {
  masks = pattern;
}

/** A number is not found inside a longer one. */
export function wordPattern(word) {
  return /^\d+$/.test(word) ? `(?<!\\d)${word}(?!\\d)` : word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

export function seek(words) {
  sought = words.map(wordPattern).join("|").replaceAll(" ", "\\s+") || NOTHING;
}

export function holdsHit(text) {
  return sought !== NOTHING && new RegExp(sought, "i").test(text ?? "");
}

/** Very long text waits for a click, unless what is sought lies in the rest. */
export function marked(text, limit = LONGEST_TEXT) {
  const start = text.slice(0, 200);
  if (text.length > limit && (unfolded.has(start) || holdsHit(text.slice(Math.max(limit - 100, 0)))))
    limit = Infinity;
  const hit = (found) => h("mark.hit", null, found);
  const mask = (found) => h("mark.masked", { title: "A masked value" }, found);
  const parts = around(text.slice(0, limit), new RegExp(sought, "gi"), hit).map((part) =>
    typeof part === "string" ? around(part, new RegExp(masks, "g"), mask) : part,
  );
  const showAll = () => (unfolded.add(start), whole.replaceWith(marked(text, Infinity)));
  const more =
    text.length > limit &&
    h("button.more", { onclick: showAll }, `Show ${number(text.length - limit)} more characters`);
  const whole = h("span", null, parts, more);
  return whole;
}

function around(text, pattern, wrap) {
  const parts = [];
  let at = 0;
  for (const found of text.matchAll(pattern)) {
    parts.push(text.slice(at, found.index), wrap(found[0]));
    at = found.index + found[0].length;
  }
  return [...parts, text.slice(at)];
}

/** Two texts, each with the stretch in which they differ marked. */
export function contrasted(a, b) {
  const [left, right] = [a, b].map((text) => text.split(/(?<=\W)|(?=\W)/u));
  const most = Math.min(left.length, right.length);
  let start = 0;
  let end = 0;
  while (start < most && left[start] === right[start]) start++;
  while (end < most - start && left.at(-1 - end) === right.at(-1 - end)) end++;
  return [left, right].map((words, side) => [
    words.slice(0, start).join(""),
    h(side ? "ins" : "del", null, words.slice(start, words.length - end).join("")),
    words.slice(words.length - end).join(""),
  ]);
}
