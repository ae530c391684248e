"""The program's sockets are found alike through sock_diag and, where a kernel lacks that, through psutil."""

import errno
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tapeline._program import listeners, sock_diag
from tapeline._program.listeners import OwnServers

PROGRAM = """
import socket, sys
ports = list(map(int, sys.argv[1:]))
own = [socket.create_server(("127.0.0.1", 0)), socket.create_server(("::1", 0), family=socket.AF_INET6)]
hosts = "127.0.0.1", "::1", "::ffff:127.0.0.1"
held = [socket.create_connection(address) for address in zip(hosts, ports)]
held += [socket.create_connection(own[0].getsockname()) for _ in range(100)]
held += [own[0].accept()[0] for _ in range(100)]
held += [socket.create_connection(("127.0.0.1", ports[3]))]
held[-1].recv(1)  # its server has hung up, and it stays open
print(*(one.getsockname()[1] for one in own), flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("has_sock_diag", [True, False])
def test_its_listeners_and_its_strangers_are_found_and_no_others(monkeypatch, has_sock_diag):
    if has_sock_diag:
        try:
            list(sock_diag.tcp_sockets(()))
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise
            pytest.skip("this kernel has no sock_diag for TCP")
        monkeypatch.delattr(listeners, "_by_psutil")
    else:  # the kernel itself refuses a request that it does not know
        monkeypatch.setattr(sock_diag, "_BY_FAMILY", 99)
        with pytest.raises(OSError, match=r"Invalid argument|not supported|is Linux"):
            list(sock_diag.tcp_sockets(()))
    with ExitStack() as stack:
        others = [
            stack.enter_context(socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0]))
            for host in ("127.0.0.1", "::1", "127.0.0.1", "127.0.0.1")
        ]
        ports = [one.getsockname()[1] for one in others]
        command = [sys.executable, "-c", PROGRAM, *map(str, ports)]
        program = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        others[3].accept()[0].close()
        four, six = map(int, program.stdout.readline().split())
        servers = OwnServers(lambda: [program.pid], 0)

        assert servers.listening() == sorted({four, six})
        found = [servers.address("localhost", port) for port in (four, six, ports[0])]
        assert found == ["127.0.0.1", "::1", None]
        hosts = "127.0.0.1", "[::1]", "127.0.0.1", "127.0.0.1"
        assert sorted(servers.strangers()) == sorted(map("{}:{}".format, hosts, ports))
