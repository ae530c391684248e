import base64
import gzip
import hashlib
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from support.runs import SSE, Builder, call, contents
from tapeline_store._errors import FormatError
from tapeline_store._formats import WRITERS, import_file, tape

PIECES = [b'{"role": "user", "content": "%b"}, ' % (word * 40) for word in (b"one ", b"two ")]
BODIES = st.lists(
    st.sampled_from([*PIECES, b"\r\n", b" ", b"%0A", "\u2028\u00e9".encode()]) | st.binary(), max_size=8
).map(b"".join)
HEADERS = st.lists(
    st.tuples(st.sampled_from(["a", "B"]), st.text(st.characters(max_codepoint=255), max_size=5)), max_size=3
)


def text_of(run, form="tape"):
    return b"".join(WRITERS[form](run)).decode()


def sample():
    builder = Builder().step(call({"q": "caf\u00e9"}), b"data: 1\n\n", b"data: 2\n\n", headers=SSE)
    return builder.step(call(b"\xff\x00"), bytes(range(256)), status=404).run(name="sample")


def resealed(rows):
    text = "".join(f"{row}\n" for row in rows)
    return f"{text}sha256 {hashlib.sha256(text.encode()).hexdigest()}\n"


def load(tmp_path, data, name="file"):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return import_file(tmp_path / name).run


def exchanges(run):
    return [
        (s.request.method, s.request.url, run.body(s.request.body), s.head.status, run.body(s.end.body))
        for s in run.steps
    ]


@given(st.lists(st.tuples(BODIES, HEADERS, st.lists(BODIES, max_size=3)), max_size=4), st.text())
def test_a_tape_holds_every_byte_and_is_the_same_each_time(steps, word):
    builder = Builder()
    for body, headers, chunks in steps:
        builder.step(call(body, headers=headers), *chunks, headers=headers)
    run = builder.run(command=(word,))
    text = text_of(run)

    read = tape.read(text)

    assert (read.info, contents(read), text_of(read)) == (run.info, contents(run), text)
    assert all(row.isprintable() and row == row.rstrip() for row in text.split("\n"))


@pytest.mark.parametrize(
    "saved",
    [
        lambda t: t.replace("\n", "\r\n"),
        lambda t: t.replace("\n", "\r"),
        lambda t: "\ufeff" + t,
        str.rstrip,
        lambda t: t.replace("\n", " \n") + "\n",
    ],
    ids=["crlf", "cr", "bom", "no last newline", "trailing blanks"],
)
def test_a_tape_loads_as_editors_and_git_save_it(tmp_path, saved):
    run = sample()
    assert contents(load(tmp_path, saved(text_of(run)))) == contents(run)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda t: t[: len(t) // 2], "cut short"),
        (lambda t: t.replace("data: 2", "data: 3"), "edited or damaged"),
        (lambda t: t.replace("tape 1", "tape 3"), "format version 3"),
        (lambda t: t.replace("\n\n", "\n<<<<<<< HEAD\n", 1), "merge conflict"),
        (lambda t: t.encode("utf-16"), "not UTF-8"),
        (lambda t: "", "is empty"),
    ],
)
def test_a_damaged_tape_names_the_cause(tmp_path, damage, cause):
    with pytest.raises(FormatError, match=cause):
        load(tmp_path, damage(text_of(sample())))


def test_a_tape_that_expands_without_end_is_refused():
    rows = text_of(Builder().run()).splitlines()[:2]
    for seq in range(1, 60):
        rows.append(f'{seq} request {{"t":0,"method":"GET","url":"http://a.test/"}}')
        rows += [f"  = {seq - 1} 0 {2 ** (seq - 2)}"] * 2 if seq > 1 else ["  | x"]
    with pytest.raises(FormatError, match="over the limit"):
        tape.read(resealed(rows))


def test_har_goes_out_and_comes_back(tmp_path):
    run = sample()
    text = text_of(run, "har")
    assert json.loads(text)["log"]["version"] == "1.2"
    back = load(tmp_path, "\ufeff" + text)
    assert (exchanges(back), back.info.ordered) == (exchanges(run), False)


def test_a_browsers_har(tmp_path):
    def entry(url, content):
        headers = [{"name": ":status", "value": "200"}, {"name": "Content-Encoding", "value": "br"}]
        return {
            "request": {"method": "get", "url": url},
            "response": {"status": 200, "headers": headers, "content": content},
        }

    image = {"text": base64.b64encode(b"\x89PNG").decode(), "encoding": "base64"}
    entries = [entry("data:text/plain,x", {}), entry("https://a.test/\u00e9#top", image)]
    run = load(tmp_path, json.dumps({"log": {"entries": entries}}))
    assert exchanges(run) == [("GET", "https://a.test/%C3%A9", b"", 200, b"\x89PNG")]


VCRPY = {
    "request": {"method": "POST", "uri": "https://a.test/x", "body": "ask", "headers": {"A": ["1", "2"]}},
    "response": {
        "status": {"code": 201, "message": "Created"},
        "headers": {"Content-Encoding": ["gzip"]},
        "body": {"string": gzip.compress(b"told")},
    },
}
GO_VCR = {
    "request": {"method": "POST", "url": "https://a.test/x", "body": "ask"},
    "response": {"status": "201 Created", "code": 201, "body": "told"},
}


@pytest.mark.parametrize("interaction", [VCRPY, GO_VCR], ids=["vcrpy", "go-vcr"])
def test_cassettes(tmp_path, interaction):
    text = yaml.safe_dump({"interactions": [interaction], "version": 1})
    for data, name in (
        (text, "a.yaml"),
        (text.replace("\n", "\r\n"), "b.YML"),
        (gzip.compress(text.encode()), "c.gz"),
    ):
        assert exchanges(load(tmp_path, data, name)) == [("POST", "https://a.test/x", b"ask", 201, b"told")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("interactions: [", "not valid YAML"),
        ("interactions: [{request: {}}]", "malformed"),
        ("interactions: !!python/object/apply:os.getcwd []", "malformed"),
        ("interactions: " + "[" * 10000, "nest"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
            + "interactions:",
            "aliases",
        ),
        ("hello", "is not a tape, a HAR file"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_cassette_names_the_cause(tmp_path, text, cause):
    with pytest.raises(FormatError, match=cause):
        load(tmp_path, text)
