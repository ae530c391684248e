"""A scripted model and database on loopback, which speak as OpenAI's chat API and a tool server would."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

LOST = "3,120 rows LOST"
_WORDS = {
    "You are the planner.": "Rename the column while the backfill is prepared.",
    "You are the schema agent.": "column renamed",
    "You are the backfill agent.": "backfill ready",
}
_WORKERS = ("You are the schema agent.", "You are the backfill agent.")
_SLOW = 0.25


class Provider(ThreadingHTTPServer):
    """The demo's stand-in for a model API and a tool server, served on a thread of its own."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        #: What the slower worker says. On an ordinary day the backfill takes longer.
        self.slower = "backfill ready"
        self._both_asked = threading.Barrier(len(_WORKERS), timeout=60)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, path: str, request: Any) -> object:
        if path.startswith("/tools/"):
            return {"outcome": LOST if request["step"] == "drop_old_column" else "migrated safely"}
        role, *heard = (message["content"] for message in request["messages"])
        message: dict[str, object] = {"role": "assistant", "content": _WORDS.get(role)}
        if role not in _WORDS:
            # Hearing of the rename last, the model takes the backfill for finished.
            step = "drop_old_column" if heard[-1] == "column renamed" else "run_backfill"
            call = {"name": "approve", "arguments": json.dumps({"step": step})}
            message["tool_calls"] = [{"id": "call_approve_1", "type": "function", "function": call}]
        if role in _WORKERS:
            # A real model takes long enough for both to have asked. Without this, a worker that starts late
            # would ask after the other's answer, and the steps would not have the manual's numbers.
            self._both_asked.wait()
        time.sleep(_SLOW if message["content"] == self.slower else 0)
        choice = {"index": 0, "message": message, "finish_reason": "stop" if role in _WORDS else "tool_calls"}
        return {"object": "chat.completion", "model": "scripted-2026-01-01", "choices": [choice]}


class _Handler(BaseHTTPRequestHandler):
    """Answers each POST with the provider's scripted JSON."""

    server: Provider

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(self.server.answer(self.path, request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
