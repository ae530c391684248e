// A lane for each agent and a bar for each call. Only what is in view is drawn, so length costs little.

import { fill, h, onViewChange, svg } from "./dom.js";
import { colourOf, number, ordinal, seconds } from "./format.js";
import { arrange, tickStep } from "./layout.js";

const AXIS = 26;
const MARGIN = 24;
const BAR = 20;
const WIDEST = 8e6;
/** With more bars than this in view, they are drawn as strips. */
const MOST_LABELLED = 150;

export class Timeline {
  #layout;
  #flags;
  #selected;
  #by = "sequence";
  #zoom = 1;

  constructor(choose) {
    this.choose = choose;
    this.labels = h("div.lane-names");
    this.picture = svg("svg", { "aria-hidden": "true" });
    this.track = h("div.track", null, this.picture);
    this.element = h(
      "div.timeline",
      { tabindex: 0, role: "group", "aria-label": "Timeline of calls" },
      this.labels,
      this.track,
    );
    onViewChange(this.element, () => this.#draw());
  }

  /** `flags` gives a class to the bars of some steps. `agents` come first, in that order. */
  show(calls, flags, agents) {
    this.#layout = arrange(calls, agents);
    this.#flags = flags;
    const names = this.#layout.lanes.map(({ agent, number, height }) =>
      h(
        "div",
        { title: agent, style: { height: `${height}px`, "--colour": colourOf(number) } },
        h("span", null, agent),
      ),
    );
    fill(this.labels, h("div.corner"), names);
    this.#draw();
  }

  laneOf(seq) {
    return this.#layout.places.get(seq)?.lane.number ?? 0;
  }

  select(seq) {
    this.#selected = this.#layout.places.get(seq);
    this.#reveal();
  }

  scale(by) {
    [this.#by, this.#zoom] = [by, 1];
    this.#reveal();
  }

  zoom(factor) {
    const [before, zoom] = [this.#unit, this.#zoom];
    this.#zoom *= factor;
    if (this.#unit === before) this.#zoom = zoom;
    this.#reveal(true);
  }

  get #room() {
    return Math.max(this.element.clientWidth - this.labels.offsetWidth, 3 * MARGIN);
  }

  /** Pixels to a second, or to a place in the sequence. */
  get #unit() {
    const span = this.#layout.spans[this.#by];
    const fitting = (this.#room - 2 * MARGIN) / span;
    const natural = this.#by === "time" ? fitting : Math.max(fitting, 44);
    return Math.min(Math.max(natural * this.#zoom, fitting), WIDEST / span);
  }

  #reveal(centre = false) {
    const { element } = this;
    const [room, unit] = [this.#room, this.#unit];
    this.#resize(unit);
    if (this.#selected) {
      const [start, end] = this.#selected[this.#by].map((at) => MARGIN + at * unit - element.scrollLeft);
      if (centre || start < MARGIN || Math.min(end, start + room / 2) > room - MARGIN)
        element.scrollLeft += start - room / 2;
      const y = this.#selected.y - element.scrollTop;
      if (y < BAR || y > element.clientHeight - AXIS - BAR) element.scrollTop += y - element.clientHeight / 2;
    }
    this.#draw();
  }

  #resize(unit) {
    this.track.style.width = `${Math.floor(this.#layout.spans[this.#by] * unit + 2 * MARGIN)}px`;
    this.track.style.height = `${this.#layout.height + AXIS}px`;
  }

  #draw() {
    if (!this.#layout || !this.element.isConnected) return;
    const { lanes, places, height } = this.#layout;
    const [room, unit, left] = [this.#room, this.#unit, this.element.scrollLeft];
    this.#resize(unit);
    const x = (at) => Math.min(Math.max(MARGIN + at * unit - left, -room), 2 * room);
    const ends = (place) => place[this.#by].map(x);
    const inView = [...places.values()].filter(
      (place) => x(place[this.#by][1]) > -BAR && x(place[this.#by][0]) < room,
    );
    const chosen = this.#selected && places.get(this.#selected.call.seq);
    const others = inView.filter((place) => place !== chosen);
    const crowded = inView.length > MOST_LABELLED;
    Object.assign(this.picture.style, {
      width: `${room}px`,
      height: `${height + AXIS}px`,
      left: `${this.labels.offsetWidth}px`,
    });
    fill(
      this.picture,
      this.#ticks(x, unit, left, room),
      svg(
        "g",
        { transform: `translate(0 ${AXIS})` },
        lanes.map(({ top }) => svg("line", { class: "rule", x2: room, y1: top + 0.5, y2: top + 0.5 })),
        chosen && svg("line", { class: "now", x1: ends(chosen)[0], x2: ends(chosen)[0], y2: height }),
        crowded
          ? this.#strips(inView, ends)
          : [
              others.map((place) => this.#arrows(place, ends)),
              others.map((place) => this.#bar(place, ends(place))),
            ],
        chosen && [this.#arrows(chosen, ends, "strong"), this.#bar(chosen, ends(chosen))],
      ),
    );
  }

  /** The bars of each row as one shape, and its flagged bars as others on top. A click takes the nearest. */
  #strips(places, ends) {
    const flagOf = ({ call }) => this.#flags.get(call.seq) ?? (call.outcome === "failed" ? "failed" : "");
    const groups = [...Map.groupBy(places, (place) => flagOf(place) + place.y).values()];
    return groups
      .sort(([a], [b]) => Boolean(flagOf(a)) - Boolean(flagOf(b)))
      .map((group) => {
        let [shape, reached] = ["", -Infinity];
        for (const [start, end] of group.map(ends)) {
          if (end <= reached) continue;
          reached = Math.max(end, start + 2);
          shape += `M${start.toFixed(1)} ${group[0].y - BAR / 2}H${reached.toFixed(1)}v${BAR}H${start.toFixed(1)}z`;
        }
        const onclick = (event) => {
          const at = event.clientX - this.picture.getBoundingClientRect().left;
          const distance = (place) => Math.max(ends(place)[0] - at, at - ends(place)[1]);
          this.choose(
            group.reduce((best, place) => (distance(place) < distance(best) ? place : best)).call.seq,
          );
        };
        const style = { "--colour": colourOf(group[0].lane.number) };
        return svg("path", { class: ["bar", "strip", flagOf(group[0])], d: shape, style, onclick });
      });
  }

  #ticks(x, unit, left, room) {
    const isTime = this.#by === "time";
    const step = isTime ? tickStep(110 / unit) : Math.ceil(tickStep(40 / unit));
    const ticks = [];
    for (
      let place = Math.max(Math.floor((left - MARGIN) / unit / step), 0);
      x(place * step) < room - 12;
      place++
    ) {
      const [at, seq] = [x(place * step), this.#layout.moments[place * step]];
      if (!isTime && !seq) break;
      if (!isTime && seq % 1) continue;
      ticks.push(
        svg("line", { class: "grid", x1: at, x2: at, y1: AXIS, y2: "100%" }),
        svg("text", { class: "tick", x: at, y: 17 }, isTime ? seconds(place * step) : number(seq)),
      );
    }
    return ticks;
  }

  #bar(place, [start, end]) {
    const { call, y, lane } = place;
    const selected = this.#selected?.call.seq;
    const states = [
      call.seq === selected && "selected",
      call.seq > selected && "later",
      call.outcome !== "ok" && call.outcome,
    ];
    const digits = call.heard ? number(call.heard) : "";
    const pill = Math.max(BAR, digits.length * 7 + 10);
    const width = Math.max(end - start, 3);
    const from = Math.max(start, 0) + 7;
    const room = end - from - pill / 2 - 2;
    const title = call.divergence
      ? "Never recorded"
      : `Step ${call.seq}, ${seconds(call.end - call.start)}${call.heard ? `, delivered ${ordinal(call.heard)}` : ""}`;
    return svg(
      "g",
      {
        class: ["bar", ...states, this.#flags.get(call.seq)],
        "data-seq": call.seq,
        style: { "--colour": colourOf(lane.number) },
        onclick: () => this.choose(call.seq),
      },
      svg("title", null, `${title}\n${call.summary}`),
      svg("rect", { class: "span", x: start, y: y - BAR / 2, width, height: BAR, rx: 4 }),
      room > 40 &&
        svg(
          "svg",
          { x: from, y: y - BAR / 2, width: room, height: BAR },
          svg("text", { class: "what", y: 14 }, clipped(call.summary, room / 7)),
        ),
      digits && [
        svg("rect", {
          class: "heard",
          x: start + width - pill / 2,
          y: y - BAR / 2,
          width: pill,
          height: BAR,
          rx: BAR / 2,
        }),
        svg("text", { class: "order", x: start + width, y: y + 4 }, digits),
      ],
    );
  }

  #arrows(place, ends, weight) {
    const [to, end] = ends(place);
    return place.call.inbound.slice(-20).map((seq) => {
      const source = this.#layout.places.get(seq);
      if (!source) return null;
      // A message is on the bus as soon as it is sent, and comes to a call that may have been waiting for it.
      const isBus = place.call.bus.includes(seq);
      const from = isBus ? ends(source)[0] : ends(source)[1] + BAR / 2;
      if (!weight && from < 0) return null;
      if (isBus) return busArrow([from + 4, source.y], [end, place.y], weight);
      const reach = Math.min(Math.max((to - from) / 2, 18), 60);
      const path = `M${from} ${source.y}C${from + reach} ${source.y} ${to - 6 - reach} ${place.y} ${to - 6} ${place.y}`;
      return svg(
        "g",
        { class: ["arrow", weight] },
        svg("path", { d: path }),
        svg("path", { class: "head", d: `M${to - 1} ${place.y}l-7 -4v8z` }),
      );
    });
  }
}

/** From the edge of the sender's bar to the edge of the hearer's. */
function busArrow([x1, y1], [x2, y2], weight) {
  const [leaves, down] = [y2 > y1 ? 1 : -1, y2 >= y1 ? 1 : -1];
  const [start, end] = [y1 + (leaves * BAR) / 2, y2 - (down * BAR) / 2];
  const bend = y1 === y2 ? start - 12 : (start + end) / 2;
  return svg(
    "g",
    { class: ["arrow", "bus", weight] },
    svg("path", { d: `M${x1} ${start}C${x1} ${bend} ${x2} ${bend} ${x2} ${end - 5 * down}` }),
    svg("path", { class: "head", d: `M${x2} ${end}l-4 ${-6 * down}h8z` }),
  );
}

function clipped(text, most) {
  return text.length > most ? `${text.slice(0, most - 1).trimEnd()}…` : text;
}
