"""A suite's results for CI: JUnit XML, and Markdown for GitHub's job summary."""

import re
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from tapeline_addons._explaining.diff import TITLES, Difference
from tapeline_addons._text.hunks import visible
from tapeline_addons._units import count

from ..._terminal import inert
from .cases import Result

_MOST_HUNKS = 12
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$@#!]|(?<=\w):(?=//)")


def junit(results: Sequence[Result]) -> bytes:
    states = [result.state for result in results]
    counts = {
        "tests": len(states),
        "failures": states.count("failed") + states.count("flaky"),
        "errors": states.count("error"),
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", {name: str(n) for name, n in counts.items()}, name="tapeline"
    )
    for result in results:
        name = _xml(result.case.label)
        case = ElementTree.SubElement(
            suite, "testcase", classname="tapeline", name=name, time=f"{result.seconds:.3f}"
        )
        if result.state not in ("passed", "updated"):
            tag = "error" if result.state == "error" else "failure"
            ElementTree.SubElement(case, tag, message=_xml(result.reason), type=result.state).text = _xml(
                result.output
            )
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def summary(results: Sequence[Result], verdict: str) -> str:
    rows = ((one.case.label, one.state, f"{one.seconds:.1f} s", one.reason) for one in results)
    text = f"### Tapeline: {verdict}\n\n{table(('Case', 'Result', 'Time', 'Why'), rows)}"
    for result in results:
        if result.differences:
            text += f"\n#### {cell(result.case.label)}\n\n{differences_table(result.differences)}"
    return text


def differences_table(differences: Iterable[Difference]) -> str:
    rows = []
    for one in differences:
        title, steps = TITLES[one.kind], f"{one.a_seq or '-'} / {one.b_seq or '-'}"
        for hunk in one.shown[:_MOST_HUNKS]:
            what = f"{title} at {hunk.path}" if hunk.path else title
            rows.append((what, one.agent, steps, visible(hunk.a), visible(hunk.b)))
        if more := len(one.shown[_MOST_HUNKS:]) + one.more:
            rows.append((f"and {count(more, 'more change')}", one.agent, steps, "", ""))
    return table(("Difference", "Agent", "Steps", "A", "B"), rows)


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *([cell(text) for text in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def cell(text: str) -> str:
    """Recorded text, as Markdown that shows it and does nothing."""
    return _MARKUP.sub(lambda found: f"\\{found[0]}", " ".join(inert(text).split())[:1000])


def _xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", inert(text))
