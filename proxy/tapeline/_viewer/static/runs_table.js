// A row for each run.

import { badge, h } from "./dom.js";
import { count, moment, number, seconds, stateBadge } from "./format.js";
import { marked } from "./marks.js";
import { link } from "./route.js";
import { parseSearch } from "./search.js";

const COLUMNS = [
  "",
  "Run",
  "Started",
  "Agents",
  "Models",
  "Steps",
  "Failed",
  "Tokens",
  "Duration",
  "Last replay",
];
const NO_AGENTS = ["program", "caller"];
const FIGURES = ["Steps", "Failed", "Tokens", "Duration"];

/** A run that `search` found by its steps opens with that search. */
export function runsTable(runs, search, picked, pick) {
  const heads = COLUMNS.map((title) =>
    h("th", { class: FIGURES.includes(title) && "figure", "aria-label": title ? null : "Compare" }, title),
  );
  const hasStates = parseSearch(search).states.length > 0;
  const rows = runs.map((run) => runRow(run, (run.hit || hasStates) && search, picked, pick));
  return h("table", null, h("thead", null, h("tr", null, heads)), h("tbody", null, rows));
}

function runRow(run, search, picked, pick) {
  const opening = (q) => link("run", run.id) + (q ? `?${new URLSearchParams({ q })}` : "");
  const tokens = run.input_tokens + run.output_tokens;
  const none = () => h("span.quiet", null, "–");
  const box = h("input", {
    type: "checkbox",
    id: `pick-${run.id}`,
    value: run.id,
    checked: picked.includes(run.id),
    "aria-label": `Compare ${run.label}`,
    onchange: () => pick(run.id),
  });
  const name = [
    h(
      "a.open",
      { id: `open-${run.id}`, href: opening(search), title: run.command.join(" ") },
      marked(run.label),
    ),
    run.name && h("code.quiet", null, run.id.slice(0, 8)),
    run.tier !== "routine" && badge(run.tier, run.tier === "incident" ? "warn" : null),
    stateBadge(run.state),
    run.hit &&
      h("p.found", null, h("span.label", null, count(run.hit.count, "step")), marked(run.hit.excerpt)),
  ];
  return h(
    "tr",
    null,
    h("td", null, box),
    h("td.name", null, name),
    h("td", null, moment(run.started)),
    someNames(run.agents.toSorted((a, b) => NO_AGENTS.includes(a) - NO_AGENTS.includes(b))),
    someNames(run.models),
    h("td.figure", null, number(run.steps)),
    h(
      "td.figure",
      null,
      run.failures ? h("a.badge.bad", { href: opening("failed") }, number(run.failures)) : none(),
    ),
    h("td.figure", null, tokens ? number(tokens) : none()),
    h("td.figure", null, seconds(run.duration)),
    h(
      "td",
      null,
      run.verdict === "none" ? none() : badge(run.verdict, run.verdict === "clean" ? "good" : "bad"),
    ),
  );
}

function someNames(names) {
  const more = names.length > 3 && h("span.quiet", null, ` +${number(names.length - 3)}`);
  return h("td.names", { title: names.join("\n") }, names.slice(0, 3).join(", "), more);
}
