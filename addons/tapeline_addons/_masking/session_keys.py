"""A web framework stores a login in Redis under its id, before any cookie has that id to give it away."""

import re
import threading

from cachetools import LRUCache

from .._patterns import lazily
from .._protocols.call import Call
from .values import looks_random

_KEY = lazily(rb'(?i)[":.](?:(?:sess|sessions?|sid):|sessions\.cache)([\w-]{20,128})"')
_LONG_WORD = lazily(r"[\w-]{20,128}", re.ASCII)
_MOST_REMEMBERED, _MOST_READ = 4096, 2**14


class SessionKeys:
    """Tells the id of a login from that of a chat, which a service's caller sends in the open."""

    def __init__(self) -> None:
        self._open: LRUCache[str, None] = LRUCache(_MOST_REMEMBERED)
        self._lock = threading.Lock()

    def logins_in(self, call: Call) -> list[str]:
        """Give it each request."""
        if call.url.startswith("http://localhost"):
            named = (value for name, value in call.headers if name.lower().endswith("-id"))
            sent = " ".join([call.url, *named, call.body[:_MOST_READ].decode("latin-1")])
            with self._lock:
                self._open.update(dict.fromkeys(_LONG_WORD.findall(sent)))
        keys = [one.decode() for one in _KEY.findall(call.body)] if call.url.startswith("redis://") else []
        return [one for one in keys if one not in self._open and looks_random(one)]
