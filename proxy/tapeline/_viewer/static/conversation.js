// A model's turns with all their parts, or a tool's call with its result.

import { badge, h } from "./dom.js";
import { folded } from "./folds.js";
import { count, number } from "./format.js";
import { holdsHit, marked } from "./marks.js";

const STOPS = { refusal: "refused", cut_off: "cut off" };
const UNFINISHED = {
  waiting: "so far",
  unanswered: "unfinished",
  abandoned: "unfinished",
  failed: "unfinished",
};
const ANSWERS = { model_call: "answer", inbound: "reply" };
const AS_CODE = ["tool", "result", "statement", "request", "reply"];
/** A longer system prompt would push the turns out of sight. */
const LONGEST_OPEN_PROMPT = 1200;

export function conversationOf({ conversation }, call) {
  const { opening, tools = [], toolDefinitions, params, stop, turns, known, answer, table } = conversation;
  const prompt =
    opening &&
    (opening.text.length > LONGEST_OPEN_PROMPT || known
      ? folded(
          "system",
          `System prompt, ${count(opening.text.length, "character")}`,
          () => turnOf(opening),
          holdsHit(opening.text),
        )
      : turnOf(opening));
  const offered = tools.length > 3 ? count(tools.length, "tool") : `Tools: ${tools.join(", ")}`;
  const earlier = () => turns.slice(0, known).map((one) => turnOf(one));
  const isAnswered = answer.blocks.length > 0 || (stop && call.outcome === stop);
  const mark = call.type === "model_call" && (UNFINISHED[call.outcome] ?? STOPS[stop]);
  return [
    prompt,
    tools.length > 0 && foldedJson("tools", offered, toolDefinitions ?? tools.join("\n")),
    known > 0 && folded("earlier", `${count(known, "earlier turn")}`, earlier, known === turns.length),
    turns.slice(known).map((one) => turnOf(one, known > 0 && "new")),
    table
      ? rowsOf(table)
      : isAnswered && turnOf({ ...answer, role: ANSWERS[call.kind] ?? "result", mark }, "answer"),
    params && foldedJson("parameters", "Parameters", params),
  ];
}

function foldedJson(key, title, text) {
  return folded(key, title, () => h("pre.body", null, marked(text)), holdsHit(text));
}

/** A picture is shown only if the recording holds its data. An address from a recording is never loaded. */
function blockOf(block) {
  const { kind, type, hash, text, source } = block;
  if (kind === "call") return toolCallOf(block);
  if (!kind) return h("div.text", null, marked(text));
  const label =
    kind === "opaque"
      ? badge(type === "status" ? "status" : "see Raw", null, "Tapeline does not read this part")
      : badge(kind);
  const name =
    kind === "thinking"
      ? ""
      : [kind === "opaque" && type !== "status" && type, text].filter(Boolean).join(": ");
  return h(
    "div.part",
    { class: kind, title: `${type} ${hash}` },
    label,
    h("span.quiet", null, marked(name || (text ? "" : type === kind ? "" : type))),
    source && h("img", { src: source, alt: "A picture in this message" }),
    kind === "thinking" && text && h("div.text", null, marked(text, 1200)),
  );
}

/** One chip stands for a row of unread parts of one type, such as citations. */
function isNoRepeat({ kind, type, text }, place, blocks) {
  return kind !== "opaque" || Boolean(text) || blocks[place - 1]?.type !== type;
}

function toolCallOf({ name, id, arguments: given }) {
  const title = [h("strong", null, marked(name)), h("span.quiet", null, marked(id))];
  return h("div.tool-call", null, title, h("pre", null, marked(given)));
}

function turnOf({ role, speaker, blocks, answers, failed, mark }, kind) {
  return h(
    "section.turn",
    { class: [kind, failed && "failed"] },
    h(
      "h4",
      null,
      role === "tool" ? "tool result" : role,
      speaker && h("span.quiet", null, speaker),
      answers && h("span.quiet", null, "for ", marked(answers)),
      kind === "new" && badge("new", "good"),
      failed && badge("error", "bad"),
      mark && badge(mark, "warn"),
    ),
    h("div", { class: AS_CODE.includes(role) && "code" }, blocks.filter(isNoRepeat).map(blockOf)),
  );
}

function rowsOf({ columns, rows, count: total }) {
  const cell = (value) => h("td", null, value === null ? h("span.quiet", null, "NULL") : marked(value, 300));
  return h(
    "section.turn.answer",
    null,
    h("h4", null, total > rows.length ? `the first ${number(rows.length)} of ` : "", count(total, "row")),
    h(
      "div.result-rows",
      { tabindex: 0 },
      h(
        "table",
        null,
        h(
          "thead",
          null,
          h(
            "tr",
            null,
            columns.map((name) => h("th", null, marked(name))),
          ),
        ),
        h(
          "tbody",
          null,
          rows.map((row) => h("tr", null, row.map(cell))),
        ),
      ),
    ),
  );
}
