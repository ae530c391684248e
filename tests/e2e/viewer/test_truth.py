"""The viewer shows what happened, and nothing that did not."""

import base64
import re
import struct
import threading
import zlib

from playwright.sync_api import expect

from support.browser import viewer
from support.chats import ask, says, user
from support.command import ROOT
from support.providers import chat_completion, chat_events, sse
from support.runs import SSE, Builder, call

MESSAGES = "https://api.example.test/v1/messages"
#: Turns a request into its own answer.
ECHO = 's/"method": "tools.call", "params"/"result"/'


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(bytes(width + 1) * height))
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + head + data + chunk(b"IEND", b"")).decode()


def test_an_error_in_a_stream_a_cut_off_answer_and_a_tools_error_are_marked(tapeline, page):
    begun = chat_events(["APPROVE the refund only if"])[0]
    builder = Builder().step(ask("", "go"), begun, sse({"error": {"message": "Overloaded"}}), headers=SSE)
    builder.step(ask("", "again"), chat_completion({"content": "APPROVE the refund only if"}, "length"))
    failed = {"type": "tool_result", "tool_use_id": "t", "content": "no such order", "is_error": True}
    builder.step(
        call({"model": "m", "messages": [user([failed])]}, MESSAGES), {"type": "message", "content": []}
    )
    tapeline.add(builder.run())
    with viewer(tapeline, "last") as url:
        page.goto(url)
        expect(page.locator(".rows .badge")).to_have_text(["failed", "cut off", "tool error"])
        expect(page.locator(".notice")).to_have_text("It failed after it had begun with 200: Overloaded")
        expect(page.locator(".decision")).to_have_count(0)
        expect(page.locator(".turn.answer")).to_contain_text("unfinishedAPPROVE the refund only if")
        page.keyboard.press("ArrowRight")
        expect(page.locator(".notice")).to_contain_text("token limit")
        expect(page.locator(".turn.answer .badge")).to_have_text("cut off")
        page.keyboard.press("ArrowRight")
        expect(page.locator(".turn.failed")).to_contain_text("errorno such order")


def test_a_waiting_call_is_waiting_and_stays_unfolded_as_it_grows(tapeline, mock, page):
    turns = [threading.Event() for _ in range(2)]
    first, *rest = chat_events(["Half of", " an answer."])

    @mock
    def _(request, reply):
        turns[0].wait(120)
        reply.start()
        reply.chunk(first)
        turns[1].wait(120)
        reply.chunk(b"".join(rest))
        reply.end()

    request = {"model": "m", "messages": [user("Is it late?")], "temperature": 0.25}
    program = tapeline.script(f"fetch('/v1/chat/completions', {request})")
    with viewer(tapeline) as url, tapeline.start("record", "--name", "live", "--", *program) as recorder:
        page.goto(url)
        page.get_by_role("link", name="live").click()
        expect(page.locator(".notice")).to_have_text("Waiting for its answer.")
        expect(page.get_by_role("option", name="Is it late?")).to_contain_text("waiting")
        assert not re.search("failed|delivered", page.locator("main").inner_text())
        page.get_by_text("Parameters").click()
        for turn in turns:
            turn.set()
        expect(page.locator(".decision")).to_contain_text("Half of an answer.")
        expect(page.locator(".step .facts")).to_contain_text("delivered 1st")
        expect(page.locator(".step details[open]")).to_contain_text("0.25")
        assert recorder.wait() == 0


def test_a_call_that_the_recording_did_not_wait_for_is_no_failure(tapeline, page):
    builder = Builder()
    builder.ask(ask("", "Is it late?"))
    tapeline.add(builder.run())
    with viewer(tapeline, "last") as url:
        page.goto(url)
        expect(page.locator(".notice")).to_have_text("The recording stopped before its answer had come.")


def test_each_part_is_shown_in_its_place_with_the_picture(tapeline, page):
    def text(words):
        return {"type": "text", "text": words}

    def image(**source):
        return {"type": "image", "source": source}

    document = {"type": "document", "title": "terms.pdf", "source": {"type": "base64", "data": "JVBERi0="}}
    shown, named = (
        image(type="base64", data=png(30, 20)),
        image(type="url", url="https://pictures.test/a.png"),
    )
    blocks = [text("Keep:"), shown, text("Delete:"), text("Thanks."), document, named]
    answer = {"type": "message", "content": [{"type": "thinking", "thinking": "A grey box."}, text("Done.")]}
    tapeline.add(Builder().step(call({"model": "m", "messages": [user(blocks)]}, MESSAGES), answer).run())
    tapeline("export", "last", "-o", "run.htm")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    with viewer(tapeline, "last") as url:
        for address in (url, (tapeline.folder / "run.htm").as_uri()):
            page.goto(address)
            parts = [
                "Keep:",
                "image",
                "Delete:",
                "Thanks.",
                "document",
                "image",
                "thinkingA grey box.",
                "Done.",
            ]
            expect(page.locator(".turn > div > *")).to_have_text([re.compile(f"^{one}") for one in parts])
            expect(page.locator(".turn img")).to_have_js_property("naturalWidth", 30)
    assert not [one for one in fetched if "pictures.test" in one]


def test_each_call_over_stdio_is_a_step_with_its_own_messages(tapeline, page):
    program = tapeline.script(f"""
        import subprocess
        command = [sys.executable, '-m', 'tapeline', 'stdio', '--name', 'echo', '--', 'sed', '-u', {ECHO!r}]
        server = subprocess.Popen(command, stdin=-1, stdout=-1, text=True)
        for id, city in enumerate(['Oslo', 'Rome', 'Lima', 'Kyiv']):
            call = {{'name': 'weather', 'arguments': {{'city': city}}}}
            message = {{'jsonrpc': '2.0', 'id': id, 'method': 'tools/call', 'params': call}}
            print(json.dumps(message), file=server.stdin, flush=True)
            server.stdout.readline()
        server.communicate()
    """)
    tapeline.record(program, "--name", "tools")
    with viewer(tapeline) as url:
        page.goto(url)
        expect(page.locator("tbody .figure").first).to_have_text("5")
        page.get_by_role("link", name="tools").click()
        expect(page.locator(".heading .facts")).to_contain_text("5 steps")
        expect(page.locator(".rows .row")).to_contain_text(["stdio: echo", "Oslo", "Rome", "Lima", "Kyiv"])
        expect(page.locator(".rows .row > :nth-child(5)")).to_have_text([""] * 5)
        page.get_by_role("option", name="Rome").click()
        page.get_by_role("button", name="Chunks (2)").wait_for()
        page.get_by_role("button", name="Raw").click()
        expect(page.locator(".message .body")).to_contain_text(["Rome", "Rome"])
        assert not re.search("Oslo|Lima|Switching", page.locator(".tab").inner_text())


def test_a_service_shows_its_conversations_callers_and_rows(tapeline, page):
    with viewer(tapeline, ROOT / "examples/tapes/refund.tape") as url:
        page.goto(url)
        expect(page.locator(".step h2")).to_contain_text("caller")
        expect(page.locator(".turn")).to_have_text([re.compile("^requestPOST"), re.compile("^reply")])
        page.get_by_role("option", name="SELECT customer").click()
        expect(page.locator(".result-rows th")).to_have_text(["customer", "item", "euros"])
        expect(page.locator(".result-rows tbody tr")).to_have_count(1)


def test_one_conversation_of_a_service_can_be_chosen(tapeline, page):
    builder = Builder()
    for name in ("Ada Byron from Oslo", "Bo Larsen from Rome"):
        said = f"Hello, this is {name} and my parcel is late"
        turn = builder.capture.request(call({"message": said}, "http://127.0.0.1:8000/chat"), 0, inbound=True)
        builder.step(ask("", said), says(f"Sorry to hear it, {name}."))
        builder.answer(turn, {"reply": f"Sorry to hear it, {name}."})
    tapeline.add(builder.run())
    with viewer(tapeline, "last") as url:
        page.goto(url)
        expect(page.locator(".rows .row")).to_have_count(4)
        page.get_by_label("Conversation", exact=True).select_option(index=2)
        expect(page).to_have_url(re.compile("conversation="))
        page.reload()
        expect(page.locator(".rows .row")).to_contain_text(["Bo Larsen"] * 2)
        expect(page.locator(".bar")).to_have_count(2)


def test_a_message_on_a_bus_is_an_arrow(tapeline, page):
    with viewer(tapeline, ROOT / "examples/tapes/migration.tape") as url:
        page.goto(url)
        page.keyboard.press("-")
        expect(page.locator(".arrow.bus").first).to_be_attached()


def test_an_answers_texts_thoughts_and_calls_keep_their_order_and_unread_parts_are_found(tapeline, page):
    def use(name):
        return {"type": "tool_use", "id": f"id_{name}", "name": name, "input": {"at": "C:\\Users\\bo"}}

    found = {
        "type": "web_search_tool_result",
        "tool_use_id": "s",
        "content": [{"title": "All about narwhals"}],
    }
    first, then = ({"type": "text", "text": words} for words in ("I look.", "Then\nI book."))
    content = [first, use("look"), found, {"type": "thinking", "thinking": "Hm."}, then, use("book")]
    request = call({"model": "m", "messages": [user("go")]}, MESSAGES)
    tapeline.add(Builder().step(request, {"type": "message", "content": content}).step(call({}), {}).run())
    with viewer(tapeline, "last") as url:
        page.goto(url)
        parts = ["I look.", "look", "web_search_tool_result", "Hm.", "I book.", "book"]
        expect(page.locator(".turn.answer > div > *")).to_contain_text(parts)
        for words, field in (
            ("narwhals", "response"),
            ('"then i book"', "answer"),
            ("c:\\users", "arguments"),
        ):
            page.get_by_label("Search steps").fill(words)
            expect(page.locator(".rows .label")).to_have_text([field])
