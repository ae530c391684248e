// What a failed replay found, shown on the run and at its step.

import { h } from "./dom.js";
import { contrasted, count, number } from "./format.js";
import { link } from "./route.js";

export function replayFlags(report) {
  const flags = new Map(report?.unplayed.map((seq) => [seq, "unplayed"]));
  for (const { step } of report?.divergences ?? []) flags.set(step, "diverged");
  return flags;
}

export function replayBanner(runId, report) {
  if (!report) return null;
  const [first] = report.divergences;
  const elsewhere = report.divergences.filter((one) => !one.step);
  return h(
    "div.banner",
    { role: "note" },
    h("strong", null, "The last replay diverged"),
    first.step ? [" at ", h("a", { href: link("run", runId, first.step) }, `step ${first.step}`)] : null,
    `, and played ${number(report.played)} of ${count(report.steps, "step")}.`,
    elsewhere.slice(0, 3).map((one) => h("p", null, one.message, " ", one.hint)),
  );
}

export function divergencesAt(seq, report) {
  const here = report?.divergences.filter((one) => one.step === seq) ?? [];
  if (!here.length)
    return report?.unplayed.includes(seq) && h("p.hint", null, "The last replay never asked for this step.");
  return here
    .slice(0, 3)
    .map(({ kind, message, changes, hint, rule }) =>
      h(
        "section.divergence",
        null,
        h("h3", null, `The replay diverged here: ${kind.replace("_", " ")}`),
        changes.length ? changes.map(changeOf) : h("p", null, message),
        hint && h("p", null, hint),
        rule &&
          h(
            "details",
            null,
            h("summary", null, "A rule for tapeline.toml that would accept it"),
            h("pre", null, rule),
          ),
      ),
    );
}

function changeOf({ path, recorded, live }) {
  const [before, after] = contrasted(recorded ?? "(absent)", live ?? "(absent)");
  const row = (title, content) => [h("dt", null, title), h("dd", null, content)];
  return h("dl.headers", null, row("At", path), row("Recorded", before), row("Live", after));
}
