"""Connects the recorder to a database or a bus, with TLS where the client or the URL asks for it."""

import asyncio
import os
import ssl
from functools import lru_cache
from typing import NamedTuple

from tapeline_addons._protocols.databases import Server
from tapeline_addons._protocols.endpoints import is_loopback
from tapeline_addons._protocols.postgres import SSL_REQUEST

from .._program.environment import postgres_roots
from .server_tls import ServerTls, Terms


class Upstream(NamedTuple):
    """An open connection to the real server."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    is_secure: bool


async def connect(server: Server, tls: ServerTls, *, client_asks_for_tls: bool) -> Upstream:
    """Raises OSError. What the client would have checked is not known, so a remote server is verified."""
    if server.socket:
        return Upstream(*await asyncio.open_unix_connection(server.socket), is_secure=False)
    reader, writer = await asyncio.open_connection(server.host, server.port)
    is_postgres, is_required = server.scheme == "postgres", server.tls.startswith(("require", "verify"))
    is_secure = is_required or server.tls == "prefer" or (client_asks_for_tls and server.tls != "disable")
    try:
        if is_secure and is_postgres:
            writer.write(SSL_REQUEST)
            # Anything after the one byte would later pass for what came over TLS.
            is_secure = await reader.read(2) == b"S"
        if is_secure:
            usual = "require" if is_loopback(server.host) else "verify-full"
            mode = server.tls or os.environ.get("PGSSLMODE", "") * is_postgres or usual
            context = _context(tls, tls.terms(server.host, server.port), mode)
            await writer.start_tls(context, server_hostname=server.host)
        elif is_required:
            raise ConnectionError(0, "it does not offer TLS")
    except BaseException:
        writer.transport.abort()
        raise
    return Upstream(reader, writer, is_secure)


@lru_cache
def _context(tls: ServerTls, terms: Terms, mode: str) -> ssl.SSLContext:
    """`mode` is as Postgres's `sslmode`."""
    terms = terms._replace(verifies=terms.verifies and mode.startswith("verify"))
    context = tls.context(terms, map(str, filter(None, [postgres_roots()])))
    context.check_hostname = terms.verifies and mode == "verify-full"
    return context
