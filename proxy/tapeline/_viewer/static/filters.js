// Which of a run's calls are listed: by a search, by conversation, and whether background steps are.

import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { seek } from "./marks.js";
import { findInMissed } from "./missed.js";
import { findInRun, isInStates, parseSearch, SEARCH_HELP } from "./search.js";

export class StepFilters {
  #asking;
  /** By seq, where the search's words were found. Null while it has no words. */
  hits = null;

  /** `query` is the page's address, and `changed` is called when the reader has changed a filter. */
  constructor(query, changed) {
    this.search = h("input", {
      type: "search",
      placeholder: "Search steps",
      "aria-label": "Search steps",
      title: SEARCH_HELP,
      value: query.get("q"),
      oninput: changed,
    });
    this.menu = h("select", { "aria-label": "Conversation", onchange: changed });
    this.conversation = query.get("conversation") ?? "";
    this.box = h("input", { type: "checkbox", checked: query.has("background"), onchange: changed });
    this.boxTitle = h("span");
    this.toggle = h(
      "label.toggle",
      { title: "Telemetry, health checks and log-ins" },
      this.box,
      this.boxTitle,
    );
    this.found = h("span.quiet", { role: "status" });
    this.element = h("div.filters", null, this.search, this.menu, this.found, h("span.spacer"), this.toggle);
  }

  get address() {
    return { q: this.search.value, conversation: this.menu.value, background: this.box.checked && "1" };
  }

  /** Call it whenever the run has been read. */
  offer({ calls, conversations }) {
    const chosen = this.menu.options.length ? this.menu.value : this.conversation;
    const options = conversations.map(({ seq, text }) =>
      h("option", { value: seq }, `${seq}: ${text.slice(0, 60)}`),
    );
    fill(this.menu, h("option", { value: "" }, "All callers"), options);
    this.menu.value = conversations.some(({ seq }) => String(seq) === chosen) ? chosen : "";
    this.menu.hidden = options.length < 2;
    const background = calls.filter((call) => call.background).length;
    this.hasOnlyBackground = background === calls.length;
    fill(this.boxTitle, `${number(background)} background`);
    this.toggle.hidden = !background || this.hasOnlyBackground;
  }

  /** Asks for the search's words. False if a later search has taken its place. */
  async look({ run, calls }) {
    this.#asking?.abort();
    const { signal } = (this.#asking = new AbortController());
    const { words } = parseSearch(this.search.value);
    try {
      const hits = words.length ? await findInRun(run.id, words, signal) : null;
      if (signal.aborted) return false;
      this.hits = hits && { ...hits, ...findInMissed(calls, words) };
    } catch (error) {
      if (!signal.aborted) fill(this.found, error.message);
      return false;
    }
    seek(words);
    return true;
  }

  /** The calls for the timeline, and those of them for the list. */
  apply({ calls }, selected) {
    const { states } = parseSearch(this.search.value);
    const isWanted = (call) =>
      this.box.checked || this.hasOnlyBackground || call.seq === selected || this.hits?.[call.seq];
    const drawn = calls.filter(
      (call) =>
        (!call.background || isWanted(call)) &&
        (!this.menu.value || call.divergence || String(call.conversation) === this.menu.value),
    );
    const listed = drawn.filter((call) => isInStates(call, states) && (!this.hits || this.hits[call.seq]));
    fill(this.found, (this.hits || states.length > 0) && `${number(listed.length)} found`);
    return { drawn, listed };
  }
}
