"""Searching, counting failures, keeping one's place, and going through a comparison."""

import re

from playwright.sync_api import expect

from support.browser import viewer
from support.chats import ask, run_of, says, uses
from support.runs import Builder, call

FILLER = "Keep to the published policy on every kind of request. " * 500


def rows(page):
    return page.locator(".rows .row")


def test_a_word_is_found_in_a_prompt_an_answer_arguments_or_an_id_and_marked(tapeline, page):
    exchanges = [(ask("You are the clerk.", f"Ticket {number}"), "ok") for number in range(2000)]
    exchanges[700] = ask(f"{FILLER} Mind the Zebra. {FILLER}", "hi"), "ok"
    exchanges[900] = ask("", "hi"), f"{FILLER} An okapi."
    exchanges[1100] = ask("", "hi"), uses("mail", {"text": FILLER, "to": "Gr\u00fcnewald"}, "call_tapir7")
    tapeline.add(run_of(*exchanges, name="long"))
    tapeline.add(run_of((ask("", "hi"), "ok"), name="short"))
    tapeline("export", "long", "-o", "long.html")
    with viewer(tapeline) as url:
        page.goto(url)
        page.get_by_label("Search runs").fill("zebra")
        expect(page.locator("tbody tr")).to_have_text([re.compile("^long.*1 step.*Mind the Zebra")])
        page.get_by_role("link", name="long").click()
        expect(page.locator(".step mark.hit")).to_be_in_viewport()
        for address in (f"{url}#/run/long", (tapeline.folder / "long.html").as_uri()):
            page.goto(address)
            for word, number in (
                ("zebra", 700),
                ("OKAPI", 900),
                ("gr\u00fcnewald", 1100),
                ("call_tapir7", 1100),
            ):
                page.get_by_label("Search steps").fill(word)
                expect(rows(page)).to_have_text([re.compile(f"^{4 * number + 1}.*{word}", re.IGNORECASE)])
                hit = page.locator(".tab mark.hit")
                expect(hit).to_have_text(word, ignore_case=True)
                expect(hit).to_be_in_viewport()
            page.get_by_label("Search steps").fill('"ticket 42" clerk')
            expect(rows(page)).to_have_count(11)


def test_failures_are_counted_and_filtered_by_their_status_and_not_their_text(tapeline, page):
    builder = Builder().step(ask("", "ticket 1429"), says("About ticket 1429, which failed."))
    for status in (429, 500, 503):
        builder.step(call({"status": "?"}), {"error": "no"}, status=status)
    tapeline.add(builder.run(name="mixed"))
    tapeline.add(run_of((ask("", "ticket 429"), "It failed, with 5xx."), name="healthy"))
    with viewer(tapeline) as url:
        page.goto(url)
        expect(page.locator("tbody a.badge.bad")).to_have_text(["3"])
        for words, name in (
            ("failed", "mixed"),
            ('"429"', "healthy"),
            ("429", "mixed"),
            ('"5xx"', "healthy"),
            ("5xx", "mixed"),
        ):
            page.get_by_label("Search runs").fill(words)
            expect(page.locator("tbody a.open")).to_have_text([name])
        page.get_by_role("link", name="mixed").click()
        expect(rows(page).locator(".badge")).to_have_text(["500", "503"])
        page.get_by_role("button", name="3 failed").click()
        expect(rows(page).locator(".badge")).to_have_text(["429", "500", "503"])
        page.get_by_label("Search steps").fill("429")
        expect(rows(page)).to_have_text([re.compile("^5.*429")])


def test_back_and_reload_keep_the_place_the_search_the_tab_and_the_theme(tapeline, page):
    tapeline.add(
        *(run_of((ask("", "hi"), "ok"), (ask("", "bye"), "ok"), name=f"run-{n}") for n in range(130))
    )
    with viewer(tapeline) as url:
        page.goto(url)
        page.get_by_role("button", name="Light or dark").click()
        page.get_by_role("button", name="Show more").click()
        far = page.get_by_role("link", name="run-12", exact=True)
        far.click()
        page.get_by_label("Search steps").fill("bye")
        expect(rows(page)).to_have_count(1)
        page.get_by_role("button", name="Raw").click()
        expect(page).to_have_url(re.compile("tab=raw"))
        page.reload()
        expect(rows(page)).to_have_count(1)
        expect(page.get_by_role("button", name="Raw")).to_have_attribute("aria-pressed", "true")
        page.go_back()
        expect(far).to_be_in_viewport()
        page.reload()
        expect(far).to_be_in_viewport()
    with viewer(tapeline) as url:
        page.goto(url)
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_a_long_name_is_shown_to_its_end(tapeline, page):
    names = [
        f"tests/agents/test_refunds.py::TestEscalation::test_a_late_parcel_is_refunded[{n}]" for n in "ab"
    ]
    tapeline.add(*(Builder().run(name=name) for name in names))
    page.set_viewport_size({"width": 1024, "height": 700})
    with viewer(tapeline) as url:
        page.goto(url)
        expect(page.locator("tbody a.open")).to_have_text(names[::-1])
        is_whole = (
            "(link) => link.getBoundingClientRect().right <= link.parentNode.getBoundingClientRect().right"
        )
        assert page.locator("tbody a.open").first.evaluate(is_whole)


def test_a_long_comparison_can_be_paged_stepped_through_and_clicked(tapeline, page):
    def run(name, answer, *first):
        same = ask("", "Are you there?"), "I am here."
        return run_of(*first, same, *((ask("", f"Ticket {n}"), answer) for n in range(250)), name=name)

    tapeline.add(run("old", "YES"), run("new", "NO", (call({}), {})))
    with viewer(tapeline, "old", "new") as url:
        page.goto(url)
        current, steps = page.locator("[aria-current=true] .steps"), page.locator(".step h2")
        expect(current).to_have_text("step \u2013 / 1")
        page.locator(".side").first.locator("[data-seq='1']").click()
        expect(steps).to_contain_text(["Step 1", "Step 5"])
        page.locator(".side").last.locator("[data-seq='9']").click()
        expect(steps).to_contain_text(["Step 5", "Step 9"])
        expect(current).to_have_text("step 5 / 9")

        page.get_by_role("button", name="Later").click()
        expect(page.locator(".pager")).to_contain_text("201 to 251 of 251")
        page.get_by_role("button", name="Earlier").click()
        expect(page.locator(".differences li")).to_have_count(200)
        for key, expected in (("End", "1001 / 1005"), ("ArrowLeft", "997 / 1001"), ("Home", "\u2013 / 1")):
            page.keyboard.press(key)
            expect(current).to_have_text(f"step {expected}")
        track = page.locator(".track").first
        width = track.bounding_box()["width"]
        page.keyboard.press("+")
        assert track.bounding_box()["width"] > 1.9 * width
