"""Marked tests as a gate: expectations, live mode and trust."""

import json
import re

from support.providers import chat_completion

TESTS = """
    import os, pytest, wire

    def clerk(question):
        prompt = {'role': 'system', 'content': os.environ['PROMPT']}
        messages = [prompt, {'role': 'user', 'content': question}]
        wire.fetch('/v1/chat/completions', {'model': 'm', 'messages': messages})
        wire.fetch('/ledger', {'question': question})

    @pytest.mark.tapeline(forbid=[{'tool': 'refund'}], expect={'text': os.environ.get('EXPECT', 'order')})
    def test_first():
        clerk('Where is it?')

    @pytest.mark.tapeline
    def test_second():
        clerk('When will it come?')
"""
KIND = "You answer questions about orders for a small shop, in a sentence or two. Be kind."


def model(request, reply):
    message = {"content": "The order has left." if b"brief" in request.body else "Your order is on its way."}
    if b"generous" in request.body:
        call = {"id": "call_1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
        message["tool_calls"] = [call]
    reply.json(chat_completion(message))


def streaks(project):
    levels = json.loads(project.tapeline("trust", "--json", code=None).stdout)
    return [one["streak"] for one in levels if one["agent"] != "program"]


def test_expectations_hold_in_recording_and_replay_and_tapes_feed_trust(project, mock):
    mock.handler = model
    project.write(test_agent=TESTS)
    forbidden = project.record("-k", "first", PROMPT="Be generous.")
    assert (forbidden.counts, project.tapes()) == ("1 failed, 1 deselected", {})
    assert "forbids a call of refund" in forbidden.stdout

    assert "pytest's replays" in project.tapeline("trust", code=1).stderr

    project.record(PROMPT=KIND)
    assert (project.replay(PROMPT=KIND).counts, streaks(project)) == ("2 passed", [2])

    # The test that passes comes last, and must not give a streak back.
    unmet = project.replay(PROMPT=KIND, EXPECT="sorry")
    assert (unmet.counts, streaks(project)) == ("1 failed, 1 passed", [0])
    assert 'expects an answer with "sorry"' in unmet.stdout

    project.record(PROMPT=(new := "Act as a pirate captain who hunts treasure."))
    assert (project.replay(PROMPT=new).counts, streaks(project)) == ("2 passed", [2])


def test_live_mode_sends_only_changed_model_calls_and_fails_as_asked(project, mock):
    mock.handler = model
    project.write(test_agent=TESTS)
    project.record("-k", "first", PROMPT=KIND)
    tapes, live = project.tapes(), ("--tapeline-live", "-k", "first")
    assert project.replay(*live, PROMPT=KIND).counts == "1 passed, 1 deselected"

    reworded = project.run(*live, PROMPT=f"{KIND} Be brief.")
    assert (reworded.counts, reworded.calls) == ("1 passed, 1 deselected", ["/v1/chat/completions"])
    assert "has left" in reworded.stdout
    strict = project.run(*live, "--tapeline-fail-on", "reworded", PROMPT=f"{KIND} Be brief.")
    assert (strict.counts, "has left" in strict.stdout) == ("1 failed, 1 deselected", True)

    moved = project.run(*live, PROMPT=f"{KIND} Be generous.")
    assert (moved.counts, moved.calls) == ("1 failed, 1 deselected", ["/v1/chat/completions"])
    assert all(words in moved.stdout for words in ("decision moved", "forbids a call of refund"))
    assert (project.tapes(), streaks(project)) == (tapes, [0])

    rewritten = project.run(*live, PROMPT="Be generous.")
    assert "called refund" in rewritten.stdout
    assert len(set(re.findall(r"[\w-]+-[0-9a-f]{6}\b(?=,| called)", rewritten.stdout))) == 1
