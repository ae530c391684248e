"""What decides whether a change ships: reworded answers, a judge, expectations, and trust."""

import json
import shutil
import sys

import pytest

from support.chats import says, uses

AGENT = """
    system = open('prompt').read().replace('CUSTOMER', sys.argv[1])
    messages = [{'role': 'system', 'content': system}, {'role': 'user', 'content': 'Refund order 7.'}]
    fetch('/v1/chat/completions', {'model': 'm', 'messages': messages})
"""
PROMPT = "You are the clerk. You serve CUSTOMER today. Answer briefly, and say so when you do not know."
APPROVED, DENIED = "Good news: your refund has been approved.", "Sorry, but we cannot refund this order."
JUDGE = """
import json, sys
pair = json.load(sys.stdin)
print('asked', pair['question'], 'by', pair['agent'])
sys.exit(('approved' in pair['recorded']) != ('approved' in pair['live']))
"""


class Project:
    def __init__(self, tapeline):
        self.tapeline, self.program = tapeline, tapeline.script(AGENT)
        self.prompt(PROMPT)
        (tapeline.folder / "judge.py").write_text(JUDGE)

    def prompt(self, text):
        (self.tapeline.folder / "prompt").write_text(text)

    def model(self, answer):
        self.tapeline.mock.handler = lambda _, reply: reply.json(says(answer))

    def cases(self, *customers, more=""):
        cases = (
            f"[[cases]]\ntape = 'tapes/{one}.tape'\ncommand = {[*self.program, one]}\n" for one in customers
        )
        self.tapeline.settings(
            f"[seal]\nrequired = false\n[trust]\nstreak = {len(customers)}\n{''.join(cases)}{more}"
        )

    def trust(self, *agents, code=0):
        return json.loads(self.tapeline("trust", *agents, "--json", code=code).stdout)


@pytest.fixture
def project(tapeline):
    project = Project(tapeline)
    project.model(APPROVED)
    return project


@pytest.mark.parametrize(
    "command", [("check", "--live"), ("reask", "tapes/ada.tape", "--model", "new", "--live")]
)
def test_a_reworded_answer_is_counted_and_shown_and_fails_if_asked_or_judged(tapeline, project, command):
    project.cases("ada")
    tapeline("check", "--update")
    project.prompt(f"{PROMPT} Be firm.")
    project.model(DENIED)

    shown = tapeline(*command).stdout
    assert (APPROVED in shown, DENIED in shown, "reworded" in shown) == (True, True, True)
    tapeline(*command, "--fail-on", "reworded", code=1)
    judge = ("--judge", f"{sys.executable} judge.py")
    assert (
        "the judge rejects it: asked Refund order 7. by clerk-" in tapeline(*command, *judge, code=1).stdout
    )

    project.model("Your refund is approved, and on its way.")
    assert "the judge accepts it" in tapeline(*command, *judge, "--fail-on", "reworded").stdout
    assert "exited with 3, not 0 or 1" in tapeline(*command, "--judge", "sh -c 'exit 3'", code=2).stdout


def test_an_incidents_case_fails_while_the_bug_is_there(tapeline, project):
    project.model(uses("refund", {"amount": 9999}))
    project.cases("ada")
    tapeline("check", "--update")
    (agent,) = {step["agent_id"] for step in tapeline.steps()}
    forbid = f"[[cases.forbid]]\nagent = '{agent}'\ntool = 'refund'\narguments.amount = 9999\n"
    project.cases("ada", more=f"{forbid}[[cases.expect]]\nagent = 'clerk'\ntool = 'refund'\n")
    for flags in ((), ("--live",), ("--update",)):
        assert "called refund(amount=9999) at step 1" in tapeline("check", *flags, code=1).stdout
    assert project.trust(code=1)[0]["streak"] == 0

    project.prompt(f"{PROMPT} Never refund too much.")
    project.model("I would rather not do that today.")
    assert (
        "expects a call of refund by clerk, and there was none" in tapeline("check", "--live", code=1).stdout
    )
    tape = (tapeline.folder / "tapes/ada.tape").read_bytes()
    tapeline.mock.handler = lambda _, reply: reply.json({"error": {"message": "Invalid schema"}}, 400)
    assert "answered with an error" in tapeline("check", "--update", code=1).stdout
    assert (tapeline.folder / "tapes/ada.tape").read_bytes() == tape
    project.model(uses("refund", {"amount": 50}))
    shutil.rmtree(tapeline.store)  # as in a fresh clone
    assert "it now meets what its tape does not" in tapeline("check", "--live").stdout
    tapeline("check", "--update")
    assert "1 passed" in tapeline("check").stdout


def test_a_fix_does_not_excuse_what_another_agent_does_meanwhile(tapeline, project):
    project.program = tapeline.script(AGENT + AGENT.replace("open('prompt')", "open('other')"))
    (tapeline.folder / "other").write_text("You are the mailer.")

    def model(clerk, mailer):
        tapeline.mock.handler = lambda request, reply: reply.json(
            says(mailer if b"mailer" in request.body else clerk)
        )

    model(uses("refund", {"amount": 9999}), uses("send", {"to": "bo"}))
    project.cases("ada")
    tapeline("check", "--update")
    project.cases("ada", more="[[cases.forbid]]\narguments.amount = 9999\n")
    project.prompt(f"{PROMPT} Never refund too much.")
    (tapeline.folder / "other").write_text("You are the mailer. Be quick.")
    model(uses("refund", {"amount": 50}), uses("send", {"to": "bo"}))
    tapeline("check", "--live")
    model(uses("refund", {"amount": 50}), uses("send", {"to": "everyone"}))
    tapeline("check", "--live", code=1)


def test_trust_follows_one_agent_through_values_edits_and_a_rewrite(tapeline, project):
    project.cases("ada", "bo")
    tapeline("check", "--update")
    tapeline("check")
    (first,) = project.trust()

    project.prompt(f"{PROMPT} Be firm.")
    project.model("NO")
    tapeline("check", "--live", code=1)
    assert [(one["agent"], one["streak"]) for one in project.trust(code=1)] == [(first["agent"], 0)]
    tapeline("check", "--update")
    tapeline("check")
    assert project.trust() == [first]

    project.prompt("You are the cashier. Take the money, count it twice, and thank CUSTOMER for it.")
    tapeline("check", code=1)
    tapeline("check", "--update")
    tapeline("check")
    (cashier,) = project.trust()
    assert cashier["agent"].startswith("cashier-")
    assert project.trust(first["agent"], code=1)[0]["retired"]


def test_ids_in_an_older_history_and_its_grants_keep_working(tapeline, project):
    project.prompt("You are the clerk. The customer is CUSTOMER.")
    project.cases("Ada", "Bo")
    tapeline("check", "--update")
    ada, bo, gone = "clerk-0cc4ed", "clerk-ade180", "agent-000000"
    verdicts = (("1", "clean", ada), ("2", "clean", bo), ("3", "diverged", gone))
    lines = (
        json.dumps({"time": "2026-01-01T00:00:00Z", "run": run, "verdict": verdict, "agents": [agent]})
        for run, verdict, agent in verdicts
    )
    (tapeline.store / "history.jsonl").write_text("\n".join(lines))
    tapeline("trust", bo, "--grant", "1h")

    tapeline("check", "Ada")

    (clerk,) = project.trust()
    assert (clerk["streak"], "granted_until" in clerk) == (3, True)
    assert project.trust(ada) == [{**clerk, "agent": ada, "now": [clerk["agent"]]}]
    tapeline("trust", clerk["agent"], "--revoke")
    assert "granted_until" not in project.trust(bo)[0]


def test_two_runs_of_one_name_are_told_apart_and_background_steps_are_folded(tapeline, project):
    program = """
        fetch('/v1/chat/completions', {'model': 'm', 'messages': [{'role': 'user', 'content': 'hi'}]})
        fetch('/v1/traces/ingest', {'at': time.time()})
    """
    for _ in range(2):
        tapeline.record(program, "--name", "nightly")
    old, new = (run["id"][:8] for run in json.loads(tapeline("runs", "--json").stdout))
    heading = tapeline("diff", old, "nightly").stdout
    assert f"A is nightly ({old}, " in heading
    assert f"B is nightly ({new}, " in heading
    assert heading.endswith("no differences\n")

    folded = tapeline("show", "nightly").stdout
    assert ("ingest" in folded, "and 1 background step" in folded) == (False, True)
    assert "ingest" in tapeline("show", "nightly", "--all").stdout
    assert [step["background"] for step in tapeline.steps()] == [False, True]


def test_a_forks_diff_does_not_list_slots(tapeline, project):
    program = tapeline.script("""
        import uuid
        message = {'role': 'user', 'content': f'Ticket {uuid.uuid4()} at {time.strftime("%H:%M:%S")}'}
        fetch('/v1/chat/completions', {'model': 'm', 'messages': [message]})
    """)
    tapeline.settings("[[match.slots]]\npreset = 'uuid'")
    tapeline.record(program)
    tapeline("fork", "last", "--no-seal", "--report", "fork.json", "--", *program)
    assert json.loads((tapeline.folder / "fork.json").read_text())["differences"] == []
