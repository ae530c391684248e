// The top of a page that `check` wrote: which case failed, why, and what its program printed.

import { badge, h } from "./dom.js";
import { marked } from "./marks.js";

export function caseBanner({ name, state, reason, output }, { isOpen }) {
  const printed = h("pre", { tabindex: 0 }, marked(output.trimEnd()));
  const toEnd = () => (printed.scrollTop = printed.scrollHeight);
  return h(
    "section.case",
    { "aria-label": "The case" },
    h("h2", null, badge(state, "bad"), name),
    h("p", null, marked(reason, 400)),
    output.trim()
      ? h(
          "details",
          { open: isOpen, ontoggle: toEnd },
          h("summary", null, "What the program printed"),
          printed,
        )
      : h("p.hint", null, "The program printed nothing."),
  );
}
