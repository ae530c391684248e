"""wget, where it is built on GnuTLS, takes its roots from no variable. It is given a startup file."""

import os
import re
from pathlib import Path

_ROOTS = re.compile(rb"(?im)^[ \t]*ca[-_]?(?:certificate|directory)[ \t]*=[ \t]*(.*\S)")


def startup_file(bundle: Path) -> bytes:
    """The user's own, which wget reads no more once WGETRC names another, and then our roots."""
    ours = b"ca_certificate = %b\n" % os.fsencode(bundle)
    own = _own_file().replace(ours, b"").rstrip()  # a shell that has had `env` has ours already
    return own + b"\n" + ours if own else ours


def own_roots() -> list[str]:
    """The files and folders of roots that the user's startup file names."""
    return [os.path.expanduser(os.fsdecode(path)) for path in _ROOTS.findall(_own_file())]


def _own_file() -> bytes:
    try:
        return Path(os.environ.get("WGETRC") or os.path.expanduser("~/.wgetrc")).read_bytes()
    except OSError:
        return b""
