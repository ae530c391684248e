"""Asks the user's own command whether a reworded answer still means the same. Tapeline does not judge."""

import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import msgspec

from tapeline_addons._settings import LiveSettings
from tapeline_store._errors import TapelineError

_TIME_LIMIT, _LONGEST_REASON = 120, 300


class Pair(msgspec.Struct, frozen=True):
    """What a judge reads on its standard input, as JSON."""

    agent: str
    question: str
    recorded: str
    live: str


class Ruling(NamedTuple):
    """Whether one reworded answer fails the gate."""

    fails: bool
    #: What the judge said, if there is one.
    reason: str = ""


def rule(pair: Pair, settings: LiveSettings, folder: Path) -> Ruling:
    """With no judge, `fail_on` decides. Raises TapelineError for a judge that gives no ruling."""
    if not (words := settings.judge_words):
        return Ruling(settings.fail_on == "reworded")
    name = f"the judge `{shlex.join(words)}`"
    try:
        done = subprocess.run(
            words, input=msgspec.json.encode(pair), cwd=folder, capture_output=True, timeout=_TIME_LIMIT
        )
    except subprocess.TimeoutExpired:
        raise TapelineError(f"{name} took more than {_TIME_LIMIT} s") from None
    except OSError as error:
        raise TapelineError(f"{name} could not be started: {error.strerror}") from None
    said, complaint = (" ".join(one.decode(errors="replace").split()) for one in (done.stdout, done.stderr))
    reason = said[:_LONGEST_REASON] or complaint[-_LONGEST_REASON:]
    if done.returncode == 1 and not said and b"Traceback (most recent call last)" in done.stderr:
        raise TapelineError(f"{name} crashed: {reason}")
    if done.returncode not in (0, 1):
        raise TapelineError(f"{name} exited with {done.returncode}, not 0 or 1{f': {reason}' * bool(reason)}")
    verb = "rejects" if done.returncode else "accepts"
    return Ruling(bool(done.returncode), f"the judge {verb} it{f': {reason}' * bool(reason)}")
