// A step as it crossed the wire.

import { fill, h, switcher } from "./dom.js";
import { count, indented, number, seconds } from "./format.js";
import { marked } from "./marks.js";
import { isFile } from "./source.js";

export function messageOf(runId, message, title) {
  const { line, headers, text, cut, digest } = message;
  const neat = !cut && indented(text);
  const body = h("pre.body", null, marked(neat || text));
  const form = (choice) => fill(body, marked(choice === "neat" ? neat : text));
  const download =
    !isFile && digest && h("a", { href: `api/runs/${runId}/bodies/${digest}`, download: true }, "Download");
  return h(
    "section.message",
    null,
    h("h3", null, title),
    line && h("p.line", null, marked(line)),
    headersOf(headers),
    text && [
      h(
        "div.tools",
        null,
        neat && switcher("Form of the body", { neat: "Indented", exact: "As sent" }, "neat", form),
        cut && h("span.quiet", null, "Only its start is shown."),
        download,
      ),
      body,
    ],
  );
}

export function headersOf(headers) {
  return h(
    "dl.headers",
    null,
    headers.map(([name, value]) => [h("dt", null, name), h("dd", null, marked(value))]),
  );
}

export function chunksOf({ chunks, chunkCount }) {
  if (!chunks.length) return h("p.hint", null, "Nothing came back.");
  const last = chunks.at(-1).after || 1;
  const rows = chunks.map((chunk) =>
    h(
      "tr",
      null,
      h("td.figure", null, chunk.seq),
      h("td.figure", null, seconds(chunk.after)),
      h("td.gauge", null, h("i", { style: { left: `${(100 * chunk.after) / last}%` } })),
      h("td.figure", null, number(chunk.size)),
      h(
        "td.bytes",
        null,
        chunk.sent && h("strong", null, "sent: "),
        marked(chunk.text.replaceAll("\n", "↵"), 300),
        chunk.cut && "…",
      ),
    ),
  );
  const titles = ["Event", "After", "", "Bytes"].map((title) => h("th.figure", null, title));
  return [
    h(
      "table.chunks",
      null,
      h("thead", null, h("tr", null, titles, h("th", null, "Content"))),
      h("tbody", null, rows),
    ),
    chunks.length < chunkCount &&
      h("p.hint", null, `${number(chunks.length)} of ${count(chunkCount, "chunk")} are shown.`),
  ];
}
