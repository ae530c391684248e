import { caseBanner } from "./case.js";
import { diffPage } from "./diff.js";
import { emptyState, fill, h } from "./dom.js";
import { seek } from "./marks.js";
import { currentRoute, forgetAddress, link, onKeys } from "./route.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { fileContents, isFile } from "./source.js";
import { restoreTheme, switchTheme } from "./theme.js";

const KEYS = {
  "← →": "The previous or next step, or difference",
  "Home End": "The first or last",
  p: "The step that caused this one",
  "+ -": "Zoom the timeline",
  "/": "Search",
  "?": "These keys",
};

const PAGES = {
  run: runPage,
  diff: diffPage,
  case: (root) => void fill(root, emptyState("This case has no tape that can be read")),
};

const main = h("main");
let leaving;
/** A page may give this, to take a new address without being made again. */
let takeRoute;

async function navigate() {
  forgetAddress();
  let route = currentRoute();
  if (isFile && !route.parts.length) route = { ...route, parts: (await fileContents()).home.split("/") };
  if (takeRoute?.(route)) return;
  leaving?.abort();
  takeRoute = null;
  seek([]);
  const { signal } = (leaving = new AbortController());
  const root = h("div.page", null, h("p.loading", { role: "status" }, "Reading…"));
  fill(main, root);
  try {
    const taker = await (PAGES[route.parts[0]] ?? runsPage)(root, route, signal);
    if (!signal.aborted) takeRoute = taker;
  } catch (error) {
    fill(
      root,
      emptyState(
        "That cannot be shown",
        h("p", null, error.message),
        h("a.button", { href: link() }, "Back to the start"),
      ),
    );
  }
}

const keyRows = Object.entries(KEYS).map(([keys, meaning]) => [
  h(
    "dt",
    null,
    keys.split(" ").map((key) => h("kbd", null, key)),
  ),
  h("dd", null, meaning),
]);
const help = h(
  "dialog",
  { "aria-label": "Keys" },
  h("h2", null, "Keys"),
  h("dl", null, keyRows),
  h("button", { onclick: () => help.close() }, "Close"),
);
const bar = h(
  "nav",
  null,
  h("a.brand", { href: link() }, "Tapeline"),
  !isFile && h("a", { href: link() }, "Runs"),
  h("span.spacer"),
  h("button", { onclick: () => help.showModal() }, "Keys"),
  h("button", { onclick: switchTheme }, "Light or dark"),
);
const topmost = h("header", null, bar);
restoreTheme();
document.body.append(topmost, main, help);
if (isFile)
  fileContents().then(({ case: failed, isExplained }) => {
    if (failed) topmost.append(caseBanner(failed, { isOpen: !isExplained }));
  });
onKeys(undefined, { "?": () => help.showModal() });
addEventListener("hashchange", navigate);
navigate();
