"""Times the viewer on a long run, and takes the README's picture."""

import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect

from support.browser import chromium, viewer
from support.command import ROOT, Tapeline
from support.mock import Mock
from support.runs import team_run
from tapeline_store._lmdb.store import Store


def timed(action, steps):
    started = time.perf_counter()
    action(steps)
    return time.perf_counter() - started


def open_it(url):
    page.goto(url)
    page.wait_for_selector(".step h2")


def step_along(times):
    script = """async (times) => {
        for (let step = 0; step < times; step++) {
            const panel = document.querySelector(".step"), before = panel.dataset.seq;
            document.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
            do await new Promise(requestAnimationFrame); while (panel.dataset.seq === before);
        }
    }"""
    page.evaluate(script, times)


def search_for(word):
    page.get_by_label("Search steps").fill(word)
    page.wait_for_selector(".rows mark.hit")


with tempfile.TemporaryDirectory() as folder, Mock() as mock, chromium() as browser:
    tapeline = Tapeline(Path(folder), mock)
    tapeline("demo")
    with (
        viewer(tapeline, "demo-bad") as url,
        browser.new_page(viewport={"width": 1280, "height": 760}) as page,
    ):
        page.goto(f"{url}/13")
        expect(page.locator(".inbound li")).to_have_count(2)
        page.screenshot(path=ROOT / "docs/viewer.png")

    print("  steps  from     to open  a step by sequence  by time  a search")
    for steps in (100, 10_000):
        with Store(tapeline.store, writable=True) as store:
            store.add(team_run(steps))
        tapeline("export", "last", "-o", file := tapeline.folder / "run.html")
        with viewer(tapeline, "last") as url:
            for source, address in (("server", url), ("file", file.as_uri())):
                with browser.new_page() as page:
                    opening, by_sequence = timed(open_it, address), timed(step_along, 40) / 40
                    page.get_by_role("button", name="By time").click()
                    by_time = timed(step_along, 40) / 40
                    searching = timed(search_for, f"boat {steps - 3} lies")
                paces = f"{by_sequence * 1000:17.0f} ms{by_time * 1000:6.0f} ms{searching:8.2f} s"
                print(f"{steps:7,}  {source:7}{opening:7.2f} s{paces}")
            with browser.new_page() as page:
                page.goto(url.partition("#")[0])
                expect(page.locator(".names").first).to_contain_text("agent")
                started = time.perf_counter()
                page.get_by_label("Search runs").fill(f'"boat {steps - 3} lies"')
                page.wait_for_selector(".found mark.hit")
                print(f"{'':9}a search of all runs takes {time.perf_counter() - started:.2f} s")
        print(f"{'':9}the file is {file.stat().st_size / 1e6:.1f} MB")
