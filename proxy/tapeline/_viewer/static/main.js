import { diffPage } from "./diff.js";
import { emptyState, fill, h } from "./dom.js";
import { currentRoute, forgetAddress, link, onKeys } from "./route.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { fileContents, isFile } from "./source.js";

const KEYS = {
  "← →": "The previous or next step, or difference",
  "Home End": "The first or last step",
  p: "The step that caused this one",
  "+ -": "Zoom the timeline",
  "/": "Search or filter",
  "?": "These keys",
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
  const { signal } = (leaving = new AbortController());
  const root = h("div.page", null, h("p.loading", { role: "status" }, "Reading…"));
  fill(main, root);
  try {
    const taker = await ({ run: runPage, diff: diffPage }[route.parts[0]] ?? runsPage)(root, route, signal);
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

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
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
document.body.append(bar, main, help);
onKeys(undefined, { "?": () => help.showModal() });
addEventListener("hashchange", navigate);
navigate();
