import gzip
import io
import json
import os
import zlib
from pathlib import Path

import pytest
import yaml

from support.recordings import URL, answers, imported, uploads
from tapeline_store._errors import FormatError
from tapeline_store._events import header
from tapeline_store._formats import import_file

OK = {"code": 200, "message": "OK"}
REDACTED = "**REDACTED**"


def interaction(sent=None, answer="ok", *, request_headers=None, headers=None):
    return {
        "request": {"method": "POST", "uri": URL, "body": sent, "headers": request_headers},
        "response": {"status": OK, "headers": headers, "body": {"string": answer}},
    }


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump], ids=["json", "yaml"])
def test_vcrpys_text_is_utf8_whatever_its_charset(tmp_path, dump):
    item = interaction("\U0001f600", "é\U0001f600", headers={"Content-Type": ["text/plain; charset=latin1"]})
    run = imported(tmp_path, dump({"interactions": [item]})).run
    assert (uploads(run), answers(run)) == (["\U0001f600".encode()], ["é\U0001f600".encode()])


def test_vcrpys_uploads(tmp_path):
    bodies = [io.BytesIO(b"\xff\x00"), iter([b"\xff", b"\x00"]), bytearray(b"\xff\x00"), Path("a")]
    run = imported(tmp_path, yaml.dump({"interactions": list(map(interaction, bodies))})).run
    assert uploads(run) == [
        *[b"\xff\x00"] * 3,
        "its request body was saved as a Python object, and not as bytes",
    ]


def test_a_body_that_was_edited_into_a_number_is_refused(tmp_path):
    with pytest.raises(FormatError, match="a body is a bare number"):
        imported(tmp_path, yaml.safe_dump({"interactions": [interaction(answer=1.10)]}))


def test_a_tag_is_read_as_data_and_runs_nothing(tmp_path):
    text = f"""
    interactions:
    - request:
        method: !!python/unicode GET
        uri: {URL}
        body: !!python/object/apply:os.mkdir [{tmp_path}/made]
        headers:
          ? !!python/object/new:multidict._multidict.istr [Accept]
          : !!python/tuple [a, b]
      response: {{status: {{code: 200}}, body: {{string: ok}}, elapsed: !custom {{seconds: 1}}}}
    """
    (step,) = imported(tmp_path, text).run.steps
    assert step.request.headers == (("Accept", "a"), ("Accept", "b"))
    assert "Python object" in step.lacks
    assert not (tmp_path / "made").exists()


def test_a_cassettes_body_that_was_removed_or_cut_is_lacking(tmp_path):
    length, packed = {"Content-Length": ["90"]}, {"Content-Encoding": ["gzip"]}
    items = [
        interaction(request_headers=length),
        interaction(answer="", headers=length),
        interaction(answer=None),
        interaction(answer=gzip.compress(b"told")[:-6], headers=packed),
        interaction(answer="scrubbed", headers=length),
        interaction(answer=""),
    ]
    assert answers(imported(tmp_path, yaml.safe_dump({"interactions": items})).run) == [
        "its request body was not saved",
        "its response body was not saved",
        "its response body was not saved",
        "its response body is gzip data that is cut short or damaged",
        b"scrubbed",
        b"",
    ]


def test_go_vcr_says_how_long_a_removed_body_was(tmp_path):
    item = {"request": {"method": "GET", "url": URL}, "response": {"code": 200, "content_length": 4}}
    run = imported(tmp_path, yaml.safe_dump({"interactions": [item]})).run
    assert (run.info.source, answers(run)) == ("go-vcr", ["its response body was not saved"])


def test_langchains_redacted_headers_and_urls(tmp_path):
    hidden = dict.fromkeys(["Content-Type", "Content-Length", "Content-Encoding"], REDACTED)
    items = [interaction(b"ask", gzip.compress(b"data: 1\n\n"), request_headers=hidden, headers=hidden)]
    items += [interaction(answer=b"{}", headers=hidden), interaction()]
    items[2]["request"]["uri"] = REDACTED
    lists = {f"{side}s": [item[side] for item in items] for side in ("request", "response")}

    run, left_out = imported(tmp_path, gzip.compress(yaml.safe_dump(lists).encode()), "a.yaml.gz")

    assert (uploads(run), answers(run)) == ([b"ask", b""], [b"data: 1\n\n", b"{}"])
    kinds = [header(step.head.headers, "content-type") for step in run.steps]
    assert (kinds, run.steps[0].request.headers) == (["text/event-stream", "application/json"], ())
    assert left_out == [("interaction 3", "its URL was not saved")]
    with pytest.raises(FormatError, match="do not pair up: 3 and 0"):
        imported(tmp_path, yaml.safe_dump({**lists, "responses": []}))


@pytest.mark.parametrize(
    ("body", "answer"),
    [
        ("{encoding: ASCII-8BIT, string: !binary /wA=}", b"\xff\x00"),
        ("{encoding: ASCII-8BIT, string: é}", "é".encode()),
        (r'{encoding: ASCII-8BIT, string: "\xC3\xA9"}', "é".encode()),
        (r'{encoding: ASCII-8BIT, string: "\xC3\xA9"}, headers: {Content-Length: ["4"]}', "Ã©".encode()),
        (r'{encoding: UTF-8, string: "\xC3\xA9"}', "Ã©".encode()),
        (r'{encoding: UTF-8, string: "\xC3\xA9"}, headers: {Content-Length: ["2"]}', "é".encode()),
        ("{encoding: ISO-8859-1, string: é}", b"\xe9"),
        ('{encoding: UTF-8, base64_string: "/w\\nA=\\n"}', b"\xff\x00"),
        ("{encoding: UTF-8, string: ''}", b""),
        ("{encoding: UTF-8}", "its response body was not saved"),
    ],
)
def test_ruby_vcrs_bodies(tmp_path, body, answer):
    text = f"""
    http_interactions:
    - request: {{method: get, uri: "{URL}", body: {{encoding: US-ASCII, string: ''}}}}
      response: {{status: {{code: 200, message: }}, body: {body}}}
    """
    for data, name in ((text, "a.yml"), (zlib.compress(text.encode()), "a.zz")):
        assert answers(imported(tmp_path, data, name).run) == [answer]


def test_cassetters_bodies_and_order(tmp_path):
    bodies = [
        ("a", 3, "{type: text, content: 1:30}"),
        ("a", 2, "{type: binary, content: ff00}"),
        ("b", 1, "{type: json, content: [1:30, 2020-01-01, =, 012, no, 1.5, true, null]}"),
        ("c", 4, "{type: none}"),
    ]
    text = "ws_interactions: [{uri: 'wss://a.test'}]\ninteractions:\n" + "".join(
        f"- request: {{method: GET, uri: '{URL}/{path}', body: {{type: none}}}}\n"
        f"  response: {{status: 200, body: {body}}}\n  recorded_at: 2026-01-01T00:00:0{second}Z\n"
        for path, second, body in bodies
    )
    run, left_out = imported(tmp_path, text)
    assert answers(run) == [b'["1:30","2020-01-01","=","012","no",1.5,true,null]', b"1:30", b"\xff\x00", b""]
    assert left_out == [("number 1 of ws_interactions", "it is a WebSocket")]


def test_cassetters_toml(tmp_path):
    text = f"""[[interactions]]
    request = {{ method = "PUT", uri = "{URL}", body_type = "binary", body_content = "ff" }}
    response = {{ status = 200, body_type = "json", body_content = '{{"a": null}}' }}
    """
    run = imported(tmp_path, text).run
    assert (uploads(run), answers(run)) == ([b"\xff"], [b'{"a": null}'])


@pytest.mark.parametrize(
    ("name", "steps", "lacking", "start"),
    [
        ("cassetter.yaml", 1, 0, b'{"marker"'),
        ("firefox.har", 14, 5, b"\0\0\1\0"),
        ("langchain-agent-loop.yaml.gz", 2, 0, b'{"metrics"'),
        ("playwright-fruits/fruits.har", 1, 0, b"[\n"),
        ("polly-github.har", 1, 0, b'{"login"'),
        ("polly-node-fetch.har", 1, 0, b'{\n  "userId"'),
        ("ruby-vcr-chat.yml", 1, 0, b'{\n  "id"'),
    ],
)
def test_other_projects_recordings(name, steps, lacking, start):
    traffic = os.environ.get("TAPELINE_TRAFFIC")
    if not (traffic and (path := Path(traffic).resolve().parent / "files" / name).exists()):
        pytest.skip("it needs other projects' recordings, in `files` beside TAPELINE_TRAFFIC")
    found = answers(import_file(path).run)
    assert (len(found), sum(isinstance(one, str) for one in found)) == (steps, lacking)
    assert found[-1].startswith(start)
