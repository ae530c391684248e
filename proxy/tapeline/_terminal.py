"""Tapeline's own words, which go to standard error so that the program keeps standard output."""

import re
import sys
from contextlib import suppress

# Control codes, and the marks that reorder text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

#: Names a file in which a command that fails also leaves the cause, for the `check` that started it.
ERROR_FILE = "TAPELINE_ERROR_FILE"


def inert(text: str) -> str:
    """Recorded text, with whatever a terminal would act on spelled out."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    with suppress(OSError):  # nobody is reading, which must not cost the run
        print(f"tapeline: {inert(message)}", file=sys.stderr, flush=True)


def distrust(host: str) -> str:
    return (
        f"a client broke off the TLS handshake for {host}, or left right after it, so it probably does not "
        "trust Tapeline's certificate authority. Have it read its roots from $SSL_CERT_FILE, not from a "
        "bundle of its own. wget needs to be left $WGETRC, and Java $JAVA_TOOL_OPTIONS."
    )


class Warnings:
    """Prints warnings to standard error, each only once."""

    def __init__(self) -> None:
        self.said: list[str] = []

    def __call__(self, message: str) -> None:
        if message not in self.said and len(self.said) < 100:
            self.said.append(message)
            say(message)
