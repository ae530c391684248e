"""The pages that say why a check or a replay failed."""

import re
import shutil
import signal

import pytest
from playwright.sync_api import expect

from support.browser import viewer
from support.chats import says

KEY = "made-up-key-4f9a7c21d8"
PROGRAM = """
    SENT = 'q8Zr2LmN4vB7xT1kW9pD'

    def ask(system, text):
        messages = [{'role': 'system', 'content': system}, {'role': 'user', 'content': text}]
        fetch('/v1/chat/completions', {'model': 'm', 'messages': messages}, headers={'x-api-key': SENT})

    ask('You are the clerk.', os.environ.get('TEXT', 'Write to ada@example.org'))
    print('logging in with', os.environ.get('SHOP_API_KEY'), 'and', SENT, '\\x1b[31mnow\\x1b[0m')
    if 'MORE' in os.environ:
        ask('You are the auditor.', 'Was the refund right?')
    time.sleep(float(os.environ.get('SLEEP', 0)))
    sys.exit(int(os.environ.get('CODE', 0)))
"""


def recorded(tapeline, name="run"):
    tapeline.mock.handler = lambda _, reply: reply.json(says("ok"))
    tapeline.record(program := tapeline.script(PROGRAM), "--tape", f"{name}.tape", "--name", name)
    return program


@pytest.fixture
def _in_background():
    """As a script's background job is, and so some CI runners."""
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_in_background")
def test_each_failed_case_has_a_page_that_says_why_until_it_passes(tapeline, page):
    program, pages = recorded(tapeline), tapeline.folder / "pages"

    def check(*flags, **cases):
        tapeline.settings(
            "".join(
                f"[[cases]]\nname = '{name}'\ncommand = {program}\n{lines}\n"
                + "tape = 'run.tape'\n" * ("tape" not in lines)
                for name, lines in cases.items()
            )
        )
        tapeline("check", "--no-seal", "--html", pages, *flags, code=1, env={"SHOP_API_KEY": KEY})

    check(
        exits="env.CODE = '3'",
        slow="env.SLEEP = '100'\ntimeout = 8",
        more="env.MORE = '1'",
        lost="tape = 'no.tape'",
    )
    for name, reason in (
        ("exits", "it exited with 3"),
        ("slow", "more than 8 s"),
        ("lost", "no.tape is missing"),
    ):
        page.goto((pages / f"{name}.html").as_uri())
        expect(page.locator(".case h2")).to_have_text(f"failed{name}")
        expect(page.locator(".case > p").first).to_contain_text(reason)
    for name in ("exits", "slow"):
        page.goto((pages / f"{name}.html").as_uri())
        expect(page.locator(".case pre")).to_be_visible()
        masked = r"logging in with tapeline-credential-\d+ and tapeline-credential-\d+ now"
        expect(page.locator(".case pre")).to_contain_text(re.compile(masked))

    page.goto((pages / "more.html").as_uri())
    expect(page.locator(".step h2")).to_contain_text("Never recordedauditor-")
    expect(page.locator(".step .facts").first).to_have_text("It came after step 1")
    expect(page.locator(".turn .text")).to_have_text(["You are the auditor.", "Was the refund right?"])
    expect(page.locator(".rows .row")).to_contain_text(["clerk", "not recorded"])

    check("exits", "lost", exits="", lost="tape = 'no.tape'")
    assert sorted(path.stem for path in pages.iterdir()) == ["lost", "more", "slow"]


def test_a_divergence_is_there_in_a_fresh_clone_in_a_pair_and_under_remask(tapeline, page):
    recorded(tapeline, "other")
    program = recorded(tapeline)
    shutil.rmtree(tapeline.store)
    tapeline.replay(program, run="run.tape", env={"TEXT": "Write to bo@example.org"}, code=65)
    with viewer(tapeline, "run.tape") as url:
        page.goto(url)
        expect(page.locator(".divergence ins")).to_have_text("bo")

    tapeline("export", "other.tape", "--against", "run.tape", "-o", "pair.htm")
    page.goto((tapeline.folder / "pair.htm").as_uri())
    expect(page.locator(".side").last).to_contain_text("The last replay diverged at step 1")
    expect(page.locator(".step").last.locator(".divergence ins")).to_have_text("bo")

    tapeline.settings("mask.emails = true")
    assert (
        "leaves out what was sent" in tapeline("export", "run.tape", "--remask", "-o", "masked.html").stderr
    )
    page.goto((tapeline.folder / "masked.html").as_uri())
    expect(page.locator(".divergence")).to_contain_text("What was sent is left out")
    assert "@example.org" not in page.content()
