"""Uses much of what Redis can do, through redis-py. It prints all that it is told."""

import asyncio
import os
import sys

import redis
import redis.asyncio

URL, PROTOCOL = os.environ["REDIS"], int(sys.argv[2])


def use_sync():
    bus = redis.Redis.from_url(URL, protocol=PROTOCOL)
    print(bus.set("name", "caf\u00e9"), bus.set("raw", b"\0\xff"), bus.mget("name", "raw", "none"))
    print(
        bus.hset("user", mapping={"age": 3, "town": "Oslo"}), bus.hgetall("user"), bus.zadd("top", {"a": 1.5})
    )
    # Health checks differ in number from run to run. A short `health_check_interval` would do this too,
    # but on a busy machine redis-py then pings in the middle of its own handshake, and misreads the reply.
    for _ in range(os.getpid() % 3):
        bus.ping()
    print(bus.zrange("top", 0, -1, withscores=True), bus.sadd("set", "x"), bus.smembers("set"))
    print(bus.pipeline(transaction=False).incr("count").incr("count").get("count").execute())
    with bus.pipeline() as pipe:
        pipe.watch("count")
        count = int(pipe.get("count"))
        pipe.multi()
        print(
            pipe.set("count", count + 1).delete(os.environ.get("ROW", "raw")).lpush("name", 1).execute(False)
        )
    print(bus.register_script("return {redis.call('incr', KEYS[1]), ARGV[1]}")(["count"], ["echo"]))
    print(bus.blpop("jobs", 0.05), bus.rpush("jobs", "one"), bus.blpop("jobs"))
    print(bus.xgroup_create("log", "team", "0", mkstream=True), added := bus.xadd("log", {"text": "hello"}))
    print(bus.xreadgroup("team", "me", {"log": ">"}, block=50), bus.xack("log", "team", added))
    with redis.Redis.from_url(URL, protocol=PROTOCOL).pubsub() as listener:
        listener.subscribe("news", "more")
        listener.psubscribe("n*")
        print([listener.get_message(timeout=10) for _ in range(3)], bus.publish("news", "first"))
        print([listener.get_message(timeout=10) for _ in range(2)])
        listener.unsubscribe()
        print(sorted(listener.get_message(timeout=10)["channel"] for _ in range(2)))


async def use_async():
    async with redis.asyncio.from_url(URL, protocol=PROTOCOL, decode_responses=True) as bus:
        print(await asyncio.gather(*(bus.incrby("count", number) for number in range(5))))
        waiting = asyncio.create_task(bus.blpop("jobs"))
        await bus.delete(os.environ.get("ROW", "raw"))
        await bus.rpush("jobs", "one")
        print(await waiting, await bus.pipeline().incr("count").get("count").execute())
        async with bus.pubsub() as listener:
            await listener.subscribe("news")
            print(await listener.get_message(timeout=10), await bus.publish("news", "first"))
            print(await listener.get_message(timeout=10))


if started := globals()[f"use_{sys.argv[1]}"]():
    asyncio.run(started)
