// A request that a replay made and the run lacks. It is shown as a call of its own, at its place.

import { badge, h } from "./dom.js";
import { folded } from "./folds.js";
import { marked } from "./marks.js";

const MOST_MISSED = 20;

/** The run's calls with those among them. Their numbers have a fraction, so that no step has them. */
export function withMissed({ calls, report }) {
  const missed = (report?.divergences ?? []).filter((one) => one.asked).slice(0, MOST_MISSED);
  const made = missed.map((divergence, place) => {
    const { after, agent, text } = divergence.asked;
    const before = calls.find((call) => call.seq === after);
    const seq = (divergence.place = (before?.deliveredSeq ?? 0) + (place + 1) / 32);
    const time = before?.end ?? calls[0]?.start ?? 0;
    const summary = (divergence.asked.model && text) || `${divergence.method} ${divergence.url}`;
    const nothing = { inbound: [], bus: [], heard: null, status: null };
    return {
      ...nothing,
      seq,
      deliveredSeq: seq + 1 / 64,
      start: time,
      end: time,
      agent,
      summary,
      outcome: "missed",
      divergence,
    };
  });
  return made.length ? [...calls, ...made].sort((a, b) => a.seq - b.seq) : calls;
}

/** As `findInRun`, which knows only the run's own calls. */
export function findInMissed(calls, words) {
  const holds = ({ divergence: { asked, url } }) =>
    words.every((word) => [url, ...Object.values(asked)].join(" ").toLowerCase().includes(word));
  const found = calls.filter((call) => call.divergence && holds(call));
  return Object.fromEntries(found.map((call) => [call.seq, ["", call.summary]]));
}

export function missedCall({ divergence }, agent, linkTo) {
  const { method, url, message, hint, rule, asked } = divergence;
  const turn = (role, text, kind) =>
    text && h("section.turn", { class: kind }, h("h4", null, role), h("div.text", null, marked(text, 4000)));
  return [
    h(
      "header",
      null,
      h("h2", null, "Never recorded", agent),
      h("p.facts", null, asked.after ? ["It came after ", linkTo(asked.after)] : "It came before any step"),
    ),
    h(
      "p.notice.bad",
      null,
      url ? `The last replay refused ${method} ${url}, which this run lacks.` : message,
    ),
    hint && h("p", null, hint),
    asked.model &&
      h("p.facts", null, badge(asked.model), asked.tools.length > 0 && `Tools: ${asked.tools.join(", ")}`),
    turn("system", asked.system),
    turn(asked.model ? "its last turn" : "body", asked.text, "new"),
    rule && folded("rule", "A rule for tapeline.toml that would accept it", () => h("pre.body", null, rule)),
  ];
}
