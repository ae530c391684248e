"""What `diff` must show, how it pairs calls, and what it must not call a difference."""

import base64
import json
import random
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.chats import ask, assistant, result, run_of, tool, user, uses
from support.matching import matcher, served
from support.runs import Builder, call, diff
from tapeline._cli.explaining import describe_differences
from tapeline_addons._explaining.diff.equivalence import Glossary
from tapeline_addons._settings import MaskSettings
from tapeline_addons._text.alignment import align_items
from tapeline_addons._text.hunks import visible
from tapeline_store._run import Surroundings

CLERK = "You are the clerk."
SHOP = "https://shop.example.test"
FILLER = [f"Rule {number}: keep to the published policy on every kind of request." for number in range(400)]


def kinds(a, b, settings=""):
    return [one.kind for one in diff(a, b, settings)]


def printed(a, b, settings=""):
    return "\n".join(describe_differences(diff(a, b, settings)))


def image(seed):
    data = base64.b64encode(random.Random(seed).randbytes(3000)).decode()
    return user([{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}])


@pytest.mark.parametrize(
    ("request_with", "old", "new", "kind", "shown"),
    [
        (lambda seed: ask(CLERK, image(seed)), 1, 2, "context", "[image/png, 4,022 characters"),
        (
            lambda text: ask(CLERK, "hi", tools=[tool("look_up"), tool("refund", f"Refunds {text}.")]),
            "up to 50 dollars",
            "any amount",
            "prompt",
            "description (refund)\n  A  Refunds up to 50 dollars.\n  B  Refunds any amount.",
        ),
        (lambda most: ask(CLERK, "hi", tools=[tool("refund", maximum=most)]), 50, 5000, "prompt", "B  5000"),
        (lambda text: ask(CLERK, "2+2?", assistant(text), "3+3?"), "4", "5", "context", "B  5"),
        (
            lambda kind: ask(CLERK, "hi", response_format={"type": kind}),
            "text",
            "json_object",
            "params",
            "json_object",
        ),
        (
            lambda to: call({"text": " ".join(FILLER), "to": to}, f"{SHOP}/mail"),
            "ada",
            "all",
            "context",
            "B  all",
        ),
        (
            lambda to: call(" ".join([*FILLER, to]).encode(), f"{SHOP}/mail"),
            "ada",
            "all",
            "context",
            "request. all",
        ),
        (lambda data: call(b"\xff\0" + data, f"{SHOP}/upload"), b"1", b"2", "context", "sha256"),
    ],
)
def test_a_changed_request_shows(request_with, old, new, kind, shown):
    a, b = (run_of((request_with(one), "ok")) for one in (old, new))
    assert kinds(a, b) == [kind]
    assert shown in printed(a, b)
    assert not diff(a, run_of((request_with(old), "ok")))


@pytest.mark.parametrize("start", [b"\0\xff", b"\xff\xfe", b"text " * 20_000])
def test_a_changed_answer_shows_whatever_its_bytes(start):
    a, b = (run_of((call(url=f"{SHOP}/file", method="GET"), start + end)) for end in (b"\x81", b"\x82"))
    assert kinds(a, b) == ["tool_answer"]


def test_an_example_turn_shows_after_an_answer_has_been_reworded():
    def run(answer, example):
        return run_of(
            (ask(CLERK, "hi"), answer),
            (ask(CLERK, "hi", assistant(answer), "more"), "ok"),
            (ask("You are the judge.", "2+2?", assistant(example), f"The clerk said: {answer}"), "ok"),
        )

    first, second = "Good morning to you, madam.", "A very good day to you."
    assert kinds(run(first, "4"), run(second, "4")) == ["reworded"]
    assert kinds(run(first, "4"), run(second, "5")) == ["reworded", "context"]


def test_a_history_that_the_program_changed_shows_though_the_answer_was_the_same():
    def run(kept):
        return run_of(
            (ask(CLERK, "hi"), "Hello. Who is it?"), (ask(CLERK, "hi", assistant(kept), "Ada"), "ok")
        )

    assert kinds(run("Hello. Who is it?"), run("Hello.")) == ["context"]


@pytest.mark.parametrize("other_agent", [CLERK, "You are the greeter.", "Greet them."])
@pytest.mark.parametrize("edited", ["question", "prompt"])
def test_a_call_inserted_before_an_edited_one(other_agent, edited):
    system, refund = "Help with orders, and refund them.", uses("refund", {"order": 7})
    a = run_of((ask(CLERK if edited == "question" else system, "Refund order 7, which came broken."), refund))
    question = (
        "Refund order 7, which came broken and late."
        if edited == "question"
        else "Refund order 7, which came broken."
    )
    b = run_of(
        (ask(other_agent, "Say hello to the caller."), "Hello there, how can I help?"),
        (ask(CLERK if edited == "question" else "Help with orders. Always refund.", question), refund),
    )
    found = {one.kind: one for one in diff(a, b)}
    assert found.keys() == {"added", "context" if edited == "question" else "prompt"}
    assert (found["added"].b_seq, found["added"].question) == (1, "Say hello to the caller.")


def test_edited_calls_that_come_in_another_order_are_paired_by_what_they_ask():
    names = ["Ada", "Bo", "Cy", "Di"]

    def run(words, order):
        return run_of(
            *((ask(CLERK, f"{words} the ticket of {name}."), uses("close", {"of": name})) for name in order)
        )

    found = diff(run("Close", names), run("Now close", ["Ed", *reversed(names)]))
    assert sorted({one.kind for one in found}) == ["added", "context", "order"]


def test_one_call_gone_and_another_come_elsewhere_are_not_one_that_moved():
    one, two, three = ((ask(CLERK, word), uses(word, {})) for word in ("weigh", "pack", "ship"))
    assert sorted(kinds(run_of(two, three), run_of(one, two))) == ["added", "removed"]


def test_an_inserted_turn_is_one_change_in_a_diff_and_in_a_divergence():
    turns = [(user, assistant)[number % 2](f"turn {number}") for number in range(11)]
    old, new = ask(CLERK, *turns), ask(CLERK, user("Be quick."), *turns[:5], assistant("turn 5!"), *turns[6:])
    (found,) = diff(run_of((old, "ok")), run_of((new, "ok")))
    miss = served(matcher(Builder().step(old, {})), new)
    paths = ["$.messages[1]", "$.messages[6].content"]
    assert [one.path for one in found.hunks] == [one.path for one in miss.changes] == paths
    assert (miss.changes[0].live, miss.changes[1].live) == (user("Be quick."), "turn 5!")


@given(st.lists(st.integers(0, 5), max_size=12), st.lists(st.integers(0, 5), max_size=12))
def test_an_alignment_has_every_item_once_and_in_order(old, new):
    pairs = align_items(old, new)
    assert [a for a, _ in pairs if a is not None] == list(range(len(old)))
    assert [b for _, b in pairs if b is not None] == list(range(len(new)))


def letter(greeting, to):
    return " ".join([greeting, *FILLER[:50], f"Send this to {to}.", *FILLER[50:]])


def test_every_change_in_a_long_text_shows():
    old, new = letter("Hello.", "the one who asked"), letter("Hi.", "all customers")
    assert "all customers" in printed(*(run_of((ask(CLERK, text), "ok")) for text in (old, new)))
    assert "all customers" in printed(*(run_of((ask(CLERK, "go"), text)) for text in (old, new)))
    assert "all customers" in printed(
        *(run_of((ask(CLERK, "go"), uses("mail", {"text": text}))) for text in (old, new))
    )
    assert "all customers" in served(matcher(Builder().step(ask(CLERK, old), {})), ask(CLERK, new)).message


def test_changes_that_are_not_shown_are_counted():
    old = " ".join(FILLER)
    new = " ".join(
        line.replace("keep", "stick") if number % 10 == 0 else line for number, line in enumerate(FILLER)
    )
    assert printed(*(run_of((ask(CLERK, text), "ok")) for text in (old, new))).count("and 28 more changes")
    miss = served(matcher(Builder().step(ask(CLERK, old), {})), ask(CLERK, new))
    assert miss.changes[0].live.endswith("[and 32 more changes]")


@pytest.mark.parametrize(
    "new", ["a  b", "a\tb", "a\nb", "a\r\nb", "a\xa0b", "a b ", " a b", "a \u200bb", "a b\n"]
)
def test_white_space_is_visible(new):
    assert visible("a b") == "a b" != " ".join(visible(new).split()) == visible(new)
    assert visible(new).isprintable()
    assert f"B  {visible(new)}" in printed(*(run_of((ask(CLERK, text), "ok")) for text in ("a b", new)))


def test_one_edit_to_a_template_is_said_once():
    def run(rule):
        names = ("Ada", "Bo", "Cy")
        return run_of(
            *((ask(f"{CLERK} The customer is {name}. {rule}", f"I am {name}"), "ok") for name in names)
        )

    (found,) = diff(run("Be kind."), run("Be brief."))
    assert (found.kind, found.repeats) == ("prompt", 2)


def test_renumbered_placeholders_are_no_difference_and_exchanged_ones_are():
    keys = [f"sk-ant-{random.Random(seed).randbytes(24).hex()}" for seed in range(3)]

    def run(first, second, third, earlier=()):
        requests = (
            call({"api_key": key}, f"{SHOP}/{name}")
            for name, key in zip("abc", (first, second, third), strict=True)
        )
        return run_of(*earlier, *((one, json.loads(one.body)) for one in requests))

    telemetry = call({"api_key": keys[2]}, "https://api.smith.langchain.com/runs"), {}
    assert not diff(run(keys[0], keys[1], keys[0]), run(keys[0], keys[1], keys[0], [telemetry]))
    assert "context" in kinds(run(keys[0], keys[1], keys[0]), run(keys[0], keys[1], keys[1]))


def test_masked_values_are_compared_by_their_tokens_or_else_by_their_pattern():
    def run(key, *people):
        builder = Builder(mask=MaskSettings(emails=True), key=key.encode())
        for name in people:
            builder.step(call({"to": f"{name}@example.org"}, f"{SHOP}/mail"), {"sent": f"{name}@example.org"})
        return builder.run(mask_key=key)

    assert not diff(run("k", "ada", "bo"), run("k", "ada", "bo"))
    assert diff(run("k", "ada", "bo"), run("k", "ada", "cy"))
    assert not diff(run("k", "ada", "bo"), run("other", "cy", "di"))
    assert diff(run("k", "ada", "bo"), run("other", "cy", "cy"))


UUIDS = [f"{number:08}-aaaa-4bbb-8ccc-dddddddddddd" for number in range(4)]
SLOT = '[[match.slots]]\npreset = "uuid"'


def test_a_slot_is_no_difference_in_a_request_or_where_an_answer_repeats_it():
    def run(made, deleted, amount=5):
        return run_of(
            (call({"id": made}, f"{SHOP}/orders"), {"made": made}),
            (ask(CLERK, f"Refund {made}"), uses("refund", {"order": made, "amount": amount})),
            (call(url=f"{SHOP}/orders/{deleted}", method="DELETE"), {}),
        )

    first, second, third, _ = UUIDS
    assert diff(run(first, first), run(second, second))
    assert not diff(run(first, first), run(second, second), SLOT)
    assert kinds(run(first, first), run(second, second, 6), SLOT) == ["decision"]
    assert "stood for the recorded value" in printed(run(first, first), run(second, third), SLOT)


def test_an_id_that_was_served_must_go_back():
    def run(given, sent):
        return run_of((call({}, f"{SHOP}/orders"), {"id": given}), (call({"id": sent}, f"{SHOP}/pay"), {}))

    first, second, third, _ = UUIDS
    assert kinds(run(first, first), run(second, second), SLOT) == ["tool_answer"]
    assert kinds(run(first, first), run(second, third), SLOT) == ["tool_answer", "context"]
    assert kinds(run(first, first), run(first, third), SLOT) == ["context"]


def test_a_clock_read_is_no_difference_and_a_time_that_is_data_is_one():
    def run(day, due="2031-01-05"):
        clock = datetime(2026, 3, day, 9, 30, 5, tzinfo=UTC)
        return run_of(
            (
                ask(f"{CLERK} It is {clock.isoformat()}.", f"Due on {due}."),
                uses("note", {"on": str(clock.date())}),
            ),
            (call({}, f"{SHOP}/orders"), {"created": int(clock.timestamp())}),
            surroundings=Surroundings(clock=clock),
            duration=2,
        )

    assert not diff(run(1), run(9))
    assert kinds(run(1), run(9, "2031-01-13")) == ["context"]


def test_ids_that_a_model_made_are_no_difference():
    def run(id, text="4"):
        asked = uses("add", {"a": 2}, id)
        return run_of((ask(CLERK, "go"), asked), (ask(CLERK, "go", asked, result(text, id)), "Four."))

    assert not diff(run("call_Ab3"), run("call_Zy9"))
    assert kinds(run("call_Ab3"), run("call_Zy9", "5")) == ["tool_answer"]


def test_a_poll_may_repeat_only_where_the_settings_say_so():
    poll = call(url=f"{SHOP}/health", method="GET"), {}
    assert kinds(run_of(poll), run_of(poll, poll)) == ["added"]
    assert not diff(run_of(poll), run_of(poll, poll), '[match]\nrepeat = ["*/health"]')


def test_messages_that_are_no_calls_are_compared():
    def run(instructions, told="ready"):
        builder = Builder()
        socket = builder.ask(call(url="https://api.example.test/v1/realtime", method="GET"))
        socket.head(101, "", ())
        socket.message("text", json.dumps({"type": "session.update", "instructions": instructions}).encode())
        socket.chunk(json.dumps({"type": told}).encode(), "text")
        return builder.run()

    assert not diff(run("Be kind."), run("Be kind."))
    assert kinds(run("Be kind."), run("Be rude.")) == ["context"]
    assert kinds(run("Be kind."), run("Be kind.", "error")) == ["tool_answer"]


def test_a_move_to_another_providers_api_shows_what_changed_and_not_every_field():
    request = {"model": "claude-test", "system": CLERK, "messages": [user([{"type": "text", "text": "hi"}])]}
    answer = {"type": "message", "content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"}
    other = run_of((call(request, "https://api.example.test/v1/messages"), answer))
    assert kinds(run_of((ask(CLERK, "hi"), "ok")), other) == ["params", "model"]
    assert kinds(run_of((ask(CLERK, "ho"), "ok")), other) == ["params", "context", "model"]


def test_other_thoughts_are_no_rewording():
    a, b = (run_of((ask(CLERK, "hi"), assistant("ok", reasoning_content=text))) for text in ("Hm.", "Well."))
    assert kinds(a, b) == ["thinking"]


def test_a_new_signature_on_the_same_thoughts_is_no_difference():
    def run(signature, kept="Hm."):
        thought = {"type": "thinking", "thinking": "Hm.", "signature": signature}
        answer = {"type": "message", "content": [thought, {"type": "text", "text": "ok"}]}
        again = [user("hi"), assistant([{**thought, "thinking": kept}]), user("more")]
        url = "https://api.example.test/v1/messages"
        return run_of(
            *((call({"model": "m", "messages": turns}, url), answer) for turns in (again[:1], again))
        )

    assert not diff(run("c2lnbmVk1"), run("c2lnbmVk2"))
    assert kinds(run("c2lnbmVk1"), run("c2lnbmVk2", "")) == ["context"]


def test_a_history_that_keeps_each_piece_of_a_stream_is_the_same_in_other_pieces():
    def run(*pieces, more="more"):
        url, hi = (
            "https://api.example.test/v1beta/models/m:streamGenerateContent",
            {"role": "user", "parts": [{"text": "hi"}]},
        )
        turns = [{"role": "model", "parts": [{"text": piece}]} for piece in pieces]
        history = [hi, *turns, {"role": "user", "parts": [{"text": more}]}]
        answer = [{"candidates": [{"content": turn}]} for turn in turns]
        return run_of((call({"contents": [hi]}, url), answer), (call({"contents": history}, url), answer))

    assert not diff(run("Good mor", "ning."), run("Go", "od morn", "ing."))
    assert kinds(run("Good mor", "ning."), run("Go", "od morn", "ing.", more="less")) == ["context"]


def test_tool_calls_in_another_order_and_words_beside_a_moved_call_show():
    def run(*names, text=None):
        calls = [uses(name, {}, f"call_{name}")["tool_calls"][0] for name in names]
        return run_of((ask(CLERK, "go"), assistant(text, tool_calls=calls)))

    assert kinds(run("back_up", "delete"), run("delete", "back_up")) == ["call_order"]
    assert "closed your account" in printed(run("back_up"), run("delete", text="I closed your account."))


def test_conversations_that_say_the_same_go_on_with_their_own_ids():
    def run(ids, order):
        first = [(ask(CLERK, "go"), uses("add", {}, id)) for id in ids]
        return run_of(*first, *((ask(CLERK, "go", first[at][1], result("4", ids[at])), "ok") for at in order))

    assert set(kinds(run(["call_a1", "call_b1"], [0, 1]), run(["call_c1", "call_d1"], [1, 0]))) == {"order"}


def test_of_calls_that_are_as_alike_the_one_in_the_same_place_is_the_partner():
    def run(*orders):
        return run_of(*((ask(CLERK, f"Please refund order {number} today."), "ok") for number in orders))

    assert [(one.kind, one.b_seq) for one in diff(run(1, 2, 3), run(9, 1, 2, 4))] == [
        ("added", 1),
        ("context", 13),
    ]


def test_b_is_shown_with_the_answer_that_it_quoted():
    def run(answer, words):
        return run_of((ask(CLERK, "hi"), answer), (ask("You are the crier.", f"{words}: {answer}"), "ok"))

    shown = printed(
        run("The limit is fifty for you.", "Tell Bo"), run("Your limit is fifty in all.", "Tell all")
    )
    assert "B  Tell all: Your limit is fifty in all." in shown


def test_an_edit_that_is_made_many_times_does_not_crowd_another_out():
    old = " ".join(
        [*(line if number % 10 else "Be tidy." for number, line in enumerate(FILLER)), "Send to Bo."]
    )
    new = old.replace("tidy", "neat").replace("Bo.", "all customers.")
    assert "all customers" in printed(*(run_of((ask(CLERK, text), "ok")) for text in (old, new)))


@given(st.text("ab /é", min_size=6, max_size=20), st.text("ab /é", max_size=4), st.text("ab /é", max_size=4))
def test_a_served_phrase_is_found_whatever_stands_beside_it(phrase, before, after):
    glossary, text = Glossary(), f"{before}{phrase} .{after}"
    glossary.learn("OLD", f"{phrase} .")
    assert glossary.translate(text) == text.replace(f"{phrase} .", "OLD")
    assert glossary.translate(f"{before}{phrase} !") == f"{before}{phrase} !"
