// What is typed in a search box: words, "a phrase", a status such as 429 or 5xx, or a state such as failed.

import { wordPattern } from "./marks.js";
import { get, isFile } from "./source.js";

export const SEARCH_HELP =
  'Words, "a phrase", a status such as 429 or 5xx, or one of: failed, waiting, cut-off, refused, tool-error';
const STATES = {
  failed: "failed",
  waiting: "waiting",
  "cut-off": "cut_off",
  refused: "refusal",
  "tool-error": "tool_error",
};
/** Other numbers are more likely to be an order's or a ticket's. */
const STATUS = /^([1-5]xx|20[0-46]|30[1-478]|40\d|41[0-35]|42[2-9]|499|50[0-4]|52\d)$/;
const indexes = new Map();

export function parseSearch(text) {
  const search = { words: [], states: [] };
  for (const [, phrase, word] of text.toLowerCase().matchAll(/"([^"]*)"?|(\S+)/g)) {
    if (word && (Object.hasOwn(STATES, word) || STATUS.test(word))) search.states.push(STATES[word] ?? word);
    else if (word ?? phrase.trim()) search.words.push(word ?? phrase.replace(/\s+/g, " "));
  }
  return search;
}

export function isInStates({ outcome, status, toolErrors }, states) {
  const own = [outcome, String(status), `${String(status)[0]}xx`, toolErrors && "tool_error"];
  return states.every((state) => own.includes(state));
}

export function searchQuery({ words, states = [] }, more = {}) {
  const pairs = [...words.map((word) => ["word", word]), ...states.map((state) => ["state", state])];
  return new URLSearchParams([...pairs, ...Object.entries(more)]);
}

/** By seq, for the calls that hold all of the words: the field that has the first, and the text around it. */
export async function findInRun(id, words, signal) {
  if (!isFile) return get(`runs/${id}/search?${searchQuery({ words })}`, signal);
  if (!indexes.has(id)) indexes.set(id, get(`runs/${id}/index`));
  return findInIndex(await indexes.get(id), words);
}

/** As `TextIndex.find` does on the server. */
function findInIndex({ texts, calls }, words) {
  const [first, ...others] = words
    .map((word) => new RegExp(wordPattern(word), "i"))
    .map((pattern) => texts.map((text) => text.search(pattern)));
  const hits = {};
  for (const [seq, fields] of Object.entries(calls)) {
    const holding = (places) => fields.find(([, text]) => places[text] >= 0);
    if (!holding(first) || !others.every(holding)) continue;
    const [field, text] = holding(first);
    const at = first[text];
    hits[seq] = [field, (at > 20 ? "…" : "") + texts[text].slice(Math.max(at - 20, 0), at + 120)];
  }
  return hits;
}
