// How a call came out, in a word and in a sentence. A status of 200 does not say that it went well.

import { badge, h } from "./dom.js";
import { count } from "./format.js";
import { marked } from "./marks.js";

const OUTCOMES = {
  waiting: ["waiting", "live", "Waiting for its answer."],
  unanswered: ["unanswered", "warn", "The recording stopped before its answer had come."],
  abandoned: ["hung up", "", "The client hung up before the end of the answer."],
  failed: ["failed", "bad"],
  cut_off: [
    "cut off",
    "warn",
    "The answer is unfinished: it reached the token limit, or its stream ended early.",
  ],
  refusal: ["refused", "warn", "The model, or a filter, declined to answer."],
  missed: ["not recorded", "bad"],
};
const ENDINGS = { reset: "the connection broke", failed: "no connection was made" };

/** Other tools' files hold no times. */
export const hasTime = (call) => call.end > call.start && !["waiting", "unanswered"].includes(call.outcome);

/** For a row. */
export function outcomeBadge({ outcome, status, toolErrors }) {
  if (outcome === "ok" && toolErrors)
    return badge("tool error", "warn", `${count(toolErrors, "tool")} failed`);
  if (outcome === "ok") return status;
  const [word, tone] = OUTCOMES[outcome];
  return badge(status >= 400 ? status : word, tone);
}

/** For the top of a step. */
export function outcomeNotice(call, { error, detail, response }) {
  if (call.outcome === "ok") return null;
  const [, tone, sentence] = OUTCOMES[call.outcome];
  if (call.outcome !== "failed") return h("p.notice", { class: tone }, sentence);
  const how =
    call.status >= 400
      ? ` with status ${call.status}`
      : error && call.status
        ? ` after it had begun with ${call.status}`
        : "";
  const said = call.status >= 400 && response.text.trim();
  const why = error || said || detail || ENDINGS[call.ending] || "the connection closed with no answer";
  return h("p.notice.bad.failure", null, h("strong", null, `It failed${how}: `), marked(why, 600));
}
