"""What is left of a throwaway world when its program has ended."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

from tapeline_addons._workspace.shapes import Changes
from tapeline_store._errors import TapelineError

from .inside import OUTCOME, STARTED
from .mounts import reached_by


class Aftermath(NamedTuple):
    """What the program changed in its workspace, unmasked, and what the world could not give it."""

    changes: Changes | None
    notes: list[str]
    #: Why the workspace could not be read when the program had ended.
    damage: str = ""


def read(layers: int) -> Aftermath:
    """`layers` is the descriptor of the folder that took all that was written."""
    try:
        outcome = json.loads(Path(reached_by(layers), OUTCOME).read_text())
    except FileNotFoundError:
        return Aftermath(None, ["its changes to the workspace were not compared: the replay was cut short"])
    return Aftermath(outcome.get("changes"), outcome["notes"], outcome.get("error", ""))


def check_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TapelineError(f"--keep needs a new or empty folder, and {folder} is neither")


def keep(layers: int, folder: Path) -> None:
    """Copies each file that the program wrote, into a folder for each layer."""
    top = Path(reached_by(layers))
    started = (top / STARTED).stat().st_ctime_ns
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for written in top.glob("*/written"):
            name = "workspace/.git" if written.parent.name == "git" else written.parent.name
            for parent, _, files in written.walk():
                for path in (parent / file for file in files):
                    if (path.is_symlink() or path.is_file()) and path.lstat().st_ctime_ns > started:
                        copy = folder / name / path.relative_to(written)
                        copy.parent.mkdir(parents=True, exist_ok=True)
                        shutil.copy2(path, copy, follow_symlinks=False)
    except OSError as error:
        raise TapelineError(f"cannot keep the replay's files in {folder}: {error.strerror}") from None
