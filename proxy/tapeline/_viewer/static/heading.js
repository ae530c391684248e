// What stands above a run, alone or beside another: its facts, and the buttons that scale its timeline.

import { badge, h, switcher } from "./dom.js";
import { count, moment, number, seconds, stateBadge } from "./format.js";
import { learnMasks } from "./marks.js";
import { withMissed } from "./missed.js";
import { link } from "./route.js";
import { get, isFile } from "./source.js";

export async function loadRun(reference, signal) {
  const view = await get(`runs/${reference}`, signal);
  learnMasks(view.masks);
  const calls = withMissed(view);
  return { ...view, calls, steps: view.calls.length, bySeq: new Map(calls.map((call) => [call.seq, call])) };
}

/** `showFailures` makes the count of failed calls a button. */
export function factsOf({ run, summary, calls, steps }, showFailures) {
  const failures = calls.filter((call) => call.outcome === "failed" && !call.background).length;
  const tokens = summary.input_tokens + summary.output_tokens;
  const facts = [
    moment(run.started),
    count(steps, "step"),
    run.duration > 0 && seconds(run.duration),
    tokens && `${number(tokens)} tokens`,
  ];
  return h(
    "p.facts",
    null,
    h("span", null, facts.filter(Boolean).join(" · ")),
    stateBadge(run.state),
    failures > 0 &&
      h(
        showFailures ? "button.badge.bad" : "span.badge.bad",
        showFailures && { onclick: showFailures, title: "List them" },
        `${number(failures)} failed`,
      ),
    run.tier !== "routine" && badge(run.tier),
    Boolean(run.exit_code) && badge(`exit code ${run.exit_code}`, "bad"),
    !run.ordered &&
      badge("no order", "warn", `It was imported from ${run.source}, which holds no order of delivery`),
    run.parent &&
      !isFile &&
      h("a", { href: link("diff", run.parent, run.id) }, `Compare with its original (${run.change})`),
    run.continues && !isFile && h("a", { href: link("run", run.continues) }, "The part before"),
  );
}

export function scaleTools(by, timelines, changed) {
  const each = (action) => () => timelines.forEach(action);
  const choose = (choice) => (each((timeline) => timeline.scale(choice))(), changed(choice));
  return [
    switcher("Scale", { sequence: "By sequence", time: "By time" }, by, choose),
    h(
      "div.switcher",
      null,
      h(
        "button",
        { "aria-label": "Zoom out", title: "Zoom out (-)", onclick: each((timeline) => timeline.zoom(0.5)) },
        "−",
      ),
      h(
        "button",
        { "aria-label": "Zoom in", title: "Zoom in (+)", onclick: each((timeline) => timeline.zoom(2)) },
        "+",
      ),
    ),
  ];
}
