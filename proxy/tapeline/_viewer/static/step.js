// The panel for one call. Its bodies are fetched when it is chosen.

import { conversationOf } from "./conversation.js";
import { divergencesAt } from "./divergence.js";
import { badge, emptyState, fill, h, switcher } from "./dom.js";
import { colourOf, number, ordinal, seconds, tokensOf } from "./format.js";
import { holdsHit, marked } from "./marks.js";
import { missedCall } from "./missed.js";
import { hasTime, outcomeNotice } from "./outcome.js";
import { chunksOf, headersOf, messageOf } from "./raw.js";
import { link } from "./route.js";
import { get } from "./source.js";

const EVIDENCE = {
  header: ["declared", "The program said so, in a header or a marked message"],
  id: ["by id", "The request names an id that this answer gave"],
  bus: ["over the bus", "This step sent the message that was heard"],
  quote: ["quoted", "The request quotes this answer"],
  timing: ["timing only", "It only came after this answer"],
};

const READABLE = { model_call: "Conversation", statement: "Statement", inbound: "Turn" };

export class StepPanel {
  #loading;

  /** `turned` is called when the reader chooses another tab. */
  constructor(laneOf, { tab, turned = () => {} } = {}) {
    Object.assign(this, { laneOf, tab, turned });
    this.element = h("article.step", { tabindex: 0, "aria-label": "The chosen step" });
  }

  /** `field` is where a search found something in it. */
  async show(view, seq, field) {
    this.#loading?.abort();
    const { signal } = (this.#loading = new AbortController());
    const call = view.bySeq.get(seq);
    if (!call)
      return this.showInstead(emptyState(seq ? `This run has no step ${seq}` : "This run has no such call"));
    const linkTo = (step) => h("a", { href: link("run", view.run.id, step) }, `step ${step}`);
    if (call.divergence) return this.showInstead(missedCall(call, this.#agent(call), linkTo));
    this.element.ariaBusy = true;
    const content = await get(`runs/${view.run.id}/steps/${seq}`, signal).then(
      (step) => this.#content(view, call, step, field),
      (error) => emptyState(`Step ${seq} cannot be shown`, h("p", null, error.message)),
    );
    if (signal.aborted) return;
    const hadFocus = this.element.contains(document.activeElement);
    const scroll = this.element.dataset.seq === String(seq) ? this.element.scrollTop : 0;
    fill(this.element, content).ariaBusy = false;
    this.element.scrollTop = scroll;
    if (field) this.element.querySelector(".tab mark.hit")?.scrollIntoView({ block: "nearest" });
    this.element.dataset.seq = seq;
    if (hadFocus) this.element.focus();
  }

  /** Shows something that is no step, in place of the one that is shown or on its way. */
  showInstead(content) {
    this.#loading?.abort();
    fill(this.element, content).ariaBusy = false;
    delete this.element.dataset.seq;
    this.element.scrollTop = 0;
  }

  #content(view, call, step, field) {
    const { id } = view.run;
    const wire = () => [
      messageOf(id, step.request, call.kind === "inbound" ? "The caller's request" : "Request"),
      step.response &&
        messageOf(id, step.response, call.kind === "inbound" ? "The service's reply" : "Response"),
      headersOf(step.trailers),
    ];
    const tabs = {
      ...(step.conversation && {
        conversation: [READABLE[call.kind] ?? "Call", () => conversationOf(step, call)],
      }),
      raw: ["Raw", wire],
      chunks: [
        `${call.kind === "connection" ? "Messages" : "Chunks"} (${number(step.chunkCount)})`,
        () => chunksOf(step),
      ],
      envelope: ["Envelope", () => h("pre.body", null, marked(step.envelope))],
    };
    const usual = step.conversation ? "conversation" : call.kind === "connection" ? "chunks" : "raw";
    const isOnlyRaw =
      ["header", "address", "request", "response"].includes(field) &&
      !["statement", "inbound", "connection"].includes(call.kind);
    const first = Object.hasOwn(tabs, this.tab ?? "") ? this.tab : isOnlyRaw ? "raw" : usual;
    const turn = (name) => {
      this.tab = name === usual ? null : name;
      fill(body, tabs[name][1]());
      this.turned();
    };
    const body = h("div.tab", null, tabs[first][1]());
    const titles = Object.fromEntries(Object.entries(tabs).map(([name, [title]]) => [name, title]));
    return [
      this.#heading(call, step),
      divergencesAt(call.seq, view.report),
      outcomeNotice(call, step),
      this.#inbound(view, step),
      step.decision &&
        h("section.decision", null, h("h3", null, "Decided"), h("p", null, marked(step.decision, 240))),
      switcher("View of the step", titles, first, turn),
      body,
    ];
  }

  #agent({ seq, agent }) {
    return h("span.agent", { style: { "--colour": colourOf(this.laneOf(seq)) }, title: agent }, agent);
  }

  #heading(call, { model, usage, masked, conversation }) {
    const hidden = Object.entries(masked).map(([kind, times]) =>
      badge(
        ["not inspected", "dropped"].includes(kind)
          ? `body ${kind}`
          : `masked: ${kind}${times > 1 ? ` ×${number(times)}` : ""}`,
        "mask",
      ),
    );
    const facts = [
      model &&
        model.name +
          (model.snapshot && model.snapshot !== model.name ? ` (answered by ${model.snapshot})` : ""),
      hasTime(call) && seconds(call.end - call.start),
      call.heard && `delivered ${ordinal(call.heard)}`,
      usage && tokensOf(usage),
      holdsHit(conversation?.responseId) && conversation.responseId,
    ];
    return h(
      "header",
      null,
      h("h2", { "aria-live": "polite" }, `Step ${call.seq}`, this.#agent(call)),
      h(
        "div.tools",
        null,
        call.unpinned && badge("unpinned model", "warn", "The provider may change what this name means"),
        hidden,
      ),
      h("p.facts", null, marked(facts.filter(Boolean).join(" · "))),
    );
  }

  #inbound(view, { inbound }) {
    const items = inbound.map(({ seq, from, evidence }) =>
      h(
        "li",
        { style: { "--colour": colourOf(this.laneOf(seq)) } },
        h(
          "a",
          { href: link("run", view.run.id, seq) },
          h("span.agent", null, from),
          h("span.quiet", null, `step ${seq}`),
        ),
        h("span.said", null, marked(view.bySeq.get(seq)?.summary ?? "")),
        badge(EVIDENCE[evidence][0], null, EVIDENCE[evidence][1]),
      ),
    );
    return (
      items.length > 0 &&
      h(
        "section.inbound",
        null,
        h("h3", null, items.length > 1 ? "Heard, in this order" : "Heard"),
        h("ol", null, items),
      )
    );
  }
}
