"""A body that an imported file lacks, from the import to the refusal."""

import subprocess
import sys

from support.command import printed
from support.recordings import entry, har


def test_a_lacking_body_is_named_on_import_and_refused_in_replay(tapeline):
    upload = {"method": "POST", "bodySize": 9}
    (tapeline.folder / "a.har").write_text(
        har(
            entry({"size": 5}, url="https://a.test/image?api_key=MARK"),
            entry({"text": "ok"}, url="https://a.test/upload", request=upload),
            entry({}, url="data:,x"),
        )
    )
    assert [line.partition(",")[0] for line in tapeline("import", "a.har").stderr.splitlines()[1:]] == [
        "tapeline: replay will refuse step 1",
        "tapeline: replay will refuse step 4",
        "tapeline: left out entry 3: its URL begins with data:",
    ]
    tapeline("export", "a", "-o", "a.tape")
    assert "MARK" not in tapeline("import", "a.tape").stderr

    for call, why in (("'/image?api_key=1'", "response"), ("'/upload', {'q': 1}", "request")):
        replayed = tapeline.replay(f"show(fetch({call}, base='https://a.test'))", run="a.tape", code=65)
        ((status, body),) = printed(replayed.stdout)
        assert (status, replayed.report["verdict"]) == (400, "diverged")
        assert f"its {why} body was not saved" in body


def test_reading_a_tape_does_not_load_the_other_readers():
    source = "import sys, tapeline_store._formats; print([m for m in sys.modules if '.imports' in m])"
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "[]\n"
