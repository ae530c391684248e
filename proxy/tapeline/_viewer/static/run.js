// One run: its timeline above, and below that its steps beside the chosen one.
// A workspace run can show what it changed instead.

import { changesOf } from "./changes.js";
import { isOfWorkspace, placeOf, replayBanner, replayFlags } from "./divergence.js";
import { emptyState, fill, h, switcher } from "./dom.js";
import { StepFilters } from "./filters.js";
import { count } from "./format.js";
import { factsOf, loadRun, scaleTools } from "./heading.js";
import { CallList } from "./list.js";
import { link, onKeys, setAddress } from "./route.js";
import { get, isFile, poll } from "./source.js";
import { StepPanel } from "./step.js";
import { Timeline } from "./timeline.js";

export async function runPage(root, { parts, query }, signal) {
  let view = await loadRun(parts[1], signal);
  let by = query.get("by") === "time" ? "time" : "sequence";
  let selected = Number(parts[2]) || placeOf(view.report?.divergences[0]);
  const opensOnChanges = parts[2]
    ? parts[2] === "changes"
    : !view.calls.length || isOfWorkspace(view.report?.divergences[0]);
  let showsChanges = Boolean(view.workspace) && opensOnChanges;
  const { id, label } = view.run;
  const timeline = new Timeline(choose);
  const laneOf = (seq) => timeline.laneOf(seq);
  const list = new CallList(choose, laneOf, move);
  const panel = new StepPanel(laneOf, { tab: query.get("tab"), turned: address });
  const filters = new StepFilters(query, refilter);
  const title = h("div.title");
  const banner = h("div");
  const stepper = h(
    "div.switcher",
    null,
    h("button", { "aria-label": "Previous step", title: "Previous step (←)", onclick: () => move(-1) }, "←"),
    h("button", { "aria-label": "Next step", title: "Next step (→)", onclick: () => move(1) }, "→"),
  );
  const tools = h(
    "div.tools",
    null,
    stepper,
    scaleTools(by, [timeline], (choice) => ((by = choice), address())),
  );
  const tabs = h("div");
  const content = h("div.run");
  let changes;

  function address() {
    const options = { by: by === "time" && by, tab: panel.tab, ...filters.address };
    setAddress(link("run", id, showsChanges ? "changes" : selected), options);
  }

  function turnTo(tab) {
    showsChanges = Boolean(view.workspace) && tab === "changes";
    draw();
    address();
  }

  function choose(seq) {
    selected = seq;
    if (showsChanges) turnTo("steps");
    if (view.bySeq.get(seq)?.background) drawCalls();
    for (const part of [timeline, list]) part.select(seq);
    panel.show(view, seq, filters.hits?.[seq]?.[0]);
    address();
  }

  function move(distance) {
    if (showsChanges) return;
    const { calls } = list;
    const next =
      distance > 0
        ? calls.findIndex((call) => call.seq > selected) - 1
        : calls.findLastIndex((call) => call.seq < selected) + 1;
    const isAtEnd = distance > 0 ? next < -1 : next < 1;
    if (!isAtEnd) choose(calls[Math.min(Math.max(next + distance, 0), calls.length - 1)].seq);
  }

  async function refilter() {
    address();
    if (!(await filters.look(view)) || signal.aborted) return;
    drawCalls();
    const isListed = list.calls.some((call) => call.seq === selected);
    choose(isListed || !list.calls.length ? selected : list.calls[0].seq);
  }

  function showFailures() {
    if (showsChanges) turnTo("steps");
    filters.search.value = filters.search.value === "failed" ? "" : "failed";
    refilter();
  }

  function drawCalls() {
    const { drawn, listed } = filters.apply(view, selected);
    timeline.show(drawn, replayFlags(view.report));
    list.show(listed, replayFlags(view.report), filters.hits ?? {});
  }

  function drawTabs() {
    const hadFocus = tabs.contains(document.activeElement);
    const titles = { steps: "Steps", changes: `Changes (${count(view.workspace.fileCount, "file")})` };
    fill(tabs, switcher("View of the run", titles, showsChanges ? "changes" : "steps", turnTo));
    if (hadFocus) tabs.querySelector("[aria-pressed=true]").focus();
  }

  function draw() {
    fill(title, h("h1", null, label), factsOf(view, showFailures));
    fill(banner, replayBanner(id, view.report));
    if (view.workspace) drawTabs();
    tools.hidden = showsChanges || !view.calls.length;
    content.hidden = showsChanges;
    if (showsChanges) return root.append((changes ??= changesOf(view)));
    changes?.remove();
    if (!view.calls.length) {
      const why =
        view.run.state === "recording"
          ? "Its calls will appear here as they are made."
          : "Its program made no call through the proxy.";
      return fill(content, emptyState("This run has no steps", h("p", null, why)));
    }
    const isFirst = !timeline.element.isConnected;
    if (isFirst)
      fill(content, timeline.element, h("div.listing", null, filters.element, list.element), panel.element);
    drawCalls();
    if (!isFirst) return;
    timeline.scale(by);
    const opening =
      list.calls.find((call) => ["inbound", "model_call"].includes(call.kind) && !call.empty) ??
      list.calls[0];
    choose(selected || (opening ?? view.calls[0]).seq);
  }

  filters.offer(view);
  await filters.look(view);
  if (signal.aborted) return;
  document.title = `${label} · Tapeline`;
  fill(root, h("div.heading", null, title, h("div.tools", null, tools, tabs)), banner, content);
  draw();
  onKeys(signal, {
    ArrowRight: () => move(1),
    ArrowLeft: () => move(-1),
    Home: () => move(-Infinity),
    End: () => move(Infinity),
    p: () => view.bySeq.get(selected)?.parent && choose(view.bySeq.get(selected).parent),
    "+": () => timeline.zoom(2),
    "=": () => timeline.zoom(2),
    "-": () => timeline.zoom(0.5),
    "/": () => filters.search.focus(),
  });

  async function follow() {
    const { state, steps, duration } = view.run;
    if (
      state !== "recording" ||
      String(await get(`runs/${id}/progress`, signal)) === String([state, steps, duration])
    )
      return;
    const wasOpen = view.bySeq.get(selected)?.ending === "open";
    view = await loadRun(id, signal);
    filters.offer(view);
    await filters.look(view);
    draw();
    if (wasOpen) panel.show(view, selected);
  }

  if (!isFile)
    poll(signal, () => follow().catch((error) => void fill(banner, h("div.banner", null, error.message))));
  // A link to one of this run's steps keeps the filters. An address that has its own is opened anew.
  return ({ parts: [page, run, place], query: asked }) =>
    page === "run" &&
    run === id &&
    place &&
    (!asked.size || (asked.get("q") ?? "") === filters.search.value) &&
    (place === "changes" ? turnTo("changes") : choose(Number(place)), true);
}
