// The store's runs, which are asked for again every second.

import { emptyState, fill, h } from "./dom.js";
import { count, number } from "./format.js";
import { seek } from "./marks.js";
import { keepScroll, link, onKeys, setAddress } from "./route.js";
import { runsTable } from "./runs_table.js";
import { parseSearch, SEARCH_HELP, searchQuery } from "./search.js";
import { get, poll } from "./source.js";

const PAGE = 100;
const FILTERS = { agent: "Any agent", model: "Any model", tier: "Any tier", verdict: "Any verdict" };
const VERDICTS = { clean: "Replayed cleanly", diverged: "Diverged", none: "Never replayed" };

export async function runsPage(root, { query }, signal) {
  const search = h("input", {
    type: "search",
    placeholder: "Search runs and their text",
    "aria-label": "Search runs",
    title: SEARCH_HELP,
    value: query.get("q"),
    oninput: refresh,
  });
  const menus = Object.keys(FILTERS).map((name) =>
    h("select", { name, "aria-label": FILTERS[name].slice(4), onchange: refresh }),
  );
  const compare = h(
    "button.primary",
    { onclick: () => (location.hash = link("diff", ...picked)) },
    "Compare",
  );
  const facts = h("p.facts", { role: "status" });
  const content = h("div.runs");
  const filters = () => ({
    q: search.value,
    ...Object.fromEntries(menus.map((menu) => [menu.name, menu.value])),
  });
  let picked = [];
  let limit = Math.max(Number(query.get("rows")) || 0, PAGE);
  let asked = 0;
  let drawn;

  function offer(menu, values, value = menu.value) {
    const options = { "": FILTERS[menu.name], ...(value && { [value]: value }), ...values };
    if (menu.dataset.options === (menu.dataset.options = JSON.stringify(options))) return;
    fill(
      menu,
      Object.entries(options)
        .sort(([a], [b]) => Boolean(a) - Boolean(b))
        .map(([one, text]) => h("option", { value: one }, text)),
    ).value = value;
  }

  function pick(id) {
    picked = picked.includes(id) ? picked.filter((one) => one !== id) : [...picked, id].slice(-2);
    for (const box of content.querySelectorAll("input")) box.checked = picked.includes(box.value);
    compare.disabled = picked.length !== 2;
    compare.title = compare.disabled ? "Tick two runs to see them side by side" : "";
  }

  async function refresh() {
    const mine = ++asked;
    const { q, ...chosen } = filters();
    setAddress("#/", { q, ...chosen, rows: limit > PAGE && limit });
    const listing = await get(`runs?${searchQuery(parseSearch(q), { ...chosen, limit })}`, signal).catch(
      (error) => ({ error: error.message }),
    );
    if (mine === asked && !signal.aborted && drawn !== (drawn = JSON.stringify([q, listing]))) draw(listing);
    return listing.unread ? 20 : undefined;
  }

  function draw({ error, store, total, found, unread, runs, choices }) {
    if (error) return fill(content, emptyState("The runs cannot be listed", h("p", null, error)));
    for (const menu of menus)
      offer(
        menu,
        choices[menu.name] ? Object.fromEntries(choices[menu.name].map((one) => [one, one])) : VERDICTS,
      );
    fill(
      facts,
      `${found < total ? `${number(found)} of ` : ""}${count(total, "run")} in ${store}${unread ? `, ${number(unread)} still to read` : ""}`,
    );
    const focused = content.contains(document.activeElement) && document.activeElement.id;
    const more =
      found > runs.length &&
      h("button", { id: "more", onclick: () => ((limit += PAGE), refresh()) }, "Show more");
    seek(parseSearch(search.value).words);
    fill(
      content,
      runs.length ? [runsTable(runs, search.value, picked, pick), more] : total ? noMatch() : noRuns(),
    );
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }

  function noMatch() {
    const clear = () => ([search, ...menus].forEach((field) => (field.value = "")), refresh());
    return emptyState("No run matches", h("button", { onclick: clear }, "Clear the filters"));
  }

  function walk(distance) {
    const links = [...content.querySelectorAll("tbody a.open")];
    links[
      Math.max(links.findIndex((one) => one.closest("tr").contains(document.activeElement)) + distance, 0)
    ]?.focus();
  }

  for (const menu of menus) offer(menu, {}, query.get(menu.name) ?? "");
  pick();
  picked = [];
  document.title = "Runs · Tapeline";
  await refresh();
  if (signal.aborted) return;
  fill(
    root,
    h(
      "div.heading",
      null,
      h("div.title", null, h("h1", null, "Runs"), facts),
      h("div.tools", null, search, menus, compare),
    ),
    content,
  );
  keepScroll(content, signal);
  onKeys(signal, { "/": () => search.focus(), ArrowDown: () => walk(1), ArrowUp: () => walk(-1) });
  poll(signal, refresh);
}

function noRuns() {
  return emptyState(
    "No runs yet",
    h("p", null, "Record your agent, or run the demo. Runs appear here as they are recorded."),
    h("pre", null, "tapeline record --name booking -- python agent.py\ntapeline demo"),
  );
}
