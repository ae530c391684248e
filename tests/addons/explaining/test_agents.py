"""Which calls are one agent's, and what it is called."""

import pytest

from support.chats import ask, assistant, result, run_of, tool, user, uses
from support.runs import call
from tapeline_addons._explaining.envelopes import explain, prompts_of
from tapeline_addons._explaining.selection import Selection, summarize

RULES = "Answer briefly, never promise a refund, and say so when you do not know."
PEOPLE = ["Ada Lovelace", "Bo", "Jean-Luc O'Neil", "Dr. Émile van Dijk", "Zoë McKay", "J. Smith"]
AUTOGEN = "You are a helpful AI assistant. Solve tasks using your tools. Reply with TERMINATE when done."


def envelopes(*prompts, names=None):
    return [one.envelope for one in explain(run_of(*((ask(text, "hi"), "ok") for text in prompts)), names)]


def agents(run, names=None):
    return [one.envelope.agent_id for one in explain(run, names)]


@pytest.mark.parametrize(
    "template",
    [
        "You are a support agent. The customer is {}. Ticket #{}. Be brief.",
        "You are a support agent for {}, account A-{}.",
        "You are helping {} with order {}.",
        "You are {}'s assistant. It is 2026-01-02 10:30. Session {}.",
        "You are a support agent helping {}.\n<id>{}</id>",
        "Help the caller.\n<name>{}</name>\nFolder: /home/u{}/work",
    ],
)
def test_a_prompt_that_names_the_customer_is_one_agent_and_one_version_in_every_run(template):
    alone = [envelopes(template.format(name, 48210 + number))[0] for number, name in enumerate(PEOPLE)]
    assert len({(one.agent_id, one.prompt_template) for one in alone}) == 1


@pytest.mark.parametrize(
    "values",
    [
        ["ada", "bo smith", "cy"],
        ["the gold plan", "no plan", "a trial that ends soon"],
        ["\u738b\u82b3", "\u674e\u5a1c\u5a1c", "\u5f20\u4f1f"],
    ],
)
def test_other_values_are_recognised_beside_each_other(values):
    found = envelopes(*(f"You are a support agent. You serve {one} today. {RULES}" for one in values))
    assert len({(one.agent_id, one.prompt_template) for one in found}) == 1


def test_names_in_any_case_beside_another_value():
    template = "You are a support agent. You are helping {}, who is on the {} plan. Be polite."
    values = [
        ("Ada Byron", "free"),
        ("li wei", "enterprise"),
        ("MARY SMITH", "pro"),
        ("\u7530\u4e2d", "free"),
    ]
    assert len({one.agent_id for one in envelopes(*(template.format(*pair) for pair in values))}) == 1


def test_an_agent_that_gains_a_tool_is_another():
    tools = list(map(tool, ("read", "list", "find", "execute")))
    assert (
        len(set(agents(run_of(*((ask(RULES, "hi", tools=some), "ok") for some in (tools[:3], tools)))))) == 2
    )


def test_a_long_value_is_recognised_by_its_label():
    notes = [
        "likes blue boats and writes late at night from abroad",
        "complained twice about a parcel left in rain",
    ]
    assert len({one.agent_id for one in envelopes(*(f"{RULES}\nNotes: {one}" for one in notes))}) == 1


def test_a_small_edit_is_a_new_version_of_one_agent():
    before, after = envelopes(f"You are the clerk. {RULES}", f"You are the clerk. {RULES} Always be kind.")
    assert (before.agent_id == after.agent_id, before.prompt_template == after.prompt_template) == (
        True,
        False,
    )
    limits = [envelopes(f"You are the clerk. Refund up to {most} dollars.")[0] for most in (50, 500)]
    assert limits[0].prompt_template != limits[1].prompt_template


def test_an_edit_is_recognised_from_another_run():
    before = explain(run_of((ask(f"You are the clerk. {RULES}", "hi"), "ok")))
    edited = run_of((ask(f"You are the clerk. {RULES.replace('briefly', 'at length')}", "hi"), "ok"))
    (after,) = explain(edited, known=prompts_of(before))
    assert after.envelope.agent_id == before[0].envelope.agent_id
    assert agents(edited)[0] in after.aliases


@pytest.mark.parametrize(
    "pair",
    [
        ("You are the planner. {0}", "You are the critic. {0}"),
        ("You are Ada. {0}", "You are Bo. {0}"),
        ("You are a senior Python developer. {0}", "You are a senior Java developer. {0}"),
        ("{0} {0} Your name is Ada.", "{0} {0} Your name is Bo."),
        ("{0} {0} Act as the buyer.", "{0} {0} Act as the seller."),
        (
            "You are a helpful assistant. Summarise the text.",
            "You are a helpful assistant. Translate the text.",
        ),
        (
            "{0} {0} Find every flaw in the plan below.",
            "{0} {0} Write a cheerful poem about whatever comes next, in rhyme.",
        ),
        ("Review it.", "Plan it."),
        ("You are agent 1. {0}", "You are agent 2. {0}"),
    ],
)
def test_agents_that_share_most_of_a_prompt_stay_two(pair):
    first, second = envelopes(*(one.format(RULES) for one in pair))
    assert first.agent_id != second.agent_id


def test_one_prompt_with_other_tools_is_another_agent_unless_it_carries_on():
    asked = uses("search", {})
    run = run_of(
        (ask(AUTOGEN, "go", tools=[tool("search")]), asked),
        (ask(AUTOGEN, "go", asked, result("found")), "done"),
        (ask(AUTOGEN, "pay", tools=[tool("pay")]), "paid"),
    )
    first, second, third = agents(run)
    assert first == second != third


@pytest.mark.parametrize("answers", ["abcdef", "aaaaaa"])
@pytest.mark.parametrize("turns", [3, 4, 6])
def test_a_team_on_one_prompt_is_named_by_what_the_others_are_told(answers, turns):
    """As AutoGen has it: an agent's own messages have no name, and the others' come as named users."""
    team, said, exchanges = ["writer", "critic", "editor"] * 2, [], []
    for name, answer in zip(team[:turns], answers, strict=False):
        history = (assistant(text) if who == name else user(text, name=who) for who, text in said)
        exchanges.append((ask(AUTOGEN, user("Write.", name="user"), *history), answer))
        said.append((name, answer))
    found = agents(run_of(*exchanges))
    # Nobody is told the name of one that speaks only once, and last.
    assert found == (team[:turns] if turns > 3 else [*team[:2], envelopes(AUTOGEN)[0].agent_id])


def test_a_name_in_the_metadata_is_used():
    assert agents(run_of((ask(AUTOGEN, "hi", metadata={"agent": "triage"}), "ok"))) == ["triage"]


def responses(*requests):
    def exchange(number, fields):
        previous = {"previous_response_id": f"resp_{number - 1}"} if number else {}
        request = call({"model": "m", **previous, **fields}, "https://api.example.test/v1/responses")
        return request, {"id": f"resp_{number}", "output": []}

    return run_of(*(exchange(number, fields) for number, fields in enumerate(requests)))


def test_a_client_that_sends_its_prompt_once_is_one_agent():
    """As Codex does, after a call that only warms the connection."""
    prompt = {"input": [{"role": "developer", "content": "You are Codex."}, user("Fix it.")]}
    found = agents(responses({"input": []}, prompt, {"input": [user("Go on.")]}, {"input": [user("More.")]}))
    assert found == [envelopes("You are Codex.")[0].agent_id] * 4


def test_a_handoff_that_keeps_the_history_is_to_another_agent():
    prompts = ({"instructions": f"You are the {role}.", "input": "hi"} for role in ("greeter", "cashier"))
    assert len(set(agents(responses(*prompts)))) == 2


def test_an_id_from_format_1_still_names_its_agent():
    french, german = (f"You are a translator. Translate into {one}." for one in ("French", "German"))
    released = "translator-b348ef"
    assert envelopes("You are the judge. Be fair.")[0].agent_id == "judge-4fefb1"
    for sign in (released, released[-6:]):
        first, second = (one.agent_id for one in envelopes(french, german, names={"french": sign}))
        assert (first, second.rpartition("-")[0]) == ("french", "translator")
    run = run_of((ask(french, "hi"), "ok"))
    assert Selection(agent=released).takes(run.info, lambda: summarize(explain(run)))
