"""Starts each contender, and takes one figure from it."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import trustme

from support.mock import closed_port

HERE = Path(__file__).parent
TAPELINE, MITMDUMP = (str(Path(sys.executable).with_name(name)) for name in ("tapeline", "mitmdump"))


@contextmanager
def running(command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(list(map(str, command)), **pipes, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_for(port):
    while True:
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", port)):
                return
        time.sleep(0.002)


def free_port():
    with closed_port() as holder:
        return holder.getsockname()[1]


class Arena:
    """A folder with a store, mitmdump's files, and the floor server."""

    def __init__(self, stack, folder):
        authority, self.folder = trustme.CA(), folder
        authority.cert_pem.write_to_path(folder / "roots.pem")
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "SSL_CERT_FILE": str(folder / "roots.pem"),
        }
        self.options = {"cwd": folder, "env": variables}
        self.floor = stack.enter_context(
            running([sys.executable, HERE / "floor.py", "server.pem"], **self.options)
        )
        self.port = int(self.floor.stdout.readline())

    def client(self, load):
        return [sys.executable, HERE / "client.py", load[0], self.port, *load[1:]]

    def direct(self, load):
        return self._figure(self.client(load), self.floor.pid, {})

    def tapeline(self, mode, load, *flags):
        name = "-".join(map(str, load))
        words = ["record", "--name", name] if mode == "record" else ["replay", name]
        with running([TAPELINE, *words, "--", *self.client(load), *flags], **self.options) as process:
            output = process.communicate(f"{process.pid}\n")[0]
            assert process.returncode == 0
        return float(output)

    def served(self, load):
        with self.serving() as (process, port):
            return self._figure(self.client(load), process.pid, self._through(port, "served.pem"))

    @contextmanager
    def serving(self):
        """`serve record` with an empty store, and its port."""
        port = free_port()
        words = ["--listen", port, "--admin", "0", "--bundle", "served.pem", "--store", "served"]
        with running([TAPELINE, "serve", "record", *words], **self.options) as process:
            wait_for(port)
            while not (self.folder / "served/record-server.json").exists():
                time.sleep(0.01)
            yield process, port
        shutil.rmtree(self.folder / "served")

    def mitmdump(self, mode, load, *flags):
        with self._mitmdump(mode, "-".join(map(str, load))) as (process, variables):
            return self._figure([*self.client(load), *flags], process.pid, variables)

    def first_answer(self, contender, mode):
        """Milliseconds from the start to curl's first answer, and the megabytes resident then."""
        url = f"https://localhost:{self.port}/whole/first"
        curl = [
            "sh",
            "-c",
            f"curl -sf --http1.1 -d '{{}}' -o /dev/null {url} && echo answered; read _ || true",
        ]
        started = time.perf_counter()

        def measure(client, server):
            assert client.stdout.readline() == "answered\n"
            took, server = time.perf_counter() - started, psutil.Process(server.pid)
            resident = sum(one.memory_info().rss for one in (server, *server.children()))
            client.communicate("")
            return took * 1000, resident / 1e6

        if contender == "tapeline":
            words = ["record", "--name", "first"] if mode == "record" else ["replay", "first"]
            with running([TAPELINE, *words, "--", *curl], **self.options) as process:
                return measure(process, process)
        with (
            self._mitmdump(mode, "first") as (process, variables),
            running(curl, env={**self.options["env"], **variables}) as client,
        ):
            return measure(client, process)

    @contextmanager
    def _mitmdump(self, mode, name):
        port = free_port()
        settings = ["connection_strategy=lazy", "ssl_verify_upstream_trusted_ca=roots.pem"]
        if mode == "record":
            words, more = ["-w", name], ["stream_large_bodies=1", "store_streamed_bodies=true"]
        else:
            words, more = ["--server-replay", name], ["server_replay_extra=kill"]
        words += [word for one in (*settings, *more) for word in ("--set", one)]
        with running(
            [MITMDUMP, "-q", "--listen-host", "127.0.0.1", "-p", port, *words], **self.options
        ) as process:
            wait_for(port)
            # At its first start it may listen before it has made its authority. This file is written last.
            while not (self.folder / ".mitmproxy/mitmproxy-dhparam.pem").exists():
                time.sleep(0.01)
            yield process, self._through(port, ".mitmproxy/mitmproxy-ca-cert.pem")

    def _through(self, port, roots):
        return {"https_proxy": f"http://127.0.0.1:{port}", "SSL_CERT_FILE": str(self.folder / roots)}

    def _figure(self, command, pid, variables):
        with running(command, cwd=self.folder, env={**self.options["env"], **variables}) as client:
            return float(client.communicate(f"{pid}\n")[0])
