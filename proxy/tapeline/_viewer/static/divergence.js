// What a failed replay found, shown on the run and at its step.

import { h } from "./dom.js";
import { count, number } from "./format.js";
import { contrasted } from "./marks.js";
import { patchOf } from "./patch.js";
import { link } from "./route.js";

const MOST_AT_A_STEP = 3;
const MOST_FILES = 100;

/** Whether a divergence is about a file of the workspace, and not about a call. */
export const isOfWorkspace = (one) => one?.kind === "drift" && one.method === "FILE";

/** The call at which a divergence is shown, if any. */
export const placeOf = (one) => one?.place ?? one?.step;

export function replayFlags(report) {
  const flags = new Map(report?.unplayed.map((seq) => [seq, "unplayed"]));
  for (const one of report?.divergences ?? []) flags.set(placeOf(one), "diverged");
  return flags;
}

export function replayBanner(runId, report) {
  if (!report) return null;
  const to = (place, text) => h("a", { href: link("run", runId, place) }, text);
  const toPlace = (step) => (step ? to(step, `step ${step}`) : to("changes", "the workspace"));
  const [first] = report.divergences;
  const elsewhere = report.divergences.filter((one) => !placeOf(one)).slice(0, 3);
  const warned = [...new Set(report.drifts.map((one) => one.step))].slice(0, 10);
  return h(
    "div.banner",
    { role: "note" },
    first && [
      h("strong", null, "The last replay diverged"),
      first.step && [" at ", toPlace(first.step)],
      first.place && [" at ", to(first.place, "a request that was never recorded")],
      `, and played ${number(report.played)} of ${count(report.steps, "step")}.`,
    ],
    elsewhere.map((one) =>
      h("p", null, isOfWorkspace(one) ? to("changes", one.message) : one.message, " ", one.hint),
    ),
    warned.length > 0 &&
      h(
        "p",
        null,
        "The replay let drift pass in ",
        warned.map((step, at) => [at > 0 && ", ", toPlace(step)]),
        ".",
      ),
  );
}

export function divergencesAt(seq, report) {
  const here = sectionsOf(report, (one) => one.step === seq, MOST_AT_A_STEP);
  if (here.length) return here;
  return report?.unplayed.includes(seq) && h("p.hint", null, "The last replay never asked for this step.");
}

export function workspaceDrifts(report) {
  return sectionsOf(report, isOfWorkspace, MOST_FILES);
}

/** The divergences that are wanted, and then the drift that was only warned of. */
function sectionsOf(report, isWanted, most) {
  const chosen = (list = []) => list.filter(isWanted).slice(0, most);
  const where = (one) => (isOfWorkspace(one) ? "in the workspace" : "here");
  return [
    ...chosen(report?.divergences).map((one) =>
      sectionOf(one, `The replay diverged ${where(one)}: ${one.kind.replace("_", " ")}`),
    ),
    ...chosen(report?.drifts).map((one) =>
      sectionOf(one, `The replay let drift pass ${where(one)}`, "warning"),
    ),
  ];
}

function sectionOf(one, title, tone) {
  const { message, changes, diff, hint, rule } = one;
  return h(
    "section.divergence",
    { class: tone },
    h("h3", null, title),
    changes.length ? changes.map(changeOf) : h("p", null, message),
    diff && (isOfWorkspace(one) ? thenAndNow(diff) : patchOf(diff)),
    hint && h("p", null, hint),
    rule &&
      h(
        "details",
        null,
        h("summary", null, "A rule for tapeline.toml that would accept it"),
        h("pre", null, rule),
      ),
  );
}

/** A file's drift is two diffs, each indented under its title. A side that left the file alone is missing. */
function thenAndNow(text) {
  const parts = text.split(/(?:^|\n)(when recorded|now):\n/);
  const side = (key, title) => {
    const diff = parts.includes(key) && parts[parts.indexOf(key) + 1].replace(/^ {2}/gm, "");
    return h("div", null, h("h4", null, title), diff ? patchOf(diff) : h("p.hint", null, "Left alone."));
  };
  return h("div.both", null, side("when recorded", "Recorded"), side("now", "Live"));
}

function changeOf({ path, recorded, live }) {
  const [before, after] = contrasted(recorded ?? "(absent)", live ?? "(absent)");
  const row = (title, content) => [h("dt", null, title), h("dd", null, content)];
  return h("dl.headers", null, row("At", path), row("Recorded", before), row("Live", after));
}
