"""Reading and writing the files that users name."""

import errno
import fcntl
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ._errors import FormatError, TapelineError
from ._limits import MAX_FILE, over


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            if os.fstat(stream.fileno()).st_size <= MAX_FILE:
                data = bytearray()  # a pipe has no size
                while len(data) <= MAX_FILE and (more := stream.read(2**24)):
                    data += more
                if len(data) <= MAX_FILE:
                    return bytes(data)
        raise TapelineError(f"{path} is {over(MAX_FILE)}")
    except OSError as error:
        raise TapelineError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    try:
        return read_file(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(f"{path} is not UTF-8 text (byte {error.start}): save it as UTF-8") from None


def write_file(path: Path, parts: Iterable[bytes]) -> None:
    """Write the whole file or leave the old one. Pipes and devices are written directly."""
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as stream:
                stream.writelines(parts)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{secrets.token_hex(6)}.part")
        try:
            with draft.open("xb") as stream:
                stream.writelines(parts)
                stream.flush()
                os.fsync(stream.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise TapelineError(f"cannot write {path}: {error.strerror}") from None


def sync(path: Path) -> None:
    """Puts a file, or a folder's entries, on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def has_content(path: Path) -> bool:
    """Whether writing there would replace anything. A pipe, a device or an empty file has nothing to lose."""
    return path.is_file() and path.stat().st_size > 0


def check_writable(path: Path) -> None:
    """Fail before a program is run, where it is already plain that its output cannot be written."""
    if path.is_dir():
        raise TapelineError(f"cannot write {path}: it is a directory")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not path.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise TapelineError(f"cannot write {path}: {folder} is not a writable directory")


def is_full(folder: Path) -> bool:
    """Whether a small file no longer fits there. Trying it finds quotas too."""
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(os.urandom(2**16))
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return False


@contextmanager
def locked(path: Path, *, shared: bool = False, busy: str = "") -> Iterator[None]:
    """Lock a folder, or a file that is made for it. With `busy`, that is raised in place of waiting."""
    try:
        descriptor = os.open(path, os.O_RDONLY | (0 if path.is_dir() else os.O_CREAT), 0o600)
    except OSError as error:
        raise TapelineError(f"cannot open {path}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(
                descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (fcntl.LOCK_NB * bool(busy))
            )
        except BlockingIOError:
            raise TapelineError(busy) from None
        yield
    finally:
        os.close(descriptor)


def create_file(path: Path, data: bytes) -> bool:
    """Write a new file that only its owner can read: all of it or none. False if there is one already."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", suffix=".part") as draft:
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
                return True
    except OSError as error:
        raise TapelineError(f"cannot write {path}: {error.strerror}") from None
    return False
