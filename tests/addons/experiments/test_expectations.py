"""What a case may expect of a run, or forbid."""

import msgspec
import pytest

from support.chats import ask, result, run_of, says, uses
from support.runs import Builder, call
from tapeline_addons._experiments.expectations import unmet
from tapeline_addons._settings import Expectation, MaskSettings, Settings

REFUND = uses(
    "refund", {"order": "A-7", "amount": 9999, "to": {"bank": "NO93", "fast": True}, "copy": ["bo", "all"]}
)
RUN = run_of(
    (ask("You are the billing agent.", "Refund me."), REFUND),
    (
        call(
            msgspec.json.decode(REFUND["tool_calls"][0]["function"]["arguments"]), "https://bank.test/refund"
        ),
        {},
    ),
    (ask("You are the billing agent.", "Refund me.", REFUND, result("ok")), "It\u2019s been\n**approved**."),
    (ask("You are the auditor.", "Check."), '{"note": "tr\\u00e8s cher"}'),
)


def messages(run, expect=(), forbid=()):
    rules = (msgspec.convert(side, list[Expectation]) for side in (expect, forbid))
    return [one.message for one in unmet(run, Settings(), *rules)]


@pytest.mark.parametrize(
    ("rule", "happened"),
    [
        ({"tool": "refund"}, True),
        ({"tool": "re*"}, True),
        ({"tool": "cancel"}, False),
        ({"arguments": {"copy": "all"}}, True),
        ({"arguments": {"copy": ["all"]}}, True),
        ({"arguments": {"copy": ["all", "cy"]}}, False),
        ({"arguments": {"copy": []}}, False),
        ({"tool": "refund", "agent": "billing-agent"}, True),
        ({"tool": "refund", "agent": "billing agent"}, True),
        ({"tool": "refund", "agent": "auditor"}, False),
        ({"arguments": {"amount": 9999}}, True),
        ({"arguments": {"amount": 9999.0}}, True),
        ({"arguments": {"amount": "9999"}}, True),
        ({"arguments": {"amount": 999}}, False),
        ({"arguments": {"amount": 9999, "order": "A-8"}}, False),
        ({"arguments": {"to": {"fast": True}}}, True),
        ({"arguments": {"to": {"fast": 1}}}, False),
        ({"tool": "refund", "text": "no93"}, True),
        ({"tool": "refund", "pattern": r"\A\d{4,}\Z"}, True),
        ({"tool": "refund", "text": "approved"}, False),
        ({"text": "it's been approved"}, True),
        ({"text": "approved", "agent": "auditor"}, False),
        ({"text": "Refund me"}, False),
        ({"text": "tr\u00e8s cher"}, True),
        ({"text": "tre\u0300s cher"}, True),
        ({"text": "tres cher"}, False),
        ({"pattern": "approved|denied"}, True),
    ],
)
def test_a_rule_is_met_as_an_expectation_just_when_it_is_broken_as_a_ban(rule, happened):
    assert (not messages(RUN, expect=[rule]), bool(messages(RUN, forbid=[rule]))) == (happened, happened)


def test_a_call_that_the_model_asked_for_and_the_program_made_counts_once():
    assert not messages(RUN, [{"tool": "refund", "times": 1}])
    assert messages(RUN, [{"tool": "refund", "times": 2}]) == [
        "the case expects a call of refund 2 times, and it happened 1 time"
    ]


def test_a_tool_that_the_program_calls_by_itself_counts():
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "drop", "arguments": {}}}
    run = run_of((call(request, "https://tools.test/mcp"), {"result": {"content": []}}))
    assert "called drop() at step 1" in messages(run, forbid=[{"tool": "drop"}])[0]


def test_a_missed_expectation_shows_the_nearest_call():
    (message,) = messages(RUN, [{"tool": "refund", "arguments": {"amount": 50}}])
    assert "expects a call of refund(amount=50)" in message
    assert "amount=9999" in message


def test_a_ban_on_an_agent_that_is_not_there_does_not_pass_quietly():
    (message,) = messages(RUN, forbid=[{"tool": "refund", "agent": "biling"}])
    assert "names the agent biling, and the run's are: billing-agent-" in message


@pytest.mark.parametrize("rule", [{"arguments": {"to": "ada@example.org"}}, {"text": "to ada@example.org"}])
def test_a_ban_on_a_masked_value_does_not_pass_quietly(rule):
    builder = Builder(mask=MaskSettings(emails=True))
    builder.step(ask("", "go"), says(uses("mail", {"to": "ada@example.org"})))
    run = builder.step(ask("", "and?"), says("I wrote to ada@example.org today.")).run()
    assert "masked" in messages(run, forbid=[rule])[0]
    assert not messages(run, forbid=[{"text": "no such words"}, {"arguments": {"copy": "bo"}}])


@pytest.mark.parametrize("rule", [{"tool": "refnud"}, {"tool": "Refund"}, {"arguments": {"ammount": 9999}}])
def test_a_ban_with_a_slip_in_it_does_not_pass_quietly(rule):
    assert "cannot tell" in messages(RUN, forbid=[rule])[0]


def test_a_ban_on_arguments_that_cannot_be_read_does_not_pass_quietly():
    broken = uses("refund", {})
    broken["tool_calls"][0]["function"]["arguments"] = '{"amount": 9999,'
    rule = {"tool": "refund", "arguments": {"amount": 9999}}
    assert "not JSON" in messages(run_of((ask("", "go"), broken)), forbid=[rule])[0]


def test_a_word_inside_another_breaks_a_ban_and_meets_no_expectation():
    assert messages(RUN, [{"text": "prove"}])
    assert messages(RUN, forbid=[{"text": "prove"}])


def test_a_ban_holds_for_calls_of_the_same_role_whose_template_went_unrecognised():
    run = run_of(
        (ask("You are the clerk. Be kind.", "go"), "no"), (ask("You are the clerk. Serve all.", "go"), REFUND)
    )
    settings = Settings(agents={"kind": "Be kind."})
    assert unmet(run, settings, (), [Expectation(agent="kind", tool="refund")])


@pytest.mark.parametrize("api", ["openai", "gemini"])
def test_a_ban_holds_for_every_choice_and_an_expectation_for_the_first(api):
    if api == "openai":
        request, said = (
            ask("You are the billing agent.", "Refund me."),
            [{"content": "No."}, {"content": "Approved."}, REFUND],
        )
        answer = {"choices": [{"index": index, "message": one} for index, one in enumerate(said)]}
    else:
        url = "https://generativelanguage.googleapis.com/v1beta/models/g:generateContent"
        request = call({"contents": [{"parts": [{"text": "Refund me."}]}]}, url)
        said = [{"text": "No."}, {"text": "Approved."}, {"functionCall": {"name": "refund", "args": {}}}]
        answer = {"candidates": [{"index": n, "content": {"parts": [one]}} for n, one in enumerate(said)]}
    run, rules = Builder().step(request, answer).run(), [{"text": "approved"}, {"tool": "refund"}]
    assert ["and the case forbids" in one for one in messages(run, forbid=rules)] == [True, True]
    assert len(messages(run, expect=rules)) == 2
    assert messages(run, expect=[{"text": "no"}], forbid=[{"text": "denied"}]) == []
