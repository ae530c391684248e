"""A loopback server with full control of its bytes.

It speaks HTTP and HTTPS on one port. It also acts as a parent proxy that answers for every host itself,
which is how an SDK that calls api.openai.com reaches it.
"""

import json
import select
import socket
import socketserver
import ssl
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from urllib.parse import urlsplit

import h11
import trustme

AUTHORITY = trustme.CA()


@cache
def server_context(host):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    AUTHORITY.issue_cert(host).configure_cert(context)
    return context


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes
    #: The headers of the CONNECT that it came through, if it did.
    tunnel: dict | None

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def json(self):
        return json.loads(self.body)


class Reply:
    def __init__(self, sock):
        self.socket = sock
        self.closed = False

    def raw(self, data):
        self.socket.sendall(data)

    def head(self, status=200, headers=(), *, body=b""):
        pairs = headers.items() if isinstance(headers, dict) else headers
        reason = HTTPStatus(status).phrase
        lines = [f"HTTP/1.1 {status} {reason}", *(f"{name}: {value}" for name, value in pairs), "", ""]
        self.raw("\r\n".join(lines).encode("latin-1") + body)

    def send(self, body=b"", status=200, headers=()):
        pairs = list(headers.items() if isinstance(headers, dict) else headers)
        self.head(status, [*pairs, ("Content-Length", len(body))], body=body)

    def json(self, value, status=200, headers=None):
        self.send(json.dumps(value).encode(), status, {"Content-Type": "application/json", **(headers or {})})

    def start(self, content_type="text/event-stream", headers=None, status=200):
        kind = {"Content-Type": content_type} if content_type else {}
        self.head(status, {**kind, **(headers or {}), "Transfer-Encoding": "chunked"})

    def chunk(self, data):
        self.raw(b"%x\r\n%b\r\n" % (len(data), data))

    def end(self):
        self.raw(b"0\r\n\r\n")

    def stream(self, chunks, content_type="text/event-stream", headers=None):
        self.start(content_type, headers)
        for data in chunks:
            self.chunk(data)
        self.end()

    def close(self):
        self.closed = True

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()
        self.closed = True

    def wait_for_hang_up(self, seconds=60):
        """Whether the client closed the connection."""
        self.closed = True
        return bool(select.select([self.socket], [], [], seconds)[0])


class Mock(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, handler=None):
        super().__init__(("127.0.0.1", 0), None)
        self.handler = handler or (lambda request, reply: reply.json({"path": request.path}))
        self.port = self.server_address[1]
        self.url = f"https://localhost:{self.port}"
        self.plain_url = f"http://127.0.0.1:{self.port}"
        self.connections = 0
        self.requests = []
        self.errors = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __call__(self, handler):
        """As a decorator, sets the handler."""
        self.handler = handler

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def verify_request(self, request, client_address):
        self.connections += 1
        return True

    def finish_request(self, sock, client_address):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            with suppress(OSError, h11.ProtocolError):
                self._converse(sock, "localhost", None)
        except Exception as error:
            self.errors.append(error)

    def _converse(self, sock, host, tunnel):
        if sock.recv(1, socket.MSG_PEEK) == b"\x16":
            sock = server_context(host).wrap_socket(sock, server_side=True)
        with sock:
            while request := _read(sock, tunnel):
                reply = Reply(sock)
                if request.method == "CONNECT":
                    reply.head(200)
                    return self._converse(sock, request.target.rpartition(":")[0], request.headers)
                self.requests.append(request)
                self.handler(request, reply)
                if reply.closed:
                    break
        return None


def _read(sock, tunnel):
    parser, head, body = h11.Connection(h11.SERVER, 2**21), None, bytearray()
    while not isinstance(event := parser.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            parser.receive_data(sock.recv(65536))
        elif isinstance(event, h11.Request):
            head = event
        elif isinstance(event, h11.Data):
            body += event.data
        else:
            return None
    headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
    return Request(head.method.decode(), head.target.decode(), headers, bytes(body), tunnel)


def closed_port():
    """A socket that holds a port, so that nobody else takes it, and refuses connections."""
    sock = socket.socket()
    sock.bind(("127.0.0.1", 0))
    return sock
