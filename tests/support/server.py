"""A running `tapeline serve`, and clients for it."""

import base64
import http.client
import json
import signal
import ssl
import threading
import time
from functools import cached_property
from urllib.parse import urlsplit

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tapeline_store._lmdb.store import Store


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Server:
    def __init__(self, tapeline, *arguments, listen=("--listen", "127.0.0.1:0"), **options):
        self.tapeline = tapeline
        self.process = tapeline.start("serve", *arguments, *listen, **options)
        self.lines = []
        self._reader = threading.Thread(
            target=lambda: [self.lines.append(one) for one in self.process.stderr]
        )
        self._reader.start()
        eventually(lambda: self.logged("listening") or not self._reader.is_alive())
        assert self.logged("listening"), "".join(self.lines)
        self.facts = self.logged("listening")[0]
        self.address, self.admin = self.facts["proxy"], self.facts["admin"]

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if self.process.poll() is None:
            assert self.stop(signal.SIGKILL if kind else signal.SIGTERM) == 0 or kind
        self._reader.join()
        self.process.__exit__(None, None, None)
        if kind:
            print("".join(self.lines[-30:]))
        else:
            assert all(line.startswith("{") for line in self.lines), "".join(self.lines)
            assert not self.logged("library_error")

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        self._reader.join()
        return self.process.wait()

    def logged(self, event):
        return [
            entry
            for line in list(self.lines)
            if line[0] == "{" and (entry := json.loads(line))["event"] == event
        ]

    def ask(self, path, method="GET", **options):
        return httpx.request(
            method, f"http://{self.admin}{path}", trust_env=False, verify=False, timeout=60, **options
        )

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.ask("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return next(one.value for one in samples if one.name == f"tapeline_{name}" and one.labels == labels)

    @cached_property
    def roots(self):
        return ssl.create_default_context(cadata=self.ask("/ca.pem").text)

    def variables(self, *flags):
        """The whole environment of a client."""
        return {**self.tapeline.env, **json.loads(self.tapeline("env", "--format", "json", *flags).stdout)}

    def connect(self, base=None, login=None, roots=None):
        url = urlsplit(base or self.tapeline.mock.url)
        connection = http.client.HTTPSConnection(self.address, timeout=120, context=roots or self.roots)
        connection.set_tunnel(url.hostname, url.port or 443, basic(login))
        return connection

    def fetch(self, path="/", body=None, headers=None, *, run=None, method=None, **options):
        """The status and the body's text."""
        connection = self.connect(**options)
        try:
            return exchange(
                connection,
                path,
                body,
                {**(headers or {}), **({"X-Tapeline-Run": run} if run else {})},
                method,
            )
        finally:
            connection.close()


def basic(login):
    return {"Proxy-Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}


def exchange(connection, path, body=None, headers=None, method=None):
    body = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
    response = connection.getresponse()
    return response.status, response.read().decode()


def stored(folder):
    """Each run's entry, and the last part of each of its URLs."""
    with Store(folder) as store:
        runs = [store.load(info.id) for info in store.runs()]
        return [(run.info, [step.request.url.rpartition("/")[2] for step in run.steps]) for run in runs]
