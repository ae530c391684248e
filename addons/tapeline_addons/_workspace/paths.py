"""Where a tape may ask for a folder to be mounted."""

import posixpath

from .._patterns import lazily

_SYSTEM = lazily(
    r"/(opt|var|run|home|srv|mnt|media|var/(lib|run))?"
    r"|/(bin|boot|dev|etc|lib\w*|proc|sbin|sys|usr(?!(/local)?/src/.))(/.*)?"
)


def may_cover(path: str) -> bool:
    """Whether it is a plain, absolute path, and no part of the system."""
    is_plain = path.startswith("/") and not path.startswith("//") and posixpath.normpath(path) == path
    return is_plain and "\0" not in path and not _SYSTEM.fullmatch(path)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
