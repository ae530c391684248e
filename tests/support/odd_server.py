"""A loopback server that answers in odd but ordinary ways. A request's path names the way."""

import gzip
import socket
import socketserver
import ssl
import threading
from contextlib import suppress

from .mock import AUTHORITY

CHUNKS = b"2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n"
_ZIPPED = gzip.compress(b"hello")


def answer(status, *headers, body=b"hello", version="1.1"):
    return "\r\n".join([f"HTTP/{version} {status}", *headers, "", ""]).encode("latin-1") + body


LENGTH, CHUNKED, CLOSE = "Content-Length: 5", "Transfer-Encoding: chunked", "Connection: close"
#: Each says "hello", with the status 200.
ANSWERS = {
    "plain": answer("200 OK", LENGTH),
    "length-twice": answer("200 OK", LENGTH, "X-Between: 1", "content-length:5"),
    "length-joined": answer("200 OK", "Content-Length: 5, 5", CLOSE),
    "chunked-twice": answer("200 OK", CHUNKED, CHUNKED, body=CHUNKS),
    "chunk-extension": answer("200 OK", CHUNKED, body=b"5;note=1\r\nhello\r\n0\r\n\r\n"),
    "trailer": answer("200 OK", CHUNKED, "Trailer: X-Sum", body=b"5\r\nhello\r\n0\r\nX-Sum: 1\r\n\r\n"),
    "until-close": answer("200 OK", CLOSE),
    "old-version": answer("200 OK", CLOSE, version="1.0"),
    "no-reason": answer("200 ", LENGTH),
    "latin-header": answer("200 OK", "X-Name: Zo\xeb", "X-Empty:", LENGTH),
    "zipped": answer("200 OK", "Content-Encoding: gzip", f"Content-Length: {len(_ZIPPED)}", body=_ZIPPED),
}
#: No client can tell where these end.
AMBIGUOUS = {
    "lengths-differ": answer("200 OK", LENGTH, "Content-Length: 4", CLOSE),
    "joined-lengths-differ": answer("200 OK", "Content-Length: 5, 4", CLOSE),
}


def tls_context(*names, authority=AUTHORITY):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(*names or ("localhost", "127.0.0.1", "::1")).configure_cert(context)
    return context


class OddServer(socketserver.ThreadingTCPServer):
    """Beside the answers above, it has `/echo`, and `/early/STATUS/THEN`, which answers before the body.

    It then `drains` the body, `closes` on it, or `stalls` with the connection open.
    One that `vanishes` never answers.
    """

    daemon_threads = True

    def __init__(self, host="127.0.0.1", tls=None):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, 0), None)
        self.port = self.server_address[1]
        self.url = f"http{'s' * bool(tls)}://{f'[{host}]' if ':' in host else 'localhost'}:{self.port}"
        #: The head of each request, in lower case.
        self.heads = []
        self._tls = tls
        self._over = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self._over.set()
        self.shutdown()
        self.server_close()

    def finish_request(self, sock, _):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            sock = self._tls.wrap_socket(sock, server_side=True) if self._tls else sock
            with sock, sock.makefile("rb") as stream:
                while self._exchange(sock, stream):
                    pass

    def _exchange(self, sock, stream):
        lines = []
        while line := stream.readline().strip():
            lines.append(line.decode("latin-1").lower())
        if not lines:
            return False
        self.heads.append(lines)
        name, *rest = lines[0].split()[1].partition("?")[0].split("/")[1:]
        headers = dict(line.split(": ", 1) for line in lines[1:] if ": " in line)
        if name == "early":
            status, then = rest
            if then == "vanishes":
                return False
            sock.sendall(answer(f"{status} Early", LENGTH, *[CLOSE] * (then == "closes"), body=b""))
            sock.sendall(b"hello")
            if then == "stalls":
                self._over.wait()
            return then == "drains" and _body(stream, headers)
        body = _body(stream, headers)
        reply = answer("200 OK", f"Content-Length: {len(body)}", body=body)
        reply = {**ANSWERS, **AMBIGUOUS}.get(name, reply)
        sock.sendall(reply)
        return CLOSE.encode() not in reply


def _body(stream, headers):
    if "transfer-encoding" not in headers:
        return stream.read(int(headers.get("content-length", 0)))
    body = b""
    while size := int(stream.readline() or b"0", 16):
        body += stream.read(size + 2)[:-2]
    stream.readline()
    return body
