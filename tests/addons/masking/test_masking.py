import json
import random
import re
import tomllib
from datetime import date
from uuid import UUID

import msgspec
import phonenumbers
import pytest
from email_validator import validate_email
from hypothesis import given, settings
from hypothesis import strategies as st
from stdnum import luhn

from support import planting
from support.providers import chat_events, converse_frames
from support.runs import JSON, SSE, URL, Builder, call, contents
from tapeline_addons._masking.masker import Masker
from tapeline_addons._masking.runs import mask_run, masked_counts
from tapeline_addons._masking.tokens import PLACEHOLDER, TOKEN
from tapeline_addons._settings import MaskSettings, Settings
from tapeline_store._errors import TapelineError
from tapeline_store._formats import import_file

ALL = msgspec.convert(tomllib.loads(planting.SETTINGS), Settings).mask
DEFAULT = MaskSettings()
KEY = b"k" * 32


def masked(body, rules=DEFAULT, headers=JSON, key=KEY):
    return Masker(rules, key).call(call(body, headers=headers)).body


def planted(chance):
    """A run with a marker in its request and another in its response, which is cleared at random moments."""
    builder, markers = Builder(mask=ALL), [planting.marker(chance) for _ in range(2)]
    (kind, question), (answer_kind, answer) = (
        planting.body(chance, marker.text, response=bool(side)) for side, marker in enumerate(markers)
    )
    for marker, data in zip(markers, (question, answer), strict=True):
        assert any(marker.core in text for text in planting.readings(data))
    name, encode = chance.choice(list(planting.CODINGS.items()))
    exchange = builder.ask(
        call(encode(question), headers=[("Content-Type", kind), ("Content-Encoding", name)])
    )
    exchange.head(200, "OK", (("Content-Type", answer_kind), ("Content-Encoding", name), ("ETag", '"a"')))
    often = chance.choice([0, 0.1, 1])
    for data in (chunks := planting.cut(chance, encode(answer))):
        exchange.chunk(data)
        if chance.random() < often:
            builder.capture.clear()
    exchange.end("complete")
    run = builder.run()
    assert len(run.steps[0].chunks) == len(chunks)
    return run, markers


@settings(max_examples=400)
@given(st.integers(0, 2**32))
def test_a_planted_marker_is_never_stored_and_masking_twice_equals_masking_once(seed):
    run, markers = planted(random.Random(seed))
    for text in planting.everything_in(run):
        assert not any(marker.core in text for marker in markers), text
    assert contents(mask_run(run, ALL, KEY)) == contents(run)


@given(
    st.lists(
        st.sampled_from(
            ["a", " ", "\n", '"', "\\", "{", "[", "%2", ":", "data:", "\u00e9", "\0", "=", "\\u00"]
        )
    ),
    st.data(),
)
def test_a_body_with_nothing_to_mask_keeps_every_byte_and_boundary(words, data):
    builder, chunks = Builder(mask=ALL), [word.encode() for word in words]
    exchange = builder.ask(call())
    exchange.head(
        200, "OK", data.draw(st.sampled_from([JSON, SSE, (), (("content-type", "multipart/mixed"),)]))
    )
    for chunk in chunks:
        exchange.chunk(chunk)
        builder.capture.clear()
    run = builder.run()
    assert list(run.chunks(run.steps[0])) == chunks


@pytest.mark.parametrize(
    "body",
    [
        {"max_tokens": 1024, "token": "Hello", "next_page_token": "abc123def456ghi789", "key": "C major"},
        {"tool_call_id": "call_Ab3dEf6hIj9kLm2nOp5qRs8t", "signature": "EqQBCkYIBxgCIkD-sk-" + "Ab3" * 30},
        {"image": "data:image/png;base64," + "iVBORw0KGgoAKIAABCDEFGHIJKLMNOP/" * 50},
        {
            "min_password": 8,
            "authorization": "approved",
            "a": "sk-learn-DecisionTreeClassifier ?key=PROJ-123",
        },
        {"properties": {"password": {"type": "string"}}, "code": "print(1)"},
        {"content": "sk-learn-style-estimators-here, Bearer YOUR_TOKEN_GOES_RIGHT_HERE, ?key={key}"},
        {"content": "git@github.com:a/b.git, ann@example.org, +44 20 7946 0958, 4111 1111 1111 1111"},
    ],
    ids=lambda body: next(iter(body)),
)
def test_ordinary_traffic_is_left_alone(body):
    assert json.loads(masked(body)) == body


def test_numbers_and_names_that_only_look_personal_are_left_alone():
    body = {
        "created": 1767225600123,
        "score": 0.4111111111111111,
        "at": "2026-01-02 10:30",
        "a": "logo@2x.png 4155552671",
    }
    assert json.loads(masked(body, ALL)) == body


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (
            "application/x-www-form-urlencoded",
            b"grant_type=authorization_code&code=MARK&client_secret=a%26MARK",
        ),
        (
            "application/json",
            b'{"access_token": "MARK", "a": {"refreshToken": "x\\"MARK"}, "password": 1234}',
        ),
        ("application/json", b'{"arguments": "{\\"api_key\\": \\"MARK\\"}"}'),
        ("application/json", b'{"access_token": "MARK0123456789", "next": "see MARK0123456789"}'),
        ("application/json", b'{"a": "\\u001b[32msk-proj-MARKabcdefghijklmnopqrstuvwx1 db://u:MARK$1@h/db"}'),
        ("application/json", b'{"password": ["MARK"], "a": "Result: {\\"access_token\\": \\"MARK2\\"}."}'),
        ("application/x-www-form-urlencoded", b"user%5Bpassword%5D=MARK"),
        ("text/xml", b"<SecretAccessKey>" + b"MARK" * 10 + b"</SecretAccessKey>"),
        (
            "multipart/form-data; boundary=b",
            b'--b\r\nContent-Disposition: form-data; name="password"\r\n\r\nMARK\r\n--b--\r\n',
        ),
        ("application/x-protobuf", b"\x00\x12\x30sk-ant-api03-MARK" + b"x" * 40 + b"\x00"),
    ],
)
def test_credentials_in_bodies(kind, body):
    result = masked(body, headers=[("Content-Type", kind)])
    assert (b"MARK" in result, b"1234" in result, bool(PLACEHOLDER.search(result.decode()))) == (
        False,
        False,
        True,
    )
    assert "json" not in kind or json.loads(result).keys() == json.loads(body).keys()


@pytest.mark.parametrize(
    ("name", "form", "is_masked"),
    [
        *((name, "{}", True) for name in ("PGPASSWORD", "DB_PASS", "MYSQL_PWD", "STRIPE_KEY")),
        ("DATABASE_URL", "postgres://u:{}@db/x", True),
        *((name, "{}", False) for name in ("CACHE_KEY", "COMPASS", "BUILD_ID")),
    ],
)
def test_which_variables_hold_credentials(name, form, is_masked):
    masker = Masker(DEFAULT, variables={name: form.format("hunter2hunter2hunter2")})
    assert ("hunter2" not in masker.text("use hunter2hunter2hunter2")) == is_masked


def test_a_credential_known_from_a_header_or_a_variable_is_masked_anywhere():
    masker = Masker(DEFAULT, variables={"SHOP_TOKEN": "plain-looking-1", "HOME": "/home/some/body"})
    request = call(
        "plain-looking-1 plain-looking-2 /home/some/body",
        f"{URL}/plain-looking-1",
        headers=[("api-key", "plain-looking-2")],
    )
    result = masker.call(request)
    assert "plain" not in repr(result)
    assert b"/home/some/body" in result.body


def test_tokens_pass_the_validators_that_the_values_pass():
    record = {
        "born": "1990-05-17",
        "id": "123e4567-e89b-42d3-a456-426614174000",
        "pin": 4821,
        "name": "Ann Lee",
        "ok": True,
    }
    body = {"mail": "ann@example.org", "phone": "(415) 555-2671", "card": "3782 822463 10005", "ssn": record}
    result = json.loads(masked(body, ALL))
    tokens = result.pop("ssn")

    assert tokens.pop("ok") is True
    assert all(TOKEN.fullmatch(str(value)) for value in [*result.values(), *tokens.values()])
    assert validate_email(result["mail"], check_deliverability=False)
    assert phonenumbers.is_valid_number(phonenumbers.parse(result["phone"]))
    assert re.fullmatch(r"\d{4} \d{6} \d{5}", result["card"])
    assert luhn.is_valid(result["card"].replace(" ", ""))
    assert (date.fromisoformat(tokens["born"]).year >= 3000, UUID(tokens["id"]).version) == (True, 4)
    assert type(tokens["pin"]) is int


def test_a_token_depends_on_the_value_and_the_key_and_nothing_else():
    def token(value, key):
        return json.loads(masked([f"to {value}."], ALL, key=key))[0]

    assert token("ann@example.org", KEY) == token("ann@example.org", KEY)
    assert (
        len(
            {
                token("ann@example.org", KEY),
                token("bob@example.org", KEY),
                token("ann@example.org", b"x" * 32),
            }
        )
        == 3
    )


def test_a_value_masked_by_its_path_is_followed_into_later_prose():
    builder = Builder(mask=ALL).step(call(), {"user": {"ssn": "078-05-1120"}})
    run = builder.step(call({"prompt": "The number is 078-05-1120."}), b"ok").run()
    token = json.loads(run.body(run.steps[0].end.body))["user"]["ssn"]
    assert json.loads(run.body(run.steps[1].request.body)) == {"prompt": f"The number is {token}."}


def test_a_stream_that_pauses_inside_a_secret_holds_back_only_that():
    builder = Builder()
    stream = builder.ask(call())
    stream.head(200, "OK", SSE)
    first, second, third, *_ = chat_events(["The key is ", "sk-proj-Ab3Ab3", "Ab3" * 9])
    stream.chunk(first)
    stream.chunk(second)
    builder.step(call("other"), b"done").capture.clear()
    sizes = [event.size for event in builder.log._events if hasattr(event, "size")]
    assert sizes == [len(first), 0, 4]
    stream.chunk(third)
    assert "Ab3" not in "".join(planting.everything_in(builder.run()))


def test_a_frame_that_is_cut_short_keeps_nothing():
    frame = converse_frames(["sk-proj-" + "Ab3" * 10])[1]
    run = Builder().step(call(), frame[:-9], headers=[("content-type", planting.AWS)], how="reset").run()
    assert run.body(run.steps[0].end.body) == frame[:12].ljust(len(frame) - 9, b"\0")


@pytest.mark.parametrize("choice", ["keep", "drop"])
def test_what_cannot_be_inspected_is_flagged_and_may_be_dropped(choice):
    headers = [("Content-Encoding", "rot13")]
    builder = Builder(mask=MaskSettings(uninspected=choice))
    run = builder.step(call(b"MARK", headers=headers), b"\0\1MARK" * 9, headers=()).run()
    assert masked_counts(run) == {"not inspected": 2, **({"dropped": 2} if choice == "drop" else {})}
    assert (b"MARK" in run.body(run.steps[0].request.body), b"MARK" in run.body(run.steps[0].end.body)) == (
        choice == "keep",
    ) * 2


def test_a_slow_pattern_fails_the_body_and_writes_none_of_it():
    builder = Builder(mask=MaskSettings(patterns=("^(a|aa|a?a)+$",)))
    with pytest.raises(TapelineError, match="takes too long"):
        builder.step(call(), ["a" * 5000 + "!"] * 1000)
    (step,) = builder.run().steps
    assert (step.end.how, step.size) == ("open", 0)


def test_the_default_rules_change_nothing_in_real_traffic_but_credentials(cassettes):
    changes = set()
    for path in cassettes:
        run = import_file(path).run
        for before, after in zip(run.steps, mask_run(run, DEFAULT).steps, strict=True):
            assert (after.request.body, after.end.body, after.chunks) == (
                before.request.body,
                before.end.body,
                before.chunks,
            ), path
            headers = [set(step.request.headers + step.head.headers) for step in (before, after)]
            changes |= {name.lower() for name, _ in headers[0] - headers[1]}
            changes |= {
                name
                for name, value in re.findall(r"(\w+)=([^&]*)", after.request.url)
                if PLACEHOLDER.match(value)
            }
    print(sorted(changes))
    assert changes <= {
        "authorization",
        "x-api-key",
        "api-key",
        "x-goog-api-key",
        "cookie",
        "set-cookie",
        "key",
        "x-amz-security-token",
    }


@pytest.mark.parametrize("size", [1, 7, 100, 5000])
def test_a_json_response_that_is_too_long_to_hold_is_masked_in_parts(monkeypatch, size):
    monkeypatch.setattr("tapeline_addons._text.rewriter.LONG_JSON", 50)
    key = "sk-proj-" + "A1b2" * 8
    rows = [{"note": f'a, "b" \\ \u00e9 {n}', "nested": [{"password": f"pw{n}"}], "n": n} for n in range(9)]
    document = {"rows": rows, "file": "word " * 50 + f"\n{key} " + "x" * 200, "api_key": ["k-1", "k-2"]}
    data, builder = json.dumps(document, ensure_ascii=False).encode(), Builder()
    exchange = builder.ask(call())
    exchange.head(200, "OK", JSON)
    for start in range(0, len(data), size):
        exchange.chunk(data[start : start + size])
        builder.capture.clear()
    exchange.end("complete")

    run = builder.run()
    kept = re.sub(r"tapeline-credential-\d+", "?", run.body(run.steps[0].end.body).decode())
    assert kept == re.sub(rf"pw\d|{key}|k-\d", "?", data.decode())


def test_text_that_was_clean_is_masked_once_it_is_known_to_hold_a_credential():
    masker, body = Masker(MaskSettings()), {"messages": ["log in with hunter2-Zx81kq"]}
    note = [("x-note", "hunter2-Zx81kq")]
    assert masker.call(call(body, headers=note)) == call(body, headers=note)
    masker.call(call({"password": "hunter2-Zx81kq"}))
    assert "hunter2" not in repr(masker.call(call(body, headers=note)))
