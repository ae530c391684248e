"""The rules that a miss offers: as narrow as what was seen, and never for a whole prompt."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from support.matching import matcher, matches, served, settings
from support.runs import URL, Builder, call
from tapeline_addons._matching.matcher import Matcher
from tapeline_addons._matching.times import moved_with_the_clock

A, B = "0b6f6c1e-5f0a-4c57-9d3e-2a61c7e4b980", "7d2c9a44-18be-4e0f-a6c3-95f0d1b27e63"
BOOKED, MOVED = "2031-03-01T10:00:00", "2031-04-01T10:00:00"
STARTED = datetime.now(UTC) - timedelta(days=40)
THEN, NOW = (f"{time:%Y-%m-%dT%H:%M:%S}Z" for time in (STARTED, STARTED + timedelta(days=40)))


def chat(*texts, url=f"{URL}/completions"):
    return call({"model": "m", "messages": [{"role": "user", "content": text} for text in texts]}, url)


def miss(recorded, live, rules=""):
    run = Builder().step(recorded, b"ok").run()
    # As long ago as THEN is before NOW, however long the tests have been running.
    run.info = replace(run.info, started=datetime.now(UTC) - timedelta(days=40))
    return served(Matcher(run, settings(rules)), live)


@pytest.mark.parametrize(
    ("recorded", "live"),
    [
        (chat("Book Oslo."), chat("Book Bergen.")),
        (chat("yes"), chat("no")),
        (chat("42"), chat("43")),
        (chat("2 failed"), chat("3 failed")),
        (chat("Pay 50 EUR"), chat("Pay 500 EUR")),
        (chat("a"), chat("a", "b")),
        (chat("agent-1, agent-2"), chat("agent-2, agent-1")),
        (chat(f"first {A}", f"then {B}"), chat(f"first {B}", f"then {A}")),
        (chat(f"Now: {THEN}. Book Oslo."), chat(f"Now: {NOW}. Book Bergen.")),
        (call({"prompt": "cats"}), call({"prompt": "dogs"})),
        (call({"custom": "two words"}), call({"custom": "other words"})),
        (call({"model": "gpt-4"}), call({"model": "gpt-5"})),
        (call({"account": 2012345678}), call({"account": 1700000001})),
        (chat(f"Book {BOOKED}"), chat(f"Book {MOVED}")),
        (chat("Refund order ORD-1001"), chat("Refund order ORD-2002")),
        (chat(A), chat(B)),
        (call(url=f"{URL}/PROJ-1234", method="DELETE"), call(url=f"{URL}/PROD-1", method="DELETE")),
        (call(b"plain"), call(b"other")),
        (call(url=f"{URL}/cats"), call(url=f"{URL}/dogs")),
        (call(url=f"{URL}/a"), chat("hello", url="https://other.test/v1/chat/completions")),
        (call(url=f"{URL}/a"), call(url="https://api.example.test/drop")),
        (call(url=f"{URL}/a"), call(url="https://other.test/rows", method="DELETE")),
    ],
)
def test_no_rule_is_offered_for_what_may_be_a_real_change(recorded, live):
    found = miss(recorded, live)
    assert (found.rule, [change.slot for change in found.changes if change.slot]) == (None, [])


def test_a_write_that_is_repeated_gets_no_rule_and_telemetry_gets_one():
    playing = matcher(Builder().step(call("pay"), b"ok"))
    served(playing, call("pay"))
    assert served(playing, call("pay")).rule is None
    assert "background" in served(playing, call("hit", "https://stats.test/collect")).rule


@pytest.mark.parametrize(
    "request_with",
    [
        lambda now, booked: chat(f"Now: {now}. Book {booked}."),
        lambda now, booked: chat(f"{now} is now, and {booked} is booked"),
        lambda now, booked: chat(f"The clock says time: {now}. Booked time: {booked}"),
        lambda now, booked: chat(f"Time: {now}", f"Time: {booked}"),
        lambda now, booked: call({"sent": now, "start": booked}),
        lambda now, booked: call({"times": [now, booked]}),
        lambda now, booked: call(url=f"{URL}?at={now}&start={booked}"),
    ],
)
def test_a_rule_takes_the_value_that_varied_and_not_its_like_beside_it(request_with):
    recorded, live = request_with(THEN, BOOKED), request_with(NOW, BOOKED)
    rule = miss(recorded, live).rule
    assert matches(recorded, live, rule)
    assert not matches(recorded, request_with(NOW, MOVED), rule)


def test_a_rule_holds_at_its_own_endpoint():
    rule = miss(chat(f"At {THEN}"), chat(f"At {NOW}")).rule
    assert not matches(*(chat(f"At {time}", url=f"{URL}/book") for time in (THEN, NOW)), rule)


def test_one_offer_covers_several_kinds_in_a_text():
    recorded, live = (
        chat(f"Job {A} in /tmp/tmpab12cd34 at {THEN}"),
        chat(f"Job {B} in /tmp/tmpzz99yy88 at {NOW}"),
    )
    assert matches(recorded, live, miss(recorded, live).rule)


def test_a_long_list_of_ids_is_compared_with_its_own_step_and_gets_one_rule():
    def ids():
        return call({"ids": [str(uuid.uuid4()) for _ in range(50)]})

    found = served(matcher(Builder().step(ids(), b"ok").step(call({"docs": "x"}), b"ok")), ids())
    assert (found.step, found.rule.count("[[match.slots]]")) == (1, 1)


def test_a_rule_goes_for_every_index_once_it_is_needed_at_two():
    def turns(time, count):
        return chat(*(f"Sent: {time}" for _ in range(count)))

    first = miss(turns(THEN, 1), turns(NOW, 1)).rule
    second = miss(turns(THEN, 2), turns(NOW, 2), first).rule
    assert ("[0]" in first, "[*]" in second) == (True, True)
    assert matches(turns(THEN, 9), turns(NOW, 9), first + second)


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%A, %B %d, %Y", "%d/%m/%Y", "%Y-%m-%dT%H:%MZ", "%a %b %d %H:%M:%S %Y", "%H:%M:%S", "%s"],
)
def test_a_clock_read_is_one_that_moved_as_far_as_the_clock(form):
    started, now = datetime(2026, 3, 14, 12, tzinfo=UTC), datetime(2026, 4, 20, 12, 30, tzinfo=UTC)

    def is_clock(ahead):
        recorded, live = (f"{time:{form}}" for time in (started + timedelta(3), now + ahead))
        return moved_with_the_clock(recorded, live, started, started + timedelta(seconds=5), now)

    assert (is_clock(timedelta(3)), is_clock(timedelta(9, hours=3))) == (True, False)
