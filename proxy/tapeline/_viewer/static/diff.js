// Two runs side by side, with what differs between them.

import { sideOfFile } from "./changes.js";
import { DifferenceList } from "./differences.js";
import { replayBanner } from "./divergence.js";
import { badge, emptyState, fill, h } from "./dom.js";
import { count } from "./format.js";
import { factsOf, loadRun, scaleTools } from "./heading.js";
import { link, onKeys, setAddress } from "./route.js";
import { get } from "./source.js";
import { StepPanel } from "./step.js";
import { Timeline } from "./timeline.js";

const FLAGS = { decision: "moved", order: "swapped" };

export async function diffPage(root, { parts }, signal) {
  const views = await Promise.all([parts[1], parts[2]].map((reference) => loadRun(reference, signal)));
  const ids = views.map((view) => view.run.id);
  const differences = await get(`diff/${ids.join("/")}`, signal);
  const pairs = await get(`diff/${ids.join("/")}/pairs`, signal);
  const named = (side) => new Set(differences.map((one) => [one.a_seq, one.b_seq][side]));
  const drawn = views.map(({ calls }, side) => {
    const differing = named(side);
    return calls.filter((call) => !call.background || differing.has(call.seq));
  });
  const agents = [...new Set(drawn.flat().map((call) => call.agent))];
  const sides = views.map((view, side) => {
    const timeline = new Timeline((seq) => pickBar(side, seq));
    const panel = new StepPanel((seq) => timeline.laneOf(seq));
    const name = h(
      "h2",
      null,
      badge("AB"[side], "accent"),
      h("a", { href: link("run", view.run.id) }, view.run.label),
      views[0].run.label === views[1].run.label && h("code.quiet", null, view.run.id.slice(0, 8)),
    );
    const title = h("div.title", null, name, factsOf(view));
    const top = h("section.side", null, title, timeline.element, replayBanner(view.run.id, view.report));
    return { view, timeline, panel, top };
  });
  const list = new DifferenceList(differences, choose);
  let shown = [];

  function show(seqs) {
    shown = seqs;
    sides.forEach(({ view, timeline, panel }, side) => {
      timeline.select(seqs[side]);
      if (seqs[side]) panel.show(view, seqs[side]);
      else panel.showInstead(emptyState(`${"AB"[side]} has no such call`));
    });
  }

  function choose(wanted) {
    const place = Math.min(Math.max(wanted, 0), differences.length - 1);
    const { kind, agent, a, b, a_seq, b_seq } = differences[place];
    list.select(place);
    show([a_seq, b_seq]);
    if (kind === "workspace")
      sides.forEach(({ panel }, side) => panel.showInstead(sideOfFile(agent, [a, b][side])));
    setAddress(link("diff", ...ids, place + 1));
  }

  /** Shows a call beside its partner, and marks its difference if it has one. */
  function pickBar(side, seq) {
    const place = differences.findIndex((one) => [one.a_seq, one.b_seq][side] === seq);
    if (place >= 0) return choose(place);
    if (differences.length) list.select(null);
    show(pairs.find((pair) => pair[side] === seq) ?? (side ? [null, seq] : [seq, null]));
  }

  /** Through the differences, or through the calls if there is none. */
  function move(distance) {
    if (differences.length) return choose(list.current + distance);
    const place = drawn[0].findIndex((call) => call.seq === shown[0]) + distance;
    if (drawn[0].length) pickBar(0, drawn[0][Math.min(Math.max(place, 0), drawn[0].length - 1)].seq);
  }

  function toCause() {
    const side = shown[0] ? 0 : 1;
    const parent = views[side].bySeq.get(shown[side])?.parent;
    if (parent) pickBar(side, parent);
  }

  const moved = differences.filter((one) => one.kind === "decision").length;
  const verdict = differences.length
    ? `${count(moved, "decision")} moved, of ${count(differences.length, "difference")}`
    : "No differences";
  const timelines = sides.map((side) => side.timeline);
  const zoom = (factor) => () => timelines.forEach((timeline) => timeline.zoom(factor));
  const agreement = h("p", null, "They made the same calls and decisions, and heard in the same order.");
  document.title = `${views[0].run.label} and ${views[1].run.label} · Tapeline`;
  fill(
    root,
    h(
      "div.heading",
      null,
      h("h1", null, verdict),
      h(
        "div.tools",
        null,
        h("a.button", { href: link("diff", ids[1], ids[0]) }, "Swap sides"),
        scaleTools("sequence", timelines, () => {}),
      ),
    ),
    h(
      "div.diff",
      null,
      sides.map((side) => side.top),
      differences.length ? list.element : emptyState("These runs agree", agreement),
      sides.map((side) => side.panel.element),
    ),
  );
  sides.forEach(({ timeline }, side) => timeline.show(drawn[side], flagsOf(differences, side), agents));
  move(differences.length ? (Number(parts[3]) || 1) - 1 : 0);
  onKeys(signal, {
    ArrowRight: () => move(1),
    ArrowLeft: () => move(-1),
    Home: () => move(-Infinity),
    End: () => move(Infinity),
    p: toCause,
    "+": zoom(2),
    "=": zoom(2),
    "-": zoom(0.5),
  });
  const steps = { ArrowDown: 1, ArrowUp: -1 };
  const press = (event) => event.key in steps && (event.preventDefault(), move(steps[event.key]));
  list.rows.addEventListener("keydown", press);
}

/** Where a step has several, a moved decision shows before a swap, and that before the rest. */
function flagsOf(differences, side) {
  const flags = new Map();
  for (const flag of [undefined, "swapped", "moved"]) {
    for (const one of differences.filter(({ kind }) => FLAGS[kind] === flag)) {
      for (const seq of [[one.a_seq, one.b_seq][side], one.swapped_with?.[side]])
        flags.set(seq, flag ?? "changed");
    }
  }
  return flags;
}
