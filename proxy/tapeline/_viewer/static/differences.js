// The list of what differs between two runs, a page at a time.

import { badge, fill, h } from "./dom.js";
import { count, number } from "./format.js";
import { contrasted } from "./marks.js";
import { tallyOf } from "./patch.js";

const TONES = { decision: "bad", failure: "bad", order: "warn" };
const LISTED_AT_ONCE = 200;
const MOST_HUNKS = 12;

export class DifferenceList {
  #from;
  /** The place of the chosen difference, or of the last one that was. */
  current = 0;

  constructor(differences, choose) {
    Object.assign(this, { differences, choose });
    this.rows = h("ol.differences", { "aria-label": "Differences" });
    this.pager = h("div.pager", { hidden: differences.length <= LISTED_AT_ONCE });
    this.element = h("div.between", null, this.rows, this.pager);
  }

  /** With null, none is marked. */
  select(place) {
    this.current = place ?? this.current;
    const from = this.current - (this.current % LISTED_AT_ONCE);
    if (from !== this.#from) this.#turnTo((this.#from = from));
    const { rows } = this;
    [...rows.children].forEach((row, at) => (row.firstChild.ariaCurrent = from + at === place));
    const row = rows.children[this.current - from];
    const bottom = row.offsetTop + row.offsetHeight - rows.clientHeight;
    rows.scrollTop = Math.min(Math.max(rows.scrollTop, bottom), row.offsetTop);
  }

  #turnTo(from) {
    const total = this.differences.length;
    const to = Math.min(from + LISTED_AT_ONCE, total);
    const page = this.differences.slice(from, to);
    fill(
      this.rows,
      page.map((one, at) => differenceRow(one, () => this.choose(from + at))),
    );
    fill(
      this.pager,
      h("button", { disabled: from === 0, onclick: () => this.choose(from - LISTED_AT_ONCE) }, "Earlier"),
      h("span.quiet", null, `${number(from + 1)} to ${number(to)} of ${number(total)}`),
      h("button", { disabled: to === total, onclick: () => this.choose(to) }, "Later"),
    );
  }
}

/** What each run has, in short. A file's diffs are too long for a row, and go in the panels. */
function versionsOf({ kind, a, b, hunks }) {
  if (kind === "workspace")
    return [{ sides: [a, b].map((diff) => tallyOf(diff) ?? (diff.split("\n")[0] || "left alone")) }];
  const isWhole = ["order", "added", "removed"].includes(kind);
  return hunks
    .slice(0, MOST_HUNKS)
    .map(({ path, a, b }) => ({ path, sides: isWhole ? [a, b] : contrasted(a, b) }));
}

function differenceRow(one, onclick) {
  const { kind, title, agent, a_seq, b_seq, hunks, more, repeats } = one;
  const leftOut = Math.max(hunks.length - MOST_HUNKS, 0) + more;
  const steps = [a_seq, b_seq].map((seq) => seq ?? "–").join(" / ");
  const changes = versionsOf(one).map(({ path, sides }) => [
    path && h("code.path", null, path),
    sides.map((text, side) =>
      h("span.version", null, text && [h("b", null, "AB"[side]), h("span", null, text)]),
    ),
  ]);
  return h(
    "li",
    null,
    h(
      "button",
      { onclick },
      h(
        "span.kind",
        null,
        badge(title, TONES[kind]),
        kind !== "workspace" &&
          h("span.quiet.steps", null, `step ${steps}`, repeats > 0 && ` +${number(repeats)} later`),
        kind !== "order" && h("span.who", null, agent),
      ),
      h(
        "span.versions",
        null,
        changes,
        leftOut > 0 && h("span.path", null, `and ${count(leftOut, "more change")}`),
      ),
    ),
  );
}
