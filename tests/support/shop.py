"""The service example behind a recorder, with a mock model and a crowd of customers who talk alike."""

import json
import random
import re
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple

import httpx

from .command import ROOT
from .providers import chat_completion
from .server import Server, eventually
from .tools import free_ports, tool

EXAMPLE = ROOT / "examples/service"
_QUESTIONS = ["Of course. Which order is it about?", "I can help with that. What is the order's number?"]


class Customer(NamedTuple):
    #: Only the database knows it, so it is in no request of the customer's.
    name: str
    order: int
    messages: tuple[str, str]


def customers(count):
    """Three in four open with words that many others use. The rest end so."""
    chance, made = random.Random(count), []
    for number in range(count):
        name, order = "".join(chance.choices("bdfgklmnprstaeiou", k=9)).title(), 41000 + number
        about = f"Please refund order {order}."
        opening = chance.choice(["Hi, I want a refund.", "Hi, I want a refund.", "hi", None])
        made.append(Customer(name, order, (opening, about) if opening else (about, "Thanks, that is all.")))
    return made


def stock(servers, crowd):
    rows = ", ".join(f"({one.order}, '{one.name}', 'lamp', {20 + one.order % 3})" for one in crowd)
    servers.sql(
        f"CREATE TABLE orders (id int, customer text, item text, euros int); INSERT INTO orders VALUES {rows}"
    )


def model(request, reply, chance=random):
    time.sleep(0.02 + chance.random() / 5)
    last = request.json["messages"][-1]
    if last["role"] == "tool":
        order = json.loads(last["content"])
        message = {"content": f"We have sent {order['euros']} EUR to {order['customer']}."}
    elif found := re.search(r"\d+", last["content"]):
        function = {"name": "look_up_order", "arguments": json.dumps({"number": int(found[0])})}
        call = {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}
        message = {"content": None, "tool_calls": [call]}
    else:
        message = {
            "content": "You are welcome." if "Thanks" in last["content"] else chance.choice(_QUESTIONS)
        }
    reply.json(chat_completion(message, "tool_calls" if "tool_calls" in message else "stop"))


class Shop:
    """`kind` is `fastapi` or `express`."""

    def __init__(self, tapeline, servers, kind, ports=None):
        self.tapeline, self.kind = tapeline, kind
        taken = {
            servers.pg_port,
            servers.redis_port,
            servers.rediss_port,
            servers.spare_port,
            servers.other_port,
        }
        self.port, self.front, self._base, self._database = (
            ports or [one for one in free_ports(20) if one not in taken][-4:]
        )
        self._postgres = servers.env["PG"]
        tapeline.env |= {
            "DATABASE_URL": self._postgres.replace(f":{servers.pg_port}/", f":{self._database}/"),
            "NODE_PATH": f"{sys.prefix}/node/node_modules",
            "PORT": str(self.port),
        }
        self.command = (
            [tool("node"), str(EXAMPLE / "server.js")]
            if kind == "express"
            else [
                sys.executable,
                "-m",
                "uvicorn",
                "--app-dir",
                str(EXAMPLE),
                "app:app",
                "--port",
                str(self.port),
            ]
        )

    @contextmanager
    def recorded(self, *flags):
        """Runs the service, with `serve record` as its sidecar."""
        ports = (
            "--inbound",
            f"{self.front}=127.0.0.1:{self.port}",
            "--forward",
            f"{self._database}={self._postgres}",
        )
        # Node 20 ignores HTTPS_PROXY.
        base = ("--base-url", f"{self._base}=https://api.openai.com")
        with Server(self.tapeline, "record", *ports, *base, *flags) as server:
            variables = server.variables(*flags[flags.index("--store") :][:2] if "--store" in flags else ())
            if self.kind == "express":
                # A newer Node would ask the proxy for the base URL.
                variables |= {"OPENAI_BASE_URL": f"http://127.0.0.1:{self._base}/v1", "no_proxy": "127.0.0.1"}
            with (self.tapeline.folder / "service.log").open("w") as log:
                service = subprocess.Popen(
                    self.command, cwd=self.tapeline.folder, env=variables, stdout=log, stderr=log
                )
            try:
                eventually(lambda: self._is_up(service))
                yield server
            finally:
                service.terminate()
                service.wait()

    def serve(self, crowd, at_once):
        """Returns each customer's session."""

        def talk(customer):
            session = str(uuid.uuid4()) if self.kind == "express" else None
            for message in customer.messages:
                answer = client.post("/chat", json={"message": message, "session": session})
                session = answer.raise_for_status().json()["session"]
            return session

        with self._client() as client, ThreadPoolExecutor(at_once) as pool:
            return list(pool.map(talk, crowd))

    def _client(self):
        return httpx.Client(
            base_url=f"http://127.0.0.1:{self.front}", trust_env=False, verify=False, timeout=120
        )

    def _is_up(self, service):
        assert service.poll() is None, (self.tapeline.folder / "service.log").read_text()
        with suppress(httpx.HTTPError), self._client() as client:
            return client.get("/healthz").is_success
        return False


def strangers_in(text, crowd, sessions, own):
    """What the text holds of any customer but the one at this place."""
    marks = (
        (one.name, f'"{one.order}"', f"order {one.order}", session)
        for one, session in zip(crowd, sessions, strict=True)
    )
    return [mark for place, four in enumerate(marks) for mark in four if place != own and mark in text]
