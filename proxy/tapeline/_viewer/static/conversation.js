import { badge, fill, h } from "./dom.js";
import { count, marked } from "./format.js";

export function conversationOf({ conversation }) {
  const { system, tools = [], turns, known, answer } = conversation;
  const opening = system ? [{ role: "system", text: system, calls: [] }] : [];
  const earlier = [...opening, ...turns.slice(0, known)];
  const offered = tools.length > 0 && h("p.hint", null, `Tools offered: ${tools.join(", ")}`);
  return [
    known
      ? folded(`${count(earlier.length, "turn")} that this agent had sent before`, () => [
          offered,
          earlier.map((one) => turnOf(one)),
        ])
      : [opening.map((one) => turnOf(one)), offered],
    turns.slice(known).map((one) => turnOf(one, known > 0 && "new")),
    (answer.text || answer.calls.length > 0) && turnOf({ ...answer, role: "answer" }, "answer"),
  ];
}

/** Its content is made when it is first opened. */
export function folded(title, content) {
  const inside = h("div");
  return h(
    "details",
    { ontoggle: () => inside.hasChildNodes() || fill(inside, content()) },
    h("summary", null, title),
    inside,
  );
}

function turnOf({ role, text, calls, answers }, kind) {
  return h(
    "section.turn",
    { class: kind },
    h(
      "h4",
      null,
      role,
      answers && h("span.quiet", null, `for ${answers}`),
      kind === "new" && badge("new", "good"),
    ),
    text && h("div.text", null, marked(text)),
    calls.map((call) =>
      h(
        "div.tool-call",
        null,
        h("strong", null, call.name),
        h("span.quiet", null, call.id),
        h("pre", null, marked(call.arguments)),
      ),
    ),
  );
}
