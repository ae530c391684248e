"""What may differ with no rule, because the run is the evidence. Beside each, a real change is caught."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from support.matching import replayed, served, settings
from support.runs import Builder, call, info
from tapeline._program.java import tool_options
from tapeline_addons._matching.matcher import Matcher
from tapeline_addons._matching.times import TIME, Window, is_within
from tapeline_addons._workspace import attachments
from tapeline_store._run import Surroundings

THEN = datetime(2025, 11, 21, 14, 30, 7, 250000, UTC)
SOON = THEN + timedelta(seconds=5)
#: The replay's clock has run further than the recording ever did.
LATER = THEN + timedelta(minutes=7, seconds=13)
THERE = Surroundings(clock=THEN, cwd="/home/ann/shop", home="/home/ann", temp="/tmp")
MADE, REMADE = "19bfd84" + "a" * 33, "e4191fb" + "b" * 33
TREE = {"git": None, "files": {}, "ignored": [], "stamps": {}}
MESSAGES = "https://api.example.test/v1/messages"


def playing(*steps, live=None, rules="", workspace=False, changes=None, version=2, builder=None):
    """Each step is a request, or a request and its answer."""
    builder = builder or Builder()
    for number, step in enumerate(steps):
        builder.step(*(step if isinstance(step, tuple) else (step, {"answer": number})))
    builder.capture.close()
    there = replace(THERE, workspace=THERE.cwd * workspace)
    done = {"files": changes or {}, "commits": {MADE: "Fix"}, "branch": ""}
    facts = replace(info(version=version, surroundings=there, duration=10), started=THEN)
    matcher = Matcher(
        builder.log.run(facts, attachments.encode(TREE, done) if workspace else {}), settings(rules)
    )
    matcher.allowances.begin(live or replace(there, clock=LATER))
    return matcher


def verdict(recorded, sent, **options):
    report = replayed(playing(recorded, **options), sent)
    return report.divergences[0].kind if report.divergences else report.leniencies


def said(text):
    return call({"messages": [{"role": "user", "content": text}]}, MESSAGES)


def printed(output, call_id="a", after=()):
    result = {"type": "tool_result", "tool_use_id": call_id, "content": output}
    return call({"messages": [{"role": "user", "content": [result]}, *after]}, MESSAGES)


FORMS = [
    "%Y-%m-%dT%H:%M:%S.%f",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%dT%H:%M:%S+00:00",
    "%Y-%m-%d %H:%M",
    "%Y%m%dT%H%M%SZ",
    "%Y%m%d_%H%M%S",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%a %b %d %H:%M:%S UTC %Y",
    "%A, %B %d, %Y at %I:%M %p",
    "%d/%m/%Y, %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%H:%M:%S",
]


@pytest.mark.parametrize("form", FORMS)
def test_a_clock_read_matches_and_a_booking_beside_it_does_not(form):
    def request(now, booked):
        return said(f"It is {now:{form}}. Book {booked:{form}}.")

    booked = THEN + timedelta(hours=3)
    assert verdict(request(SOON, booked), request(LATER, booked)) == {"clock_read": 1}
    assert verdict(request(SOON, booked), request(LATER, booked + timedelta(minutes=1))) == "changed"
    assert verdict(request(SOON, booked), request(booked, booked)) == "changed"
    assert verdict(request(booked, booked), request(LATER, booked)) == "changed"


@pytest.mark.parametrize("spell", [int, float, lambda t: int(t * 1000), lambda t: f"call_{int(t * 1000)}_0"])
def test_seconds_since_1970_are_a_clock_read_and_an_account_number_is_not(spell):
    def request(now, account=1700000001):
        return call({"at": spell(now.timestamp()), "account": account})

    assert verdict(request(SOON), request(LATER)) == {"clock_read": 1}
    assert verdict(request(SOON), request(LATER, 1700000002)) == "changed"


#: The last ten digits of this one read as seconds since 1970.
PLAIN_ID, ID_LIKE_A_TIME = "817eeaf2-81da-4de0-bb47-ca20e2031164", "817eeaf2-81da-4de0-bb47-ca2092031164"


@pytest.mark.parametrize("text", ["Job {id} at {now}, due {due}", "Due {due}: at {now}, job {id}"])
@pytest.mark.parametrize(("old", "new"), [(PLAIN_ID, ID_LIKE_A_TIME), (ID_LIKE_A_TIME, PLAIN_ID)])
def test_a_random_id_that_looks_like_a_time_does_not_hide_the_clock_read_beside_it(text, old, new):
    def request(job, now, due="2027-01-01"):
        return said(text.format(id=job, now=now.isoformat(), due=due))

    rules = '[[match.slots]]\npreset = "uuid"'
    assert verdict(request(old, SOON), request(new, LATER), rules=rules)["clock_read"] == 1
    assert verdict(request(old, SOON), request(new, LATER, "2027-01-02"), rules=rules) == "changed"
    (miss,) = replayed(playing(request(old, SOON)), request(new, LATER)).divergences[:1]
    assert [one.slot.preset for one in miss.suspects] == ["uuid"]


def test_this_time_in_three_days_is_a_clock_read_and_in_four_is_not():
    def due(now, days):
        return said(f"Due {(now + timedelta(days)).isoformat()}")

    assert verdict(due(SOON, 3), due(LATER, 3)) == {"clock_read": 1}
    assert verdict(due(SOON, 3), due(LATER, 4)) == "changed"
    assert verdict(said("At 2025-11-24 14:30:00"), said("At 2025-11-24 14:37:00")) == "changed"


def test_a_time_that_a_server_gave_must_go_back_unchanged():
    given_time, now = f"{SOON:%Y-%m-%dT%H:%M:%SZ}", f"{LATER:%Y-%m-%dT%H:%M:%SZ}"
    matcher = playing((call({"ask": 1}), {"free_at": given_time}), said(given_time))
    assert replayed(matcher, call({"ask": 1}), said(now)).divergences[0].kind == "changed"

    stamped = {"model": "m", "created": int(SOON.timestamp())}
    matcher = playing((call({"ask": 1}), stamped), call({"at": int(SOON.timestamp())}))
    assert replayed(matcher, call({"ask": 1}), call({"at": int(LATER.timestamp())})).verdict == "clean"


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%A, %B %d, %Y", "%d %b %Y", "%d.%m.%Y", "%m/%d/%Y"])
def test_todays_date_matches_under_a_live_clock_with_a_note(form):
    today = THEN + timedelta(400)
    live = replace(THERE, clock=today)
    report = replayed(playing(said(f"Today: {THEN:{form}}"), live=live), said(f"Today: {today:{form}}"))
    assert (report.verdict, "today's date" in report.notes[0]) == ("clean", True)
    assert verdict(said(f"{THEN:{form}}"), said(f"{today + timedelta(2):{form}}"), live=live) == "changed"


def test_a_version_1_run_gets_no_allowance():
    assert verdict(said(SOON.isoformat()), said(LATER.isoformat()), version=1) == "changed"


def test_polls_are_answered_in_order_whatever_second_the_clock_shows():
    def poll(seconds):
        return call({"at": f"{THEN + timedelta(seconds=seconds):%H:%M:%S}"})

    matcher = playing(poll(0), poll(1), poll(2), live=replace(THERE, clock=THEN + timedelta(seconds=1)))
    assert [json.loads(served(matcher, poll(1)))["answer"] for _ in range(3)] == [0, 1, 2]
    assert served(matcher, poll(1)).kind == "used_up"


def test_requests_in_flight_together_that_differ_only_in_their_clocks_are_twins():
    builder = Builder()
    asked = [builder.ask(said(moment.isoformat())) for moment in (THEN, SOON)]
    for number, exchange in enumerate(asked):
        builder.answer(exchange, {"answer": number})
    report = replayed(playing(builder=builder), *[said(LATER.isoformat())] * 2)
    assert (report.verdict, report.leniencies["twin"]) == ("clean", 1)


@given(
    st.datetimes(datetime(2018, 1, 1), datetime(2038, 1, 1)), st.sampled_from(FORMS[:-1]), st.integers(2, 500)
)
def test_a_written_time_is_found_whole_and_lies_only_in_its_own_run(moment, form, hours):
    moment = moment.replace(tzinfo=UTC)
    (found,) = TIME.findall(f"at {moment:{form}}.")
    other = moment + timedelta(hours=hours)
    assert is_within(found, Window(moment, moment, UTC))
    assert not is_within(found, Window(other, other, UTC))


@given(st.text("0123456789:-/. TZ+JanMPM,", max_size=40))
def test_whatever_looks_like_a_time_can_be_asked_about(text):
    assert all(is_within(one, Window(THEN, THEN, UTC)) in (True, False) for one in TIME.findall(text))


def test_another_folder_stands_for_the_recorded_one_and_is_written_back():
    live = replace(THERE, cwd="/builds/shop", home="/builds")
    step = (said("You are in /home/ann/shop."), {"edit": "/home/ann/shop/calc.py"})
    answer = served(playing(step, live=live), said("You are in /builds/shop."))
    assert json.loads(answer) == {"edit": "/builds/shop/calc.py"}
    assert verdict(said("/home/ann/shop/a.py"), said("/builds/shop/a.py"), live=live) == {"path": 1}
    assert verdict(said("/home/ann/shop/a.py"), said("/builds/shop/b.py"), live=live) == "changed"
    assert verdict(said("/home/ann/shop"), said("/builds/shop2"), live=live) == "changed"


LISTING = "total {}\ndrwxr-xr-x {} .\n-rw-r--r-- 1 {} calc.py"
#: What a tool printed, the same with other noise, and with a real change beside that noise.
NOISE = [
    ("2 failed in 0.03s", "2 failed in 1.20s", "3 failed in 1.20s"),
    ("timeout: 100ms, rtt 3ms", "timeout: 100ms, rtt 4ms", "timeout: 900ms, rtt 3ms"),
    (
        "cc -c a.c\nok",
        "make: Warning: File 'a.c' has modification time 4 s in the future\ncc -c a.c\nok\n"
        "make: warning:  Clock skew detected.  Your build may be incomplete.",
        "make: Warning: File 'a.c' has modification time 4 s in the future\nok",
    ),
    ("ok (12 ms)", "ok (1.1 s)", "not ok (9 ms)"),
    ("real\t0m0.004s", "real\t1m2.310s", "user\t0m0.004s"),
    ("timeout = 30s, took 2s", "timeout = 30s, took 3s", "timeout = 60s, took 3s"),
    ('{"duration_ms": 4, "rows": 1}', '{"duration_ms": 17, "rows": 1}', '{"duration_ms": 17, "rows": 2}'),
    ('"a\\n1 passed in 0.1s"', '"a\\n1 passed in 0.2s"', '"b\\n1 passed in 0.2s"'),
    ("PGID: 6038, exit 0", "PGID: 17, exit 0", "PGID: 17, exit 1"),
    ("<Cart at 0x7f3a9c01>", "<Cart at 0x7e11aa90>", "<Order at 0x7e11aa90>"),
    ("/tmp/tmpk3j_x9ab/a", "/tmp/tmpzzqqwwee/a", "/tmp/tmpzzqqwwee/b"),
    ("/tmp/build-a8F3kQ/out", "/tmp/build-Zk29pw/out", "/tmp/cache/out"),
    ("/pytest-of-ann/pytest-0/test_a0", "/pytest-of-ci/pytest-12/test_a0", "/pytest-of-ci/pytest-12/test_b0"),
    (f"{SOON:%F %T} up to 18:00", f"{LATER:%F %T} up to 18:00", f"{LATER:%F %T} up to 19:00"),
    ("index 12ab34c..56de78f\n+a", "index 12ab34c..0000aaa\n+a", "index 12ab34c..0000aaa\n+b"),
    (
        LISTING.format(24, "3 ann  staff 4096 Nov 21 14:02", "ann  staff   32 Nov 21 14:02"),
        LISTING.format(8, "1 root root 60 Dec 26  2026", "root root 32 Dec 26  2026"),
        LISTING.format(8, "1 root root 60 Dec 26  2026", "root root 33 Dec 26  2026"),
    ),
]


@pytest.mark.parametrize(("recorded", "noisy", "changed"), NOISE)
def test_a_result_is_compared_less_its_noise(recorded, noisy, changed):
    assert set(verdict(printed(recorded), printed(noisy), workspace=True)) <= {"noise", "clock_read"}
    assert verdict(printed(recorded), printed(changed), workspace=True) == "drift"


@pytest.mark.parametrize(("recorded", "noisy", "_"), [one for one in NOISE if "up to" not in one[0]])
def test_noise_is_nothing_in_a_prompt_or_without_a_workspace(recorded, noisy, _):
    assert verdict(said(recorded), said(noisy), workspace=True) == "changed"
    assert verdict(printed(recorded), printed(noisy)) == "changed"


@pytest.mark.parametrize("workspace", [True, False])
@pytest.mark.parametrize("own", ["", "-Xmx1g "])
def test_the_options_that_we_gave_java_are_no_difference(own, workspace):
    def java(port, rest="BUILD OK", own=own):
        ours = tool_options(Path(f"/var/run{port}/ca.p12"), f"http://127.0.0.1:{port}")
        return printed(f"Picked up JAVA_TOOL_OPTIONS: {own}{ours}\n{rest}")

    without_ours = printed(f"Picked up JAVA_TOOL_OPTIONS: {own.strip()}\n" * bool(own) + "BUILD OK")
    for recorded in (java(4001), without_ours):
        assert set(verdict(recorded, java(5002), workspace=workspace)) == {"noise"}
        for changed in (java(5002, "BUILD FAILED"), java(5002, own="-Xmx2g ")):
            assert verdict(recorded, changed, workspace=workspace) in ("drift", "changed")


def test_output_in_a_later_turn_may_have_noise_and_may_then_be_quoted():
    def turn(output):
        turns = [("user", "Fix it."), ("assistant", "Done."), ("user", output)]
        return call({"messages": [{"role": role, "content": text} for role, text in turns]}, MESSAGES)

    def report(*requests):
        return replayed(playing(turn("1 failed in 0.1s"), said("Sum up: 0.1s"), workspace=True), *requests)

    assert report(turn("1 failed in 0.2s"), said("Sum up: 0.2s")).leniencies == {"noise": 1}
    assert report(turn("1 failed in 0.2s"), said("Sum up: 0.3s")).verdict == "diverged"
    assert report(turn("2 failed in 0.2s")).divergences[0].kind == "changed"


def test_a_new_commits_hash_is_paired_for_good_and_written_back():
    def matcher():
        first = (printed(f"[main {MADE[:7]}] Fix"), {"run": f"git show {MADE[:7]}"})
        return playing(first, said(f"See {MADE}, after 365ece0"), workspace=True)

    made = printed(f"[main {REMADE[:7]}] Fix")
    assert json.loads(served(matcher(), made)) == {"run": f"git show {REMADE[:7]}"}
    assert replayed(matcher(), made, said(f"See {REMADE}, after 365ece0")).leniencies == {"commit": 2}
    assert replayed(matcher(), made, said(f"See {'c' * 40}, after 365ece0")).verdict == "diverged"
    assert replayed(matcher(), made, said(f"See {REMADE}, after 465ece0")).verdict == "diverged"


def test_drift_is_shown_as_a_diff_without_the_noise():
    matcher = playing(printed("took 0.1s\n2 failed"), workspace=True)
    (miss,) = replayed(matcher, printed("took 0.9s\n3 failed")).divergences
    assert [line for line in miss.diff.split("\n") if line[0] in "+-"] == ["-2 failed", "+3 failed"]


def test_drift_that_is_warned_of_plays_on_once_and_hides_nothing_else():
    def report(*requests):
        steps = printed("2 failed"), printed("2 failed", after=[{"role": "assistant", "content": "Hm."}])
        return replayed(playing(*steps, workspace=True, rules='replay.drift = "warn"'), *requests)

    again = printed("3 failed", after=[{"role": "assistant", "content": "Hm."}])
    passed = report(printed("3 failed"), again)
    assert (passed.verdict, len(passed.drifts), passed.leniencies) == ("clean", 1, {"drift": 1})
    assert report(printed("3 failed", "another call")).divergences[0].kind == "changed"
    other = printed("3 failed", after=[{"role": "assistant", "content": "No."}])
    assert report(printed("3 failed"), other).divergences[0].kind == "changed"


def written(**texts):
    return {name: {"before": None, "after": {"mode": 0o644, "text": text}} for name, text in texts.items()}


@pytest.mark.parametrize(
    ("live", "differing"),
    [
        (written(log="ok in 0.1s", long="a\n" * 999 + "b"), []),
        (written(log="ok in 0.7s", long="a\n" * 999 + "b"), []),
        (written(log="no in 0.7s", long="a\n" * 999 + "c"), ["log", "long"]),
        (written(log="ok in 0.1s", other="x"), ["long", "other"]),
    ],
)
def test_the_workspaces_changes_are_compared_whole(live, differing):
    matcher = playing(workspace=True, changes=written(log="ok in 0.1s", long="a\n" * 999 + "b"))
    found = matcher.compare_workspace({"files": live, "commits": {REMADE: "Fix"}, "branch": ""})
    assert [one.url for one in found] == differing


def claude(session, kernel="6.1", task="Fix it.", agent="claude-cli/2.1"):
    system = [
        {"text": f"x-anthropic-billing-header: cch={session};"},
        {"text": f"- OS Version: Linux {kernel}"},
    ]
    body = {"system": system, "metadata": {"user_id": session}, "messages": [task]}
    return call(body, MESSAGES, headers=[("User-Agent", agent)])


def codex(session, output="ok"):
    result = {"type": "function_call_output", "output": f"Chunk ID: {session}\nOutput:\n{output}"}
    body = {"input": [result], "prompt_cache_key": session, "client_metadata": {"session_id": session}}
    return call(body, "https://api.example.test/v1/responses", headers=[("User-Agent", "codex_exec/0.1")])


def traced(meta, city="Oslo"):
    params = {"name": "weather", "arguments": {"city": city}, **({"_meta": meta} if meta else {})}
    return call({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


def role(session, name="agent"):
    form = [("Content-Type", "application/x-www-form-urlencoded")]
    return call(f"Action=AssumeRole&RoleArn={name}&RoleSessionName={session}".encode(), headers=form)


@pytest.mark.parametrize(
    ("recorded", "allowed", "changed"),
    [
        (claude("a1"), claude("b2", "6.8"), claude("b2", task="Delete it.")),
        (codex("a1"), codex("b2"), codex("b2", "failed")),
        (traced({"traceparent": "00-a-01"}), traced({"traceparent": "00-b-01"}), traced({}, "Bergen")),
        (traced({"traceparent": "00-a-01"}), traced({}), traced({"tenant": "b"})),
        (role("botocore-session-1"), role("botocore-session-2"), role("botocore-session-2", "admin")),
    ],
)
def test_a_clients_bookkeeping_needs_no_rule(recorded, allowed, changed):
    assert set(verdict(recorded, allowed)) == {"built_in"}
    assert verdict(recorded, changed) == "changed"


def test_a_profile_is_chosen_by_the_recording():
    assert verdict(claude("a1", agent="mine/1"), claude("b2")) == "changed"


def test_only_an_answer_with_role_credentials_may_go_unasked_for():
    assert replayed(playing((role("a"), b"<Credentials></Credentials>"))).verdict == "clean"
    assert replayed(playing((role("a"), b"<Error/>"))).verdict == "diverged"


def test_in_a_workspace_run_only_the_gets_at_the_start_may_go_unasked_for():
    first, second = (call(url=f"{MESSAGES}/{name}", method="GET") for name in ("models", "docs"))
    steps = first, said("Go"), second
    assert replayed(playing(*steps, workspace=True), *steps[1:]).leniencies == {"skipped": 1}
    assert replayed(playing(*steps, workspace=True), *steps[:2]).verdict == "diverged"
    assert replayed(playing(*steps), *steps[1:]).verdict == "diverged"
