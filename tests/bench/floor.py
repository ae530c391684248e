"""A TLS server that answers with fixed bytes. It is the provider, and the floor that nothing can beat."""

import asyncio
import re
import ssl
import sys
from contextlib import suppress

from traffic import EVENTS, STREAM_END, STREAM_HEAD, WHOLE


async def serve(reader, writer):
    with suppress(OSError, asyncio.IncompleteReadError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            if b"/stream/" in head:
                writer.write(b"".join([STREAM_HEAD, *EVENTS, STREAM_END]))
            elif b"/slow/" in head:
                writer.write(STREAM_HEAD)
                for event in EVENTS[:8]:
                    writer.write(event)
                    await asyncio.sleep(0.5)
                writer.write(STREAM_END)
            else:
                writer.write(WHOLE)
    writer.close()


async def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[1])
    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context, backlog=1024, limit=2**20)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
