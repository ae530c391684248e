"""A client for small test programs. It follows the proxy variables, and shows chunks as they were sent."""

import base64
import http.client
import json
import os
import ssl
import sys
import threading
import time
from functools import cache
from urllib.parse import urlsplit

__all__ = [
    "PLAIN_URL",
    "URL",
    "Client",
    "fetch",
    "json",
    "os",
    "show",
    "sys",
    "threading",
    "time",
    "together",
]

URL, PLAIN_URL = os.environ["URL"], os.environ["PLAIN_URL"]
_context = cache(ssl.create_default_context)


def show(*values):
    sys.stdout.write(
        json.dumps(values[0] if len(values) == 1 else values, default=lambda b: b.decode("latin-1")) + "\n"
    )
    sys.stdout.flush()


class Client:
    """One connection."""

    def __init__(self, base=URL, timeout=None):
        url, proxy = urlsplit(base), urlsplit(os.environ["https_proxy"])
        self._prefix = "" if url.scheme == "https" else base
        login, _, address = proxy.netloc.rpartition("@")
        if url.scheme == "https":
            self.connection = http.client.HTTPSConnection(address, timeout=timeout, context=_context())
            basic = {"Proxy-Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
            self.connection.set_tunnel(url.hostname, url.port or 443, basic if login else None)
        else:
            self.connection = http.client.HTTPConnection(address, timeout=timeout)

    def send(self, path, body=None, headers=None, method=None):
        body = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        self.connection.request(
            method or ("GET" if body is None else "POST"), self._prefix + path, body, headers or {}
        )
        return self

    def open(self, *request, **options):
        if request:
            self.send(*request, **options)
        self.response = self.connection.getresponse()
        return self

    def chunks(self):
        while size := int(self.response.fp.readline() or b"cut", 16):
            yield self.response.fp.read(size + 2)[:-2]
        self.response.fp.readline()
        self.response.close()

    def read(self):
        return self.response.read()

    def close(self):
        if getattr(self, "response", None):
            self.response.close()
        self.connection.close()


def fetch(path, body=None, base=URL, **options):
    """The status and the body's text."""
    client = Client(base).open(path, body, **options)
    try:
        return client.response.status, client.read().decode()
    finally:
        client.close()


def together(*jobs):
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
