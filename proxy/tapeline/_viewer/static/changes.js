// What a run did to its workspace: its commits, and a diff of each file.

import { workspaceDrifts } from "./divergence.js";
import { badge, emptyState, h } from "./dom.js";
import { count } from "./format.js";
import { marked } from "./marks.js";
import { patchOf } from "./patch.js";

const HOW_TONES = { added: "good", removed: "bad" };
const MOST_UNFOLDED = 20;

export function changesOf({ workspace, report }) {
  const { files, fileCount, commits } = workspace;
  const subjects = commits.map((subject) => h("li", null, marked(subject)));
  return h(
    "div.changes",
    { tabindex: 0, role: "region", "aria-label": "Changes to the workspace" },
    workspaceDrifts(report),
    !fileCount && !commits.length && emptyState("This run left its workspace as it was"),
    commits.length > 0 && [h("h2", null, count(commits.length, "commit")), h("ol.commits", null, subjects)],
    fileCount > 0 && h("h2", null, count(fileCount, "file")),
    files.map((file, place) => changedFile(file, place < MOST_UNFOLDED)),
    fileCount > files.length &&
      h("p.hint", null, `And ${count(fileCount - files.length, "more file")}: see tapeline show --json.`),
  );
}

/** Its diff is drawn when it is first unfolded. */
function changedFile({ path, how, diff }, open) {
  const draw = () => element.children.length === 1 && diff && element.append(patchOf(diff));
  const element = h(
    "details.file",
    { open, ontoggle: draw },
    h("summary", null, h("code", null, path), badge(how, HOW_TONES[how])),
  );
  if (open) draw();
  return element;
}

/** One run's side of a file that two runs changed differently. */
export function sideOfFile(path, diff) {
  return [h("h3", null, h("code", null, path)), diff ? patchOf(diff) : h("p.hint", null, "Left alone.")];
}
