// The calls as rows. Only those in view are on the page.

import { fill, h, onViewChange } from "./dom.js";
import { colourOf, seconds } from "./format.js";
import { marked } from "./marks.js";
import { hasTime, outcomeBadge } from "./outcome.js";

const LINE = 32;
const KINDS = { tool_call: "tool", inbound: "in" };

export class CallList {
  #flags = new Map();
  #hits = {};
  #selected;
  calls = [];

  constructor(choose, laneOf, move) {
    Object.assign(this, { choose, laneOf });
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 };
    const onkeydown = (event) => event.key in steps && (event.preventDefault(), move(steps[event.key]));
    this.rows = h("div.rows", { role: "presentation" });
    this.scroller = h(
      "div.scroller",
      { tabindex: 0, role: "listbox", "aria-label": "Steps", onkeydown },
      this.rows,
    );
    const titles = ["Step", "Order", "Agent", "What", "Status", "Took"].map((title) =>
      h("span", null, title),
    );
    this.element = h(
      "div.calls",
      null,
      h("div.row.titles", { "aria-hidden": "true" }, titles),
      this.scroller,
    );
    onViewChange(this.scroller, () => this.#draw());
  }

  /** A row that is among the `hits` of a search shows the words that were found. */
  show(calls, flags, hits = {}) {
    [this.calls, this.#flags, this.#hits] = [calls, flags, hits];
    this.rows.style.height = `${calls.length * LINE}px`;
    this.#draw();
  }

  select(seq) {
    this.#selected = seq;
    const { scroller } = this;
    const top = this.calls.findIndex((call) => call.seq === seq) * LINE;
    if (top >= 0)
      scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, top + LINE - scroller.clientHeight), top);
    scroller.setAttribute("aria-activedescendant", `step-${seq}`);
    this.#draw();
  }

  #draw() {
    const first = Math.max(Math.floor(this.scroller.scrollTop / LINE) - 5, 0);
    const shown = this.calls.slice(first, first + Math.ceil(this.scroller.clientHeight / LINE) + 10);
    const rows = shown.map((call, place) => this.#row(call, first + place));
    fill(this.rows, rows.length ? rows : h("p.hint", null, "No step matches."));
  }

  #row(call, place) {
    const attributes = {
      id: `step-${call.seq}`,
      role: "option",
      "aria-selected": String(call.seq === this.#selected),
      "aria-posinset": place + 1,
      "aria-setsize": this.calls.length,
      class: [this.#flags.get(call.seq), call.background && "background"],
      style: { top: `${place * LINE}px`, "--colour": colourOf(this.laneOf(call.seq)) },
      onclick: () => this.choose(call.seq),
    };
    const [label, text] = this.#hits[call.seq] ?? [KINDS[call.kind], call.summary];
    return h(
      "div.row",
      attributes,
      h("span", null, !call.divergence && call.seq),
      h("span", null, call.heard),
      h("span.agent", { title: call.agent }, call.agent),
      h("span", { title: call.summary }, label && h("span.label", null, label), marked(text)),
      h("span", null, outcomeBadge(call)),
      h("span", null, hasTime(call) && seconds(call.end - call.start)),
    );
  }
}
