"""`pytest-plugin`, the hidden command through which the pytest plugin uses Tapeline."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from tapeline_store._errors import TapelineError

from .._terminal import inert, say
from .common import print_json, project

if TYPE_CHECKING:
    from .._workflows.plugin.marked_test import Judged
    from .._workflows.plugin.messages import TestAnswer

_TESTS_FAILED = 1


@click.command("pytest-plugin", hidden=True)
@click.argument("verb", type=click.Choice(["version", "session", "ports", "seal", "test", "end"]))
@click.argument("request")
# These two are only there to be seen: `tapeline stdio` finds pytest's proxy by them.
@click.option("--for-parent", is_flag=True, hidden=True, expose_value=False)
@click.option("--port", hidden=True, expose_value=False)
def pytest_plugin(verb: str, request: str) -> int:
    """Answer the pytest plugin. REQUEST and the answer are JSON."""
    from .._workflows.plugin import messages

    if verb == "version":
        print_json(messages.PROTOCOL)
    elif verb == "session":
        from .._workflows.plugin.session import prepare

        print_json(prepare(_parse(request, messages.SessionRequest)))
    elif verb == "ports":
        from .._workflows.plugin.session import unrecorded_ports

        print_json(unrecorded_ports(project().load_settings()))
    elif verb == "end":
        from .._workflows.plugin.session import settle_trust

        settle_trust(_parse(request, messages.EndRequest), project().load_settings())
        print_json({})
    elif verb == "seal":
        return _seal(_parse(request, messages.SealRequest).command)
    else:
        from .._workflows.plugin.marked_test import MarkedTest

        test = _parse(request, messages.TestRequest)
        print_json(_answer(MarkedTest(test, project()).judge(), test.case))
    return 0


def _parse[T](request: str, kind: type[T]) -> T:
    import msgspec

    try:
        return msgspec.convert(json.loads(request), kind)
    except (msgspec.ValidationError, ValueError) as error:
        raise TapelineError(f"the marker or the request is wrong: {error}".replace("`$.", "`")) from None


def _seal(command: Sequence[str]) -> int:
    from .._workflows.plugin.sealed import run_sealed

    sealed = run_sealed(project().load_settings(), command)
    for note in sealed.notes:
        say(f"note: {note}")
    if sealed.blocked:
        say(
            "the session fails, since the seal blocked its calls to:\n"
            + "".join(f"  {target}\n" for target in sealed.blocked)
            + "Mark the tests that make them. If one does not matter, name it in match.background."
        )
    return sealed.exit_code or _TESTS_FAILED * bool(sealed.blocked)


def _answer(judged: "Judged", case: str) -> "TestAnswer":
    from msgspec.structs import replace

    from .._workflows.plugin.messages import TestAnswer
    from .explaining import describe_differences
    from .verdict import describe, explain_divergence

    problems, notes, is_cause = list(judged.problems), list(judged.notes), False
    if report := judged.report:
        # How the placeholder exited is the test's own result, which pytest shows.
        kept = tuple(note for note in report.notes if not note.startswith("the program exited with"))
        *remarks, verdict = describe(replace(report, notes=kept, name=case))
        notes += remarks
        if report.divergences:
            problems.append(
                f"{verdict}\n\nIf the change is meant, record it with `pytest --tapeline-record`."
            )
            # A test that fails early leaves steps out, and its own traceback then says why.
            is_cause = report.divergences[0].kind not in ("unplayed", "stalled")
    for refused in judged.refused[:1]:
        problems.append("\n".join(explain_divergence(refused)))
        is_cause = True
    if judged.differences:
        (problems or notes).append("\n".join(describe_differences(judged.differences)).strip("\n"))
    warnings = list(map(inert, judged.warnings))
    return TestAnswer(list(map(inert, problems)), is_cause, list(map(inert, notes)), warnings)
