"""Real Postgres and Redis servers, each with a password, TLS and a Unix socket."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from .mock import AUTHORITY
from .server import eventually
from .tools import free_ports, tool

PASSWORD = "hunter-made-up"
_NOBODY = 65534


def _as_a_user():
    """Postgres will not run as root. In a user namespace it has another id, and can still read our files."""
    if os.geteuid() == 0:
        os.unshare(os.CLONE_NEWUSER)
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{_NOBODY} 0 1"),
            ("gid_map", f"{_NOBODY} 0 1"),
        ):
            Path("/proc/self", name).write_text(text)


def create_cluster(folder):
    (folder / "password").write_text(PASSWORD)
    flags = ("-U", "app", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync")
    command = [tool("initdb"), *flags, "--pwfile", folder / "password", folder / "cluster"]
    subprocess.run(command, env={}, preexec_fn=_as_a_user, check=True, capture_output=True)
    return folder / "cluster"


class Databases:
    """A Postgres and a Redis server. Each runs once its method has been called."""

    def __init__(self, folder, cluster):
        self.folder = folder
        self.pg_port, self.redis_port, self.rediss_port, self.spare_port, self.other_port = free_ports(5)
        self._cluster = cluster
        self._running = []
        certificate = AUTHORITY.issue_cert("localhost", "127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        (folder / "server.pem").chmod(0o600)

    @property
    def env(self):
        """Tells a program where they are."""
        return {
            "PG": f"postgresql://app:{PASSWORD}@localhost:{self.pg_port}/postgres",
            "PG_SOCKET": f"postgresql://app:{PASSWORD}@/postgres?host={self.folder}&port={self.pg_port}",
            "REDIS": f"redis://:{PASSWORD}@localhost:{self.redis_port}/2",
            "REDISS": f"rediss://default:{PASSWORD}@localhost:{self.rediss_port}/2",
            "REDIS_SOCKET": f"unix://:{PASSWORD}@{self.folder}/redis.sock?db=2",
        }

    def postgres(self, *settings):
        if not (data := self.folder / "data").exists():
            shutil.copytree(self._cluster, data)
        pem = self.folder / "server.pem"
        settings = ("fsync=off", "ssl=on", f"ssl_cert_file={pem}", f"ssl_key_file={pem}", *settings)
        flags = ["-D", data, "-p", self.pg_port, "-k", self.folder, "-h", "127.0.0.1"]
        process = self._start("postgres", *flags, *(f"--{one}" for one in settings), preexec_fn=_as_a_user)
        ready = [tool("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(self.pg_port), "-U", "app"]
        eventually(lambda: self._is_alive(process) and not subprocess.run(ready, env={}).returncode)
        return self

    def redis(self, **more):
        pem = self.folder / "server.pem"
        settings = {
            "port": self.redis_port,
            "bind": "127.0.0.1",
            "unixsocket": self.folder / "redis.sock",
            "requirepass": PASSWORD,
            "save": "",
            "tls-port": self.rediss_port,
            "tls-cert-file": pem,
            "tls-key-file": pem,
            "tls-auth-clients": "no",
        } | more
        process = self._start(
            "redis-server", *(one for name, value in settings.items() for one in (f"--{name}", value))
        )
        eventually(lambda: self._is_alive(process) and _answers(self.redis_port))
        return self

    def sql(self, text):
        command = [tool("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", self.env["PG"], "-c", text]
        return subprocess.run(command, env={}, check=True, capture_output=True, text=True).stdout.strip()

    def stop(self):
        while self._running:
            (process := self._running.pop()).send_signal(signal.SIGINT)
            process.wait()

    def _start(self, name, *flags, **options):
        with (self.folder / "log").open("a") as log:
            command = [tool(name), *map(str, flags)]
            process = subprocess.Popen(command, cwd=self.folder, env={}, stdout=log, stderr=log, **options)
        self._running.append(process)
        return process

    def _is_alive(self, process):
        assert process.poll() is None, (self.folder / "log").read_text()[-2000:]
        return True


@contextmanager
def databases(cluster):
    """The folder is not pytest's, since a socket's path must be short."""
    with tempfile.TemporaryDirectory() as folder:
        servers = Databases(Path(folder), cluster)
        try:
            yield servers
        finally:
            servers.stop()


def _answers(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
