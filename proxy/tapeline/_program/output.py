"""Masks what a program printed under `check`, which puts that into pages and reports.

Only the process that saw the traffic knows which values were secrets in it. So that process masks the file
that it and its program write to, once the program has ended.
"""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from tapeline_addons._masking.masker import Masker
from tapeline_addons._protocols.call import Call

#: Names the file, which was opened for appending.
OUTPUT_FILE = "TAPELINE_OUTPUT_FILE"
_MOST_MASKED = 2**24
#: Colours and other commands to a terminal, and what a progress bar has written over.
_UNSEEN = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|^[^\n]*\r(?=[^\r\n])", re.MULTILINE)


@cache
def output_file() -> str:
    """Call it before the program starts, which must not inherit the variable."""
    return os.environ.pop(OUTPUT_FILE, "")


def mask_output(masker: Masker) -> None:
    if path := output_file():
        with suppress(OSError):
            Path(path).write_text(masked_end(Path(path), masker), "utf-8")


def masked_end(path: Path, masker: Masker) -> str:
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _MOST_MASKED, 0))
        printed = file.read().decode(errors="replace").replace("\0", "")
    masked = masker.call(Call("POST", "http://output/", (), printed.encode())).body.decode(errors="replace")
    return masker.text(_UNSEEN.sub("", masked))
