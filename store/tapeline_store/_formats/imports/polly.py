"""How Polly.js holds a response body in its HAR files.

A compressed body is a JSON list of its chunks. Those, and other binary bodies, are in hex up to version 5
and in base64 from 6. Text is the body as UTF-8, whatever its charset.
"""

import base64
import json
from contextlib import suppress

CREATOR = "polly.js"


def chunks(text: str, *, is_base64: bool) -> bytes | None:
    """The body of a response that has a content coding. None if the text is no list of chunks."""
    with suppress(ValueError, TypeError, RecursionError):
        if isinstance(parts := json.loads(text), list) and parts:
            return b"".join(
                base64.b64decode(part, validate=True) if is_base64 else bytes.fromhex(part) for part in parts
            )
    return None


def unmarked_hex(text: str, length: int | None) -> bytes | None:
    """Before version 4 nothing marks a binary body, but its text is twice as long as its Content-Length."""
    with suppress(ValueError):
        return bytes.fromhex(text) if length and len(text) == 2 * length else None
    return None
