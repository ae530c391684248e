"""Rewrites a store whose disk is too full to delete from it, or to hold a second copy of it.

The work is done on a copy in the temporary folder, and the result is written over the old file's own blocks,
which no other program can take meanwhile. At every moment `data.mdb` leads to a whole store:

1. The old file gets a second name, `data.refill`.
2. `data.mdb` becomes a symbolic link to the finished copy.
3. The copy is written over `data.refill`, which is then renamed to `data.mdb`.

If the process dies after step 2, the store works through the link, and the next `gc` does step 3.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from .._errors import StoreError, TapelineError
from .._files import locked, sync
from .store import Store
from .upkeep import compact, remove_files

_DATA, _REFILL, _LINK = "data.mdb", "data.refill", "data.link"
_PREFIX = "tapeline-gc-"


def rewrite[T](folder: Path, change: Callable[[Store], T]) -> tuple[T, tuple[int, int]]:
    """Apply `change` and compact. Returns what `change` did, and the store's size before and after."""
    data = folder / _DATA
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder, busy="a recorder or reader is using the store"))
            if data.is_symlink():
                raise StoreError(f"its {_DATA} is a symbolic link")
            before = data.stat().st_size
            scratch = Path(tempfile.mkdtemp(prefix=_PREFIX)).absolute()
            stack.callback(_clean_up, folder, scratch)
            shutil.copyfile(data, scratch / _DATA)
            with Store(scratch, writable=True) as copy:
                ids = [info.id for info in copy.runs()]
                result = change(copy)
                deleted = [run_id for run_id in ids if not copy.has(run_id)]
            _, after = compact(scratch)
            if after > before + shutil.disk_usage(folder).free:
                raise StoreError("what would be left does not fit")
            _lead_to(scratch / _DATA, folder)
        except (OSError, TapelineError) as error:
            cause = (error.strerror if isinstance(error, OSError) else str(error)) or "unknown error"
            raise StoreError(
                f"the disk of the store {folder} is full, and rewriting the store by way of the temporary "
                f"folder failed ({cause}). Free a few megabytes on that disk, or stop all that uses the "
                "store and set TMPDIR to another disk with room for two copies of it. Then run gc again"
            ) from None
        for run_id in deleted:
            remove_files(folder, run_id)
        _refill(folder)
    return result, (before, after)


def finish_interrupted(folder: Path) -> None:
    """Bring the store home, if an earlier `rewrite` left it in the temporary folder."""
    data = folder / _DATA
    if not (folder / _REFILL).exists():
        return
    busy = f"an earlier gc left the store {folder} half moved: stop all that uses it, and run gc again"
    with locked(folder, busy=busy):
        copy = data.readlink() if data.is_symlink() else None
        if copy:
            _refill(folder)
        _clean_up(folder, copy.parent if copy and copy.parent.name.startswith(_PREFIX) else None)


def has_holes(folder: Path) -> bool:
    """Whether the file has free pages with no disk behind them. On a full disk, writes to them fail."""
    with suppress(OSError), (folder / _DATA).open("rb") as data:
        return data.seek(0, os.SEEK_HOLE) < data.seek(0, os.SEEK_END)
    return False


def _lead_to(copy: Path, folder: Path) -> None:
    """Makes `data.mdb` a link to the copy: steps 1 and 2 in the module's docstring."""
    sync(copy.parent)
    sync(copy.parent.parent)
    (folder / _REFILL).hardlink_to(folder / _DATA)
    (folder / _LINK).symlink_to(copy)
    (folder / _LINK).replace(folder / _DATA)


def _refill(folder: Path) -> None:
    """Writes the copy over the old file's blocks: step 3 in the module's docstring."""
    data, refill = folder / _DATA, folder / _REFILL
    try:
        sync(folder)  # the link is on disk before the old file is spoiled
        with data.open("rb") as source, refill.open("r+b") as target:
            target.truncate(data.stat().st_size)
            shutil.copyfileobj(source, target)
            target.flush()
            os.fsync(target.fileno())
        refill.replace(data)
        sync(folder)
    except OSError as error:
        raise StoreError(
            f"cannot move the store {folder} back from {data.resolve()}: {error.strerror}. Do not delete "
            "that file, which the store uses for now. Make room on the store's disk, and run gc again"
        ) from None


def _clean_up(folder: Path, scratch: Path | None) -> None:
    if not (folder / _DATA).is_symlink():  # or else the copy is the store
        for name in (_LINK, _REFILL):
            (folder / name).unlink(missing_ok=True)
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
