"""Each way in which two requests may count as equal: it is counted, and a real change beside it is caught."""

import json
import random
import string
from datetime import date, timedelta
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict

from support.matching import matcher, matches, replayed, served, settings
from support.runs import JSON, URL, Builder, call
from tapeline_addons._capture.capture import Capture
from tapeline_addons._masking import tokens
from tapeline_addons._masking.masker import Masker
from tapeline_addons._masking.values import looks_random
from tapeline_addons._matching.masks import Secrets
from tapeline_addons._matching.matcher import Matcher
from tapeline_addons._matching.roles import Role
from tapeline_addons._profiles.agents import PROFILES
from tapeline_addons._profiles.libraries import HABITS
from tapeline_addons._report.leniency import Leniency, in_words
from tapeline_addons._settings import MaskSettings, SlotRule

A, B = "0b6f6c1e-5f0a-4c57-9d3e-2a61c7e4b980", "7d2c9a44-18be-4e0f-a6c3-95f0d1b27e63"
KEY, OTHER_KEY, THIRD_KEY = "Zq4vKx9WmTb2NcRd7Yh", "Lp8QsEf3GjHu6Wn1BxTc", "Vr5MkDy2PaXe9Sg4JnQw"
AWS = [("amz-sdk-invocation-id", "1")]
STEP = "http://tapeline.invalid/steps/charge"


def get(path, **headers):
    return call(url=URL + path, method="GET", headers=[(k.replace("_", "-"), v) for k, v in headers.items()])


def rpc(id, name):
    return call({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name}})


def order(amount):
    return {"$object": "<Order object>", "state": {"$type": "Order", "amount": amount}}


def recording(*requests, **options):
    builder = Builder(**options)
    for number, request in enumerate(requests):
        builder.step(request, {"answer": number})
    return builder


#: The leniency, its settings, what was recorded, what it allows, and a real change beside that.
BESIDE = [
    ("credential", "", get(f"?key={KEY}&q=a"), get("?key=dummy&q=a"), get("?key=dummy&q=b")),
    ("credential", "", get("/a", x_api_key=KEY), get("/a", x_api_key="x"), get("/b", x_api_key="x")),
    (
        "credential",
        "",
        call({"password": KEY, "user": "ann"}),
        call({"password": "two words!", "user": "ann"}),
        call({"password": "two words!", "user": "bob"}),
    ),
    (
        "masked_value",
        "[mask]\nemails = true",
        call(["to ann@example.org", "cc ann@example.org"]),
        call(["to bob@example.org", "cc bob@example.org"]),
        call(["to bob@example.org", "cc eve@example.org"]),
    ),
    ("slot", '[[match.slots]]\npreset = "uuid"', call([A, 1]), call([B, 1]), call([B, 2])),
    (
        "slot",
        "",
        call(["pyd_ai_" + "a" * 32] * 2),
        call(["pyd_ai_" + "b" * 32] * 2),
        call(["pyd_ai_" + c * 32 for c in "bc"]),
    ),
    (
        "ignored",
        '[[match.slots]]\npreset = "timestamp"\nprefix = "Now: "',
        call("Now: 10:00:00, book 12:00:00"),
        call("Now: 11:11:11, book 12:00:00"),
        call("Now: 11:11:11, book 13:00:00"),
    ),
    (
        "ignored",
        '[match]\nheaders = ["x-a", "x-b"]\n[[match.slots]]\nheader = "X-A"\nscope = "ignored"',
        get("", x_a="1", x_b="1"),
        get("", x_b="1"),
        get("", x_a="1", x_b="2"),
    ),
    (
        "built_in",
        "",
        *(call({"prompt_cache_key": key}) for key in ("agents-sdk:run:a", "agents-sdk:run:b", "tenant-b")),
    ),
    ("built_in", "", *(call({"ClientToken": token}, headers=AWS) for token in (A, B, "customer-7"))),
    (
        "built_in",
        "",
        *(
            get(f"?X-Amz-Date={day}T000000Z&X-Amz-Expires={seconds}&X-Amz-Signature={KEY}")
            for day, seconds in (("20260101", 60), ("20270101", 60), ("20270101", 604800))
        ),
    ),
    (
        "built_in",
        "",
        *(
            get(f"?se={day}&st={state}&sig={KEY}")
            for day, state in (("2026-01-01", "CA"), ("2027-01-01", "CA"), ("2027-01-01", "NY"))
        ),
    ),
    ("rpc_id", "", rpc(1, "read"), rpc(2, "read"), rpc(2, "delete")),
    ("header", "", get("", x_tenant="a"), get("", x_tenant="b"), get("", x_tenant="b", range="bytes=0-1")),
    (
        "object",
        "",
        call({"order": "<Order object>", "times": 1}, STEP),
        call({"order": order(5), "times": 1}, STEP),
        call({"order": order(5), "times": 2}, STEP),
    ),
]


@pytest.mark.parametrize(("kind", "rules", "recorded", "allowed", "changed"), BESIDE)
def test_a_leniency_is_counted_and_a_real_change_beside_it_diverges(kind, rules, recorded, allowed, changed):
    def report(request):
        return replayed(matcher(recording(recorded, mask=settings(rules).mask), rules), request)

    assert (report(allowed).verdict, report(allowed).leniencies.get(kind, 0) > 0) == ("clean", True)
    assert report(changed).verdict == "diverged"


def test_every_leniency_has_words_and_a_test():
    kinds = set(get_args(Leniency.__value__))
    assert len(in_words(dict.fromkeys(kinds, 2)).split(", ")) == len(kinds)
    # Those that take more than one request are tested below, and in proxy/test_verdict.py.
    in_test_allowances = {"clock_read", "path", "commit", "noise", "drift"}
    assert kinds - {row[0] for row in BESIDE} - in_test_allowances == {
        "smaller_pool",  # in e2e/databases
        "twin",
        "repeat",
        "skipped",
        "background",
        "hang_up",
    }


def test_the_same_requests_use_no_leniency():
    requests = [rpc(1, "read"), get("/a", accept="*/*"), call([A])]
    report = replayed(matcher(recording(*requests), '[[match.slots]]\npreset = "uuid"'), *requests)
    assert (report.verdict, report.leniencies, report.notes) == ("clean", {}, ())


def test_a_repeatable_step_is_counted_and_must_be_asked_for_as_it_was():
    def report(*paths):
        rules = '[match]\nrepeat = ["GET */v1/chat/jobs/*"]'
        return replayed(matcher(recording(get("/jobs/1"), get("/jobs/1")), rules), *map(get, paths))

    assert report(*["/jobs/1"] * 5).leniencies == {"repeat": 3}
    assert report("/jobs/1").leniencies == {"skipped": 1}
    assert (report().verdict, report("/jobs/1", "/jobs/2").verdict) == ("diverged", "diverged")


def test_twins_are_counted_and_a_third_is_not_one():
    def report(times):
        builder = Builder()
        for number, exchange in enumerate([builder.ask(call("same")) for _ in range(2)]):
            builder.answer(exchange, number)
        return replayed(matcher(builder), *[call("same")] * times)

    assert (report(2).verdict, report(2).leniencies) == ("clean", {"twin": 1})
    assert "identical requests" in report(2).notes[0]
    assert report(3).verdict == "diverged"


@pytest.mark.parametrize(
    ("method", "url", "is_background"),
    [
        ("POST", "https://api.openai.com/v1/traces/ingest", True),
        ("DELETE", "https://api.openai.com/v1/traces/ingest", False),
        ("POST", "https://api.smith.langchain.com/runs", True),
        ("POST", "https://api.smith.langchain.com/datasets", False),
        ("POST", "https://eu.posthog.com/batch/", True),
        ("POST", "https://eu.posthog.com/flags", False),
    ],
)
def test_only_telemetry_is_background(method, url, is_background):
    assert (matcher(Builder()).roles.of_request(method, url, ()) is Role.BACKGROUND) == is_background


@pytest.mark.parametrize(
    ("body", "answer", "is_oauth"),
    [
        (b"grant_type=client_credentials&scope=a", {"access_token": KEY}, True),
        (b"grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt-bearer", {"id_token": KEY}, True),
        ({"grant_type": "refresh_token"}, b"access_token=%b&scope=a" % KEY.encode(), True),
        ({"grant_type": "RSU", "shares": 1000}, {"ok": 1}, False),
        ({"grant_type": "password_reset"}, {"access_token": KEY}, False),
        ({"name": "a new client", "grant_type": "client_credentials"}, {"client_id": 7}, False),
    ],
)
def test_only_a_token_exchange_may_be_dropped_or_repeated(body, answer, is_oauth):
    for times, kind in ((0, "skipped"), (3, "repeat")):
        report = replayed(matcher(Builder().step(call(body), answer)), *[call(body)] * times)
        assert (report.verdict == "clean", kind in report.leniencies) == (is_oauth, is_oauth)


def test_an_aws_field_is_compared_in_another_api():
    assert not matches(call({"clientToken": A}), call({"clientToken": B}))


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("key", "PROJ-1234", "PROJ-9999"),
        ("key", "reports/2026/q3-summary.pdf", "reports/2026/q4-summary.pdf"),
        ("token", "USDC", "WETH"),
        ("token", "0x" + "a1" * 20, "0x" + "b2" * 20),
        ("user_key", "annaJohansson", "borisPetrov"),
        ("license_key", "apache-2.0", "mit"),
        ("appid", "570", "730"),
        ("signature", "Regards", "Cheers"),
        ("credentials", "include", "omit"),
        ("device_code", "thermostat-12", "thermostat-13"),
        ("token", "order-2026-000123", "order-2026-000124"),
    ],
)
def test_an_ordinary_value_under_a_loose_name_is_compared(name, one, other):
    for request in (lambda value: get(f"?{name}={value}"), lambda value: call({name: value})):
        assert matches(request(one), request(one))
        assert not matches(request(one), request(other))


def test_a_code_is_a_credential_only_in_oauth():
    assert not matches(*(call({"grant_type": "RSU", "code": code}) for code in "ab"))
    assert matches(*(call({"grant_type": "authorization_code", "code": code}) for code in "ab"))


@pytest.mark.parametrize("name", ["key", "token", "appid", "app_key", "api_key", "access_token"])
@pytest.mark.parametrize("dummy", ["x", "dummy", "abc/123", OTHER_KEY])
def test_a_dummy_stands_for_a_real_credential(name, dummy):
    builder = recording(*[get(f"?{name}={KEY}")] * 2)
    assert KEY not in repr(builder.run().events)
    assert replayed(matcher(builder), *[get(f"?{name}={dummy}")] * 2).verdict == "clean"


@pytest.mark.parametrize(
    "alphabet",
    [string.ascii_letters + string.digits, "0123456789abcdef", string.ascii_uppercase + string.digits],
)
def test_generated_keys_look_random(alphabet):
    chance = random.Random(1)
    assert all(looks_random("".join(chance.choices(alphabet, k=20))) for _ in range(2000))


def test_a_short_credential_from_a_variable_is_masked_under_a_loose_name():
    masker = Masker(MaskSettings(), variables={"MAPS_API_KEY": "abc"})
    assert masker.url(f"{URL}?key=abc&q=abc") == f"{URL}?key=tapeline-credential-1&q=abc"


@pytest.mark.parametrize(
    "first",
    [
        lambda value: get(f"?key={value}"),
        lambda value: get("", x_project_key=value),
        lambda value: call({"token": value}),
    ],
    ids=["parameter", "header", "field"],
)
@pytest.mark.parametrize(
    "then", [lambda value: get(f"/issues/{value}"), lambda value: call(f"close {value} now")]
)
def test_a_value_that_was_masked_once_is_no_wildcard(first, then):
    def verdict(one, other):
        return replayed(matcher(recording(first(A), then(A))), first(one), then(other)).verdict

    assert [verdict(A, A), verdict(B, B), verdict("dummy", "dummy")] == ["clean"] * 3
    assert [verdict(A, "PROD-1"), verdict(A, B), verdict("dummy", "PROD-1")] == ["diverged"] * 3


def test_two_masked_values_share_a_live_one_only_if_it_is_plainly_a_credential():
    def report(value, **variables):
        playing = matcher(recording(get(f"?key={A}"), get(f"?key={B}")), secrets=Secrets(variables=variables))
        return replayed(playing, *[get(f"?key={value}")] * 2)

    assert (report(KEY).verdict, KEY in repr(report(KEY))) == ("diverged", False)
    assert (report("dummy").verdict, report("dummy").notes) == ("clean", ())
    assert report("abc", MAPS_API_KEY="abc").verdict == "clean"


def test_a_masked_value_that_may_be_no_credential_is_named():
    (note,) = replayed(matcher(recording(get(f"?key={A}"))), get(f"?key={B}")).notes
    assert ("query.key" in note, "mask.keep" in note) == (True, True)


def test_two_passwords_cannot_change_places():
    def requests(old, new):
        return call({"password": KEY}), call({"old_password": old, "new_password": new})

    builder = recording(*requests(KEY, OTHER_KEY))
    assert replayed(matcher(builder), *requests(KEY, THIRD_KEY)).verdict == "clean"
    assert replayed(matcher(builder), *requests(OTHER_KEY, KEY)).verdict == "diverged"


def test_revoking_the_wrong_served_token_diverges():
    def verdict(choose):
        builder = Builder().step(get(""), [{"token": KEY}, {"token": OTHER_KEY}])
        playing = matcher(builder.step(call(url=f"{URL}/{KEY}", method="DELETE"), b"gone"))
        listed = [row["token"] for row in json.loads(served(playing, get("")))]
        return replayed(playing, call(url=f"{URL}/{choose(listed)}", method="DELETE")).verdict

    assert [verdict(choose) for choose in (min, max, lambda _: "PROD-1")] == ["clean", "diverged", "diverged"]


def test_a_token_that_was_renewed_when_recorded_need_not_be():
    exchange, builder = call(b"grant_type=client_credentials"), Builder()
    for token in (KEY, OTHER_KEY):
        builder.step(exchange, {"access_token": token}).step(get(f"?access_token={token}"), b"ok")
    playing = matcher(builder)
    token = json.loads(served(playing, exchange))["access_token"]
    assert replayed(playing, *[get(f"?access_token={token}")] * 2).verdict == "clean"


@pytest.mark.parametrize(
    ("name", "vary", "is_compared"),
    [
        ("Accept-Language", "Accept-Encoding, accept-language", True),
        ("X-Tenant", "*", True),
        ("X-Request-Id", "*", False),
        ("Accept-Language", "Origin", False),
        ("Accept-Encoding", "Accept-Encoding", False),
        ("Authorization", "Authorization", False),
        ("If-Modified-Since", "", True),
        ("If-Unmodified-Since", "", True),
        ("If-Range", "", True),
    ],
)
def test_a_header_that_the_server_chose_by_is_compared(name, vary, is_compared):
    builder = Builder().step(call(headers=[(name, "one")]), b"ok", headers=[("Vary", vary)])
    for headers in ([(name, "two")], []):
        assert (served(matcher(builder), call(headers=headers)) != b"ok") == is_compared
    assert served(matcher(builder), call(headers=[(name, "one")])) == b"ok"


def test_a_varied_user_agent_may_change_its_version_only():
    builder = Builder().step(get("", user_agent="curl/8.1.2"), b"ok", headers=[("Vary", "User-Agent")])
    assert served(matcher(builder), get("", user_agent="curl/8.20.0")) == b"ok"
    assert served(matcher(builder), get("", user_agent="Mozilla/5.0")).kind == "changed"


def test_with_no_vary_a_client_still_gets_only_what_it_accepts():
    def playing():
        builder = Builder().step(get("", accept="text/csv"), b"csv", headers=[("Content-Type", "text/csv")])
        return matcher(builder.step(get("", accept="application/json"), b"{}", headers=JSON))

    assert served(playing(), get("", accept="application/json")) == b"{}"
    assert served(playing(), get("", accept="text/*")) == b"csv"
    assert served(playing(), get("", accept="image/png")).changes[0].path == "header.accept"


def test_no_two_dates_or_short_numbers_share_a_token():
    days = [date(1940, 1, 1) + timedelta(n) for n in range(8000)] + [date.min, date(2999, 12, 31), date.max]
    values = [*map(str, days), *map(str, range(1000)), "007", "1990-13-45"]
    made = [tokens.token(b"a" * 32, "path", value, tokens.SCHEME) for value in values]
    assert len(set(made)) == len(values)
    assert all(map(tokens.TOKEN.fullmatch, made))


@given(st.integers(1, 300), st.binary(max_size=4))
def test_the_shuffle_is_a_permutation(size, key):
    assert sorted(tokens._shuffled(key, number, size) for number in range(size)) == list(range(size))


@pytest.mark.parametrize("scheme", [1, tokens.SCHEME])
def test_a_masked_date_is_verified_under_its_runs_scheme(scheme):
    rules, key, builder = '[mask]\npaths = ["$.dob"]', b"a" * 32, Builder()
    builder.capture = Capture(builder.log, Masker(settings(rules).mask, key, scheme=scheme), float)
    run = builder.step(call({"dob": "1954-02-08"}), b"ok").run(
        mask_key=tokens.fingerprint(key), mask_scheme=scheme
    )

    def is_served(dob):
        return served(Matcher(run, settings(rules), Secrets(key)), call({"dob": dob})) == b"ok"

    assert (is_served("1954-02-08"), is_served("1954-02-09")) == (True, False)
    assert is_served("1954-09-19") == (scheme == 1)  # these two share a token under scheme 1


@pytest.mark.parametrize("secret", [KEY, B])
def test_a_secret_in_a_slot_is_masked_though_the_rest_needs_no_masking(secret):
    builder = Builder().step(call({"id": A, "n": 1}), b"1").step(call({"id": A, "n": 2}), b"2")
    found = matcher(builder, '[[match.slots]]\npath = "$.id"', Secrets(variables={"SHOP_API_KEY": secret}))
    report = replayed(found, call({"id": secret, "n": 1}), call({"id": "another", "n": 2}))
    assert report.divergences
    assert secret not in repr(report)


def test_each_built_in_rule_is_one_that_settings_could_hold():
    rules = [rule for one in (*PROFILES, *HABITS) for rule in one.slots]
    assert [asdict(SlotRule(**asdict(rule))) for rule in rules] == list(map(asdict, rules))
