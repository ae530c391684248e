import base64
import gzip
import io
import json
import os
import zipfile

import pytest

from support.recordings import answers, entry, har, imported, pairs, uploads
from tapeline_store._errors import FormatError
from tapeline_store._events import header
from tapeline_store._formats import WRITERS
from tapeline_store._formats.imports import exchanges, source

NOT_SAVED = "its response body was not saved"
PACKED = gzip.compress(b"hello", mtime=0)
GZIP, SSE = {"content-encoding": "gzip"}, {"content-type": "text/event-stream"}


def b64(data):
    return base64.b64encode(data).decode()


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()


def test_entries_are_sorted_by_time_across_zones(tmp_path):
    times = {"c": "2026-01-01T09:00:00-02:00", "d": None, "a": "2026-01-01T11:00:00+02:00"}
    times["b"] = "2026-01-01T10:00:00.1234567Z"
    text = har(*(entry({"text": word}, at=at) for word, at in times.items()))
    assert answers(imported(tmp_path, text).run) == [b"a", b"b", b"c", b"d"]
    with pytest.raises(FormatError, match="entry 1 has the time '01/02/2026'"):
        imported(tmp_path, har(entry({"text": "a"}, at="01/02/2026")))


@pytest.mark.parametrize(
    ("creator", "kind", "text", "length", "body"),
    [
        ("tool", "text/plain; charset=ISO-8859-1", "café €", None, b"caf\xe9 \x80"),
        ("tool", 'text/plain; Charset="Shift_JIS"', "日本", None, b"\x93\xfa\x96{"),
        ("tool", "text/html", "<meta charset=koi8-r>да", None, b"<meta charset=koi8-r>\xc4\xc1"),
        ("tool", "text/plain; charset=utf-8", "hi", 5, b"\xef\xbb\xbfhi"),
        ("tool", "text/plain", "Ã©", None, "Ã©".encode()),
        ("WebInspector", "text/event-stream", "data: Ã©\n\n", None, "data: é\n\n".encode()),
        ("WebInspector", "text/plain", "Ã©", 4, "Ã©".encode()),
        ("Playwright", "text/plain", "café", 4, b"caf\xe9"),
        ("Playwright", "application/json", '"Ã©"', None, '"Ã©"'.encode()),
        ("Polly.JS", "text/plain; charset=ISO-8859-1", "é", None, "é".encode()),
        ("Tapeline", "text/plain; charset=ISO-8859-1", "é", 30, "é".encode()),
    ],
)
def test_text_becomes_the_bytes_that_were_sent(tmp_path, creator, kind, text, length, body):
    item = entry({"text": text}, {"content-type": kind, "content-length": length})
    assert answers(imported(tmp_path, har(item, creator=creator)).run) == [body]


@pytest.mark.parametrize("charset", ["iso-8859-1", "no-such", "punycode"])
def test_text_that_its_charset_cannot_hold_is_declared_as_utf8(tmp_path, charset):
    run = imported(
        tmp_path, har(entry({"text": "日"}, {"Content-Type": f"text/plain; charset={charset}"}))
    ).run
    assert answers(run) == ["日".encode()]
    assert header(run.steps[0].head.headers, "content-type") == "text/plain; charset=utf-8"


@pytest.mark.parametrize(
    ("content", "headers", "body"),
    [
        ({"text": json.dumps([PACKED[:9].hex(), PACKED[9:].hex()])}, GZIP, b"hello"),
        ({"text": json.dumps([PACKED.hex()]), "_isBinary": True, "size": 900}, GZIP, b"hello"),
        ({"text": json.dumps([b64(PACKED[:7]), b64(PACKED[7:])]), "encoding": "base64"}, GZIP, b"hello"),
        ({"text": "ff00", "_isBinary": True}, {}, b"\xff\x00"),
        ({"text": "ff00"}, {"content-length": "2"}, b"\xff\x00"),
        ({"text": "ff00"}, {"content-length": "4"}, b"ff00"),
        ({"text": '["abcd"]'}, GZIP, b'["abcd"]'),
        (
            {"text": json.dumps([PACKED[:-5].hex()])},
            GZIP,
            "its response body is gzip data that is cut short or damaged",
        ),
    ],
)
def test_pollys_bodies(tmp_path, content, headers, body):
    assert answers(imported(tmp_path, har(entry(content, headers), creator="Polly.JS")).run) == [body]


def test_a_head_that_http_cannot_carry_is_mended_and_named(tmp_path):
    item = entry({"text": "."}, {"a b": "1", "": "2", "c": "3"}, statusText="All\r\nwell\n")
    run, left_out = imported(tmp_path, har(item))
    assert (run.steps[0].head.reason, run.steps[0].head.headers) == ("All well", (("c", "3"),))
    assert left_out == [("a header of step 1", "HTTP does not allow its name")]


def test_a_repeated_header_may_be_a_list_or_lines(tmp_path):
    run = imported(tmp_path, har(entry({"text": "."}, {"a": ["1", "2"], "b": "3\n4", "c": 5}))).run
    assert run.steps[0].head.headers == (("a", "1"), ("a", "2"), ("b", "3"), ("b", "4"), ("c", "5"))


@pytest.mark.parametrize(
    ("item", "answer"),
    [
        (entry({"size": 5}), NOT_SAVED),
        (entry({"size": -1}), NOT_SAVED),
        (entry(None), NOT_SAVED),
        (entry({"size": 0, "comment": "Pas de corps"}), NOT_SAVED),
        (entry({"size": 0, "text": ""}, {"content-length": "9"}), NOT_SAVED),
        (entry({"size": 0, "text": ""}, SSE), NOT_SAVED),
        (entry({"size": 0}, {"content-length": "9"}, status=302), NOT_SAVED),
        (entry({"size": -1}, status=-1), NOT_SAVED),
        (entry({"size": 2000, "text": "ab"}), "its response body is cut short, at 2 of 2,000 bytes"),
        (entry({"size": 2000, "text": "ab"}, GZIP), "its response body is cut short, at 2 of 2,000 bytes"),
        (
            entry({"text": "a" + "\0" * 99}),
            "its response body is cut short, and Firefox filled the rest with zeros",
        ),
        (
            entry({"text": "\ufffdPNG", "mimeType": "image/png"}),
            "its response body was saved as text, which lost some of its bytes",
        ),
        (entry({"text": "cut \ud83d"}), "its response body was saved as text, which lost some of its bytes"),
        (entry({"size": 22, "text": "ab"}, {**GZIP, "content-length": "22"}), b"ab"),
        (
            entry({"text": "[scrubbed]", "encoding": "base64"}),
            "its response body is not the base64 that it is said to be",
        ),
        (entry({"size": 0}), b""),
        (entry({"size": -1}, {"content-length": "0"}), b""),
        (entry({"size": -1}, status=204), b""),
        (entry({"size": -1}, status=302), b""),
        (entry({"size": 6, "text": "cached"}, status=304), b""),
        (entry({"size": 9}, request={"method": "HEAD"}), b""),
    ],
)
def test_a_body_is_empty_or_whole_only_where_the_entry_shows_it(tmp_path, item, answer):
    assert answers(imported(tmp_path, har(item, creator="Firefox")).run) == [answer]


@pytest.mark.parametrize(
    ("request_", "sent"),
    [
        ({"postData": {"params": pairs({"a": "1 2"})}}, b"a=1+2"),
        ({"postData": {"mimeType": "text/plain"}, "bodySize": 0}, b""),
        ({"bodySize": 9}, "its request body was not saved"),
        ({"headers": pairs({"content-length": "9"})}, "its request body was not saved"),
        ({"postData": {"params": []}}, "its request body was not saved"),
        (
            {"postData": {"text": "ab"}, "headers": pairs({"content-length": "9"})},
            "its request body is cut short, at 2 of 9 bytes",
        ),
        (
            {"postData": {"params": [{"name": "f", "fileName": "a.png"}]}},
            "its request body was saved as a list of its parts, and not as bytes",
        ),
    ],
)
def test_request_bodies(tmp_path, request_, sent):
    item = entry({"text": "ok"}, request={"method": "POST", **request_})
    assert uploads(imported(tmp_path, har(item, creator="Polly.JS")).run) == [sent]


def test_attached_bodies_are_read_from_the_folder_or_the_zip(tmp_path):
    upload = {"method": "POST", "postData": {"text": "", "_file": "up.bin"}}
    latin = {"content-type": "text/plain; charset=latin1"}
    text = har(entry({"size": -1, "_file": "a.txt"}, latin, request=upload), entry({"_file": "gone"}))
    files = {"up.bin": b"\xff", "a.txt": "é".encode()}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    in_folder = {f"saved/{name}": data for name, data in {"a.har": text, **files}.items()}
    for data in (text, zipped({"har.har": text, **files}), zipped(in_folder)):
        run = imported(tmp_path, data).run
        assert uploads(run)[0] == b"\xff"
        assert answers(run) == [b"\xe9", "its response body is in 'gone', which is missing"]


def test_no_attached_file_is_read_outside_the_folder(tmp_path):
    (folder := tmp_path / "hars").mkdir()
    (tmp_path / "other").write_text("other")
    (folder / "link").symlink_to(tmp_path / "other")
    (folder / "up").symlink_to(tmp_path)
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe")
    names = ["../other", str(tmp_path / "other"), "link", "up/other", "loop", "pipe", "a\0", "a" * 999]
    run = imported(folder, har(*(entry({"_file": name}) for name in names))).run
    reasons = [answer.rpartition("which is ")[2] for answer in answers(run)]
    assert reasons == ["outside the recording's folder"] * 4 + ["missing"] * 4


def test_what_cannot_be_a_step_is_named(tmp_path):
    others = [entry({}, url="data:,x"), entry({}, url="wss://a.test/", status=101)]
    run, left_out = imported(tmp_path, har(entry({"text": "a"}), *others))
    assert answers(run) == [b"a"]
    assert left_out == [
        ("entry 2", "its URL begins with data:"),
        ("entry 3", "it is a WebSocket or another upgraded connection"),
    ]
    with pytest.raises(FormatError, match=r"no HTTP call that can be imported \(entry 1"):
        imported(tmp_path, har(*others))


@pytest.mark.parametrize("form", WRITERS)
def test_a_lacking_body_stays_so_through_an_export(tmp_path, form):
    run = imported(tmp_path, har(entry({"size": 5}, request={"method": "PUT", "bodySize": 5}))).run
    again = imported(tmp_path, b"".join(WRITERS[form](run))).run
    assert answers(again) == ["its request body was not saved, and its response body was not saved"]
    assert again.info.version == 2


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (har(entry({"text": "a"}))[:-9], "not valid JSON"),
        (har(entry({"text": "?", "encoding": "hex"})), "entry 1 has a body that cannot be read"),
        (har(entry({"text": "a", "encoding": "rot13"})), "its encoding is 'rot13'"),
        (har(entry({"text": "a"}, status="fine")), r"entries\[0\].response.status"),
        ('{"log": ' + "[" * 100_000, "nested"),
        (zipped({"a.txt": "a"}), "0 HAR files"),
        (zipped({"a.har": "a"})[:-9], "cannot be unpacked"),
    ],
    ids=range(7),
)
def test_a_bad_file_names_the_cause(tmp_path, data, cause):
    with pytest.raises(FormatError, match=cause):
        imported(tmp_path, data)


def test_bodies_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_FILE", 2**20)
    monkeypatch.setattr(exchanges, "MAX_FILE", 2**20)
    with pytest.raises(FormatError, match="unpacked, it is over the limit of 1 MiB"):
        imported(tmp_path, zipped({"har.har": har(), "big": bytes(2**20)}))
    (tmp_path / "half").write_bytes(bytes(2**19))
    with pytest.raises(FormatError, match="bodies together are over the limit of 1 MiB"):
        imported(tmp_path, har(*[entry({"_file": "half"})] * 3))
