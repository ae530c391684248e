"""The benchmark's client. It follows the proxy variables, and prints one figure in milliseconds.

whole|stream PORT CALLS SIZE: the CPU time, for each call, of the process whose id comes on standard input.
slow PORT STREAMS SIZE: the median time to the first event, with that many streams always open.
With `respelled` it sends the same JSON in other bytes. With `total` it prints all the CPU time that the
process and its helpers have used since they started.
"""

import asyncio
import os
import ssl
import statistics
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from traffic import ANSWER, conversation, request

kind, (port, calls, size) = sys.argv[1], map(int, sys.argv[2:5])
start, roots = conversation(size), ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
start = b" " * ("respelled" in sys.argv) + start


async def connect():
    proxy = urlsplit(os.environ.get("https_proxy", ""))
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port or port, limit=2**20)
    if proxy.port:
        writer.write(b"CONNECT localhost:%d HTTP/1.1\r\nHost: localhost\r\n\r\n" % port)
        await reader.readuntil(b"\r\n\r\n")
    await writer.start_tls(roots, server_hostname="localhost")
    return reader, writer


async def call(reader, writer, number):
    """Returns the seconds until the body began."""
    sent = time.perf_counter()
    writer.write(request(kind, start, number))
    assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
    await reader.readuntil(b"{")
    waited = time.perf_counter() - sent
    await reader.readuntil(ANSWER[-20:] if kind == "whole" else b"\r\n0\r\n\r\n")
    return waited


def cpu(pid):
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


async def one_by_one(pid):
    connection = await connect()
    await call(*connection, 0)
    before = cpu(pid)
    for number in range(1, calls + 1):
        await call(*connection, number)
    await asyncio.sleep(0.1)  # for what is written after the answer has gone
    if "total" in sys.argv:
        helpers = {one.pid for one in psutil.Process(pid).children(recursive=True)} - {os.getpid()}
        return sum(map(cpu, (pid, *helpers)))
    return (cpu(pid) - before) / calls


async def together():
    async def stream(number):
        await asyncio.sleep(4 * number / calls)
        connection = await connect()
        return [await call(*connection, number * 3 + turn) for turn in range(3)][1]

    return statistics.median(await asyncio.gather(*map(stream, range(calls))))


print(1000 * asyncio.run(together() if kind == "slow" else one_by_one(int(input()))))
