"""mitmproxy's flow files, written by mitmproxy itself."""

import io

import pytest
from mitmproxy import http
from mitmproxy.flow import Error
from mitmproxy.io import FlowWriter
from mitmproxy.test import tflow

from support.recordings import URL, answers, imported, uploads
from tapeline_store._errors import FormatError


def flow(body=b"ok", headers=None, *, url=URL, at=1):
    made = tflow.tflow()
    made.request, made.response = (
        http.Request.make("POST", url, b"ask"),
        http.Response.make(200, body, headers or {}),
    )
    made.request.timestamp_start = at
    return made


def written(*flows):
    writer = FlowWriter(stream := io.BytesIO())
    for one in flows:
        writer.add(one)
    return stream.getvalue()


def test_flows_are_decoded_and_sorted_by_their_start(tmp_path):
    late, early = flow(b"\xff", {"content-encoding": "br"}, at=2), flow(url="http://[::1]:81/a?b=1")
    late.response.trailers = http.Headers(sum="1")
    late.request.data.host, late.request.headers["host"] = "192.0.2.1", "a.test"
    early.request.headers.pop("host", None)

    run = imported(tmp_path, written(late, early)).run

    assert [step.request.url for step in run.steps] == ["http://[::1]:81/a?b=1", URL]
    assert (uploads(run), answers(run)) == ([b"ask"] * 2, [b"ok", b"\xff"])
    assert run.steps[1].end.trailers == (("sum", "1"),)


def test_what_mitmproxy_did_not_keep(tmp_path):
    streamed, uploaded, unanswered, failed, unknown = (flow() for _ in range(5))
    streamed.response.raw_content = uploaded.request.raw_content = None
    unanswered.response = failed.response = None
    failed.error = Error("refused")
    unknown.response.headers["content-encoding"] = "compress"
    others = tflow.ttcpflow(), tflow.twebsocketflow(), flow()

    run, left_out = imported(tmp_path, written(streamed, uploaded, unanswered, failed, unknown, *others)[:-9])

    lacks = [
        "its response body was streamed",
        "its request body was streamed ",
        "its response body was not save",
    ]
    assert [step.lacks[:30] for step in run.steps] == [*lacks, "", ""]
    assert (run.steps[3].end.how, run.steps[4].end.opaque) == ("failed", True)
    assert dict(left_out) == {
        "flow 6": "its type is 'tcp', and not HTTP",
        "flow 7": "it is a WebSocket or another upgraded connection",
        "flow 8": "the file ends in the middle of it",
    }


def nested(depth):
    data = b"0:]"
    for _ in range(depth):
        data = b"%d:%b]" % (len(data), data)
    return b"%d:1:a;%b}" % (len(data) + 4, data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (written(flow()).replace(b"3:ask,", b"9:ask,"), "flow 1 is damaged"),
        (written(flow()).replace(b"6:method;", b"6:mothed;"), "flow 1 is malformed"),
        (b"17:7:version;4:1:2#]}", "before mitmproxy 3"),
        (nested(300), "nested more than 200"),
    ],
    ids=range(4),
)
def test_a_bad_flow_file_names_the_cause(tmp_path, data, cause):
    with pytest.raises(FormatError, match=cause):
        imported(tmp_path, data)
