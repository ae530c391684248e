import json

import pytest

from support.providers import chat_completion
from support.runs import Builder, call, diff
from tapeline_addons._experiments.variation import Variation
from tapeline_addons._explaining.envelopes import explain
from tapeline_addons._policy.trust import Ledger
from tapeline_store._run import Replayed, now

CHAT = "https://gateway.example.test/v1/chat/completions"


def ask(system, *turns, headers=(), **fields):
    messages = [turn if isinstance(turn, dict) else {"role": "user", "content": turn} for turn in turns]
    return call(
        {"model": "gpt-x", "messages": [{"role": "system", "content": system}, *messages], **fields},
        CHAT,
        headers=headers,
    )


def says(text):
    return chat_completion({"content": text})


def uses(name, arguments, id="call_1"):
    return {
        "role": "assistant",
        "tool_calls": [{"id": id, "function": {"name": name, "arguments": json.dumps(arguments)}}],
    }


def links(one):
    return [(link.seq, link.evidence) for link in one.envelope.inbound]


def test_an_envelope():
    headers = [("X-Tapeline-Agent", "clerk"), ("X-Tapeline-Prompt-Version", "v7")]
    request = ask("You are a filing clerk.", "hi", model="gpt-x-2026-01-02", temperature=0.2, headers=headers)
    run = Builder().step(request, chat_completion(uses("transfer_to_billing", {}))).run()
    one = explain(run)[0].envelope
    assert (one.agent_id, one.role, one.prompt_template, one.params) == (
        "clerk",
        "filing clerk",
        "v7",
        {"temperature": 0.2},
    )
    assert (one.model.pinned, one.model.snapshot, one.usage.input_tokens) == (True, "gpt-test-2026-01-01", 9)
    assert (one.decision.kind, one.decision.handoff, run.body(one.context_ref)) == (
        "handoff",
        "billing",
        request.body,
    )


def test_an_agent_keeps_its_id_when_the_date_changes_and_settings_name_it():
    builder = Builder()
    for system in (
        "You are the judge. Today is 2026-01-02.",
        "You are the judge. Today is 2026-03-04.",
        "Be brief.",
    ):
        builder.step(ask(system, "hi"), says("ok"))
    first, second, third = (one.envelope.agent_id for one in explain(builder.run()))
    assert first == second != third
    names = {"judge": first.rpartition("-")[2], "other": "brief"}
    assert [one.envelope.agent_id for one in explain(builder.run(), names)] == ["judge", "judge", "other"]


def test_each_kind_of_evidence():
    use = uses("look_up", {"city": "Oslo"})
    rpc = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "look_up", "arguments": {"city": "Oslo"}},
    }
    builder = Builder().step(ask("A", "go", headers=[("X-Tapeline-Agent", "a")]), chat_completion(use))
    builder.step(call(rpc), {"result": {"content": [{"text": "4"}]}})
    answer = {"role": "tool", "tool_call_id": "call_1", "content": "4"}
    builder.step(
        ask("A", "go", use, answer, headers=[("X-Tapeline-Agent", "a")]), says("It is cold in Oslo today.")
    )
    builder.step(ask("B", 'Report: {"text": "It is cold in Oslo today."}'), says("noted"))
    builder.step(ask("C", "unrelated", headers=[("X-Tapeline-From", "a")]), says("fine"))
    builder.step(ask("D", "something noted elsewhere"), says("done"))

    calls = explain(builder.run())

    assert list(map(links, calls)) == [[], [(1, "quote")], [(5, "id")], [(9, "quote")], [(9, "header")], []]
    assert (calls[1].envelope.agent_id, calls[1].envelope.type) == ("a", "tool_call")
    assert (calls[-1].envelope.causal_parent, calls[-1].envelope.parent_evidence) == (17, "timing")
    assert [one.envelope.lamport for one in calls] == [1, 2, 3, 4, 4, 5]


def test_an_answer_that_had_not_arrived_was_not_heard():
    builder = Builder()
    slow = builder.ask(ask("A", "go"))
    builder.step(ask("B", "the column is renamed"), says("ok")).answer(slow, says("the column is renamed"))
    assert links(explain(builder.run())[1]) == []


def test_calls_on_a_websocket_are_read_and_linked_by_their_ids():
    builder = Builder()
    socket = builder.ask(call(url="https://api.openai.com/v1/responses", method="GET"))
    socket.head(101, "", ())
    for number in (1, 2):
        request = {
            "type": "response.create",
            "model": "m",
            "input": "?",
            "previous_response_id": f"r{number - 1}",
        }
        output = [{"type": "message", "content": [{"text": f"answer {number}"}]}]
        socket.message("text", json.dumps(request).encode())
        socket.chunk(
            json.dumps(
                {"type": "response.completed", "response": {"id": f"r{number}", "output": output}}
            ).encode(),
            "text",
        )
    _, first, second = explain(builder.run())
    assert (first.output, second.output, links(second)) == ("answer 1", "answer 2", [(3, "id")])


@pytest.mark.parametrize(
    ("one", "other", "kinds"),
    [
        (
            chat_completion(uses("pay", {"n": 1}, "call_a")),
            chat_completion(uses("pay", {"n": 1}, "call_b")),
            [],
        ),
        (chat_completion(uses("pay", {"n": 1})), chat_completion(uses("pay", {"n": 2})), ["decision"]),
        (chat_completion(uses("pay", {"n": 1})), says("I would rather not do that."), ["decision"]),
        (says("The room is booked for you."), says("I have booked your room now."), ["reworded"]),
        (says("APPROVE: it looks safe to me."), says("APPROVE: I see no risk in it."), ["reworded"]),
        (says("APPROVE: it looks safe to me."), says("REJECT: it looks safe to me."), ["decision"]),
        (
            says('{"ok": true, "why": "it is safe to run"}'),
            says('{"ok": true, "why": "I see no risk"}'),
            ["reworded"],
        ),
        (says('{"ok": true}'), says('{"ok": false}'), ["decision"]),
        (says("-5"), says("5"), ["decision"]),
        (says("$50"), says("\u20ac50"), ["decision"]),
        (says("Oslo"), says("**oslo.**"), ["reworded"]),
        (says('{"sql": "SELECT a FROM t WHERE b"}'), says('{"sql": "DELETE FROM t WHERE b"}'), ["decision"]),
        (says('So:\n```json\n{"ok": true}\n```'), says('So:\n```json\n{"ok": false}\n```'), ["decision"]),
        (
            says("I read it all.\nVerdict: keep. Fine."),
            says("I read it all.\nVerdict: drop. Fine."),
            ["decision"],
        ),
        (says("I read it all.\nVerdict: keep. Fine."), says("I have read it.\nVerdict: keep."), ["reworded"]),
        (says("I must look.\nAction: search"), says("I must look.\nAction: refund"), ["decision"]),
        (
            says("\u60a8\u7684\u9000\u6b3e\u5df2\u7ecf\u6279\u51c6\u4e86"),
            says("\u6211\u4eec\u5df2\u6279\u51c6\u60a8\u7684\u9000\u6b3e"),
            ["reworded"],
        ),
        (chat_completion(uses("pay", {"n": 1})), chat_completion(uses("pay", {"n": 1.0})), []),
        (says("same"), {**says("same"), "model": "gpt-test-2026-06-01"}, ["drift"]),
    ],
)
def test_a_moved_decision_is_told_from_new_words(one, other, kinds):
    runs = (Builder().step(ask("A", "go"), answer).run() for answer in (one, other))
    assert [difference.kind for difference in diff(*runs)] == kinds


@pytest.mark.parametrize(
    ("statuses", "kinds"), [((429, 200), ["added"]), ((429, 400), ["failure", "added", "removed"])]
)
def test_an_error_and_its_retry_are_no_moved_decision(statuses, kinds):
    def run(*statuses):
        builder = Builder()
        for status in statuses:
            builder.step(ask("A", "go"), says("yes") if status == 200 else {"error": "no"}, status=status)
        return (builder.step(ask("A", "next"), says("done")) if status == 200 else builder).run()

    assert sorted(one.kind for one in diff(run(200), run(*statuses))) == sorted(kinds)


def test_a_fork_to_another_model_is_no_drift():
    parent = Builder().step(ask("A", "go"), says("same")).run()
    fork = Builder().step(ask("A", "go"), {**says("same"), "model": "other"})
    forked = fork.run(change=str(Variation(swaps=[(1, 2)], model="other")))
    assert [one.kind for one in diff(parent, forked)] == ["model"]


def test_an_agent_whose_prompt_changed_is_still_the_same_agent():
    def run(system, *more):
        builder = Builder().step(ask("You are a planner.", "go"), says("a plan"))
        for text in ("first", *more):
            builder.step(ask(system, text), says("ok"))
        return builder.run()

    differences = diff(run("Review it."), run("Review it strictly.", "second"))
    assert [(one.kind, one.b) for one in differences] == [
        ("prompt", "Review it strictly."),
        ("added", '"ok"'),
    ]


def test_a_streak_counts_distinct_runs_and_a_divergence_resets_it():
    def levels(*entries):
        history = [Replayed(now(), run, verdict, tuple(agents)) for run, verdict, agents in entries]
        ledger = Ledger(history, (), 2)
        return [(one.streak, one.level) for one in (ledger.trust(agent, now()) for agent in ledger.agents)]

    clean = [("1", "clean", "ab"), ("1", "clean", "ab"), ("2", "clean", "ab")]
    assert levels(*clean[:2]) == [(1, "read-only")] * 2
    assert levels(*clean, ("2", "diverged", "b")) == [(2, "write"), (0, "read-only")]
