"""The viewer, in a real browser."""

import re
import threading

import httpx
from playwright.sync_api import expect

from support.browser import viewer
from support.runs import SSE, Builder, call, team_run
from tapeline_store._lmdb.store import Store

MARKUP = (
    """</script><img src=x onerror="document.title='run'"><script>document.title='run'</script><b id=made>"""
)


def step_to_the_reviewer(page):
    expect(page.locator(".step h2")).to_contain_text("planner")
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    expect(page.locator(".step h2")).to_contain_text("reviewer")
    heard = [
        re.compile(r"backfill-agent.*backfill ready.*quoted"),
        re.compile(r"schema-agent.*column renamed"),
    ]
    expect(page.locator(".inbound li")).to_have_text(heard)
    expect(page.locator(".decision")).to_contain_text("drop_old_column")
    expect(page.locator(".arrow.strong")).to_have_count(2)


def see_the_diff(page):
    expect(page.locator("h1")).to_contain_text("1 decision moved")
    expect(page.locator(".bar.swapped")).to_have_count(4)
    expect(page.locator(".bar.moved")).to_have_count(2)
    page.get_by_role("button", name="decision moved").click()
    expect(page.locator(".decision")).to_contain_text(["run_backfill", "drop_old_column"])


def test_the_demos_race_is_seen_in_the_browser_and_in_an_exported_file(tapeline, page):
    tapeline("demo")
    with viewer(tapeline) as url:
        page.goto(url)
        page.get_by_label("verdict").select_option("clean")
        expect(page.locator("tbody tr")).to_have_count(1)
        page.get_by_role("link", name="demo-bad").click()
        step_to_the_reviewer(page)
        expect(page.locator(".step header .badge")).to_have_text(["unpinned model", "masked: credential"])
        expect(page).to_have_url(re.compile(r"#/run/\w{16}/13$"))
        page.reload()
        expect(page.locator(".step h2")).to_contain_text("Step 13")
        page.get_by_role("button", name="Raw").click()
        expect(page.locator(".headers mark")).to_have_text("tapeline-credential-1")

        page.get_by_role("link", name="Runs").click()
        for name in ("demo-good", "demo-bad"):
            page.get_by_label(f"Compare {name}").check()
        page.get_by_role("button", name="Compare").click()
        see_the_diff(page)
        page.get_by_role("link", name="demo-good").click()
        expect(page.locator(".divergence ins")).to_have_text("contact")

    tapeline("export", "demo-good", "--against", "demo-bad", "-o", "race.html")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(file := (tapeline.folder / "race.html").as_uri())
    see_the_diff(page)
    page.get_by_role("link", name="demo-bad").click()
    step_to_the_reviewer(page)
    assert [url for url in fetched if not url.startswith("data:")] == [file]


def test_markup_in_a_prompt_a_header_or_a_url_stays_text(tapeline, page):
    turns = [{"role": "system", "content": MARKUP}, {"role": "user", "content": f"{MARKUP}\u202e"}]
    headers = [("x-tapeline-agent", MARKUP), ("x-note", MARKUP)]
    request = call(
        {"model": MARKUP, "messages": turns}, f"https://a.test/chat/completions?q={MARKUP}", headers=headers
    )
    with Store(tapeline.store, writable=True) as store:
        answer = f"data: {MARKUP}\n\n".encode()
        store.add(
            Builder()
            .step(request, answer, headers=[*SSE, *headers])
            .run(name=MARKUP[:100], command=(MARKUP,))
        )
    tapeline("export", "last", "--format", "html", "-o", "run.html")

    def holds_only_text(where):
        expect(page.locator(where).first).to_contain_text(MARKUP[:100])
        assert (page.locator("img, #made, main script").count(), page.title() == "run") == (0, False)

    with viewer(tapeline) as url:
        page.goto(url)
        holds_only_text("tbody")
        for address in (f"{url}#/run/last", (tapeline.folder / "run.html").as_uri()):
            page.goto(address)
            holds_only_text(".turn")
            expect(page.locator(".turn").last).to_contain_text("\\u202e")
            for tab, places in (("Raw", [".line", ".headers"]), ("Chunks", [".bytes"])):
                page.get_by_role("button", name=tab).click()
                for where in places:
                    holds_only_text(where)


def test_only_the_link_that_was_printed_gets_an_answer(tapeline):
    tapeline.add_empty_run()
    with viewer(tapeline) as url, viewer(tapeline) as other, httpx.Client(trust_env=False) as client:
        origin, token = url.removesuffix("/").rsplit("/", 1)
        assert (origin.startswith("http://127.0.0.1:"), token in other) == (True, False)
        assert "default-src 'none'" in client.get(url).headers["content-security-policy"]
        assert client.get(f"{url}api/runs").json()["total"] == 1
        refused = [
            client.get(f"{origin}/api/runs"),
            client.get(f"{origin}/{token[:-1]}/api/runs"),
            client.get(f"{url}api/runs", headers={"Host": "rebinding.test"}),
            client.delete(f"{url}api/runs/last"),
            client.get(f"{url}api/runs/last/steps/9"),
        ]
        assert [response.status_code for response in refused] == [403, 403, 403, 405, 404]


def test_an_empty_store_says_what_to_do_and_a_recording_appears_live(tapeline, mock, page):
    release = threading.Event()
    mock.handler = lambda request, reply: (request.path == "/second" and release.wait(120), reply.json({}))
    with viewer(tapeline) as url:
        page.goto(url)
        expect(page.locator(".empty")).to_contain_text("tapeline record")
        program = tapeline.script("fetch('/first'); fetch('/second'); fetch('/third')")
        with tapeline.start("record", "--name", "live", "--", *program) as recorder:
            expect(page.locator("tbody")).to_contain_text("recording")
            page.get_by_role("link", name="live").click()
            expect(page.get_by_role("option")).to_have_count(2)
            release.set()
            expect(page.get_by_role("option")).to_have_count(3)
            assert recorder.wait() == 0
        expect(page.locator(".badge.live")).to_have_count(0)
        page.goto(f"{url}#/run/nothing")
        expect(page.locator(".empty")).to_contain_text("no run 'nothing'")


def test_a_long_run_draws_and_fetches_only_what_is_in_view(tapeline, page):
    with Store(tapeline.store, writable=True) as store:
        store.add(run := team_run(2000))
    fetched = []
    page.on("request", lambda request: "/steps/" in request.url and fetched.append(request.url))
    with viewer(tapeline, "last") as url:
        page.goto(url)
        expect(page.locator(".step h2")).to_contain_text("Step 1")
        page.keyboard.press("End")
        expect(page.locator(".step h2")).to_contain_text(f"Step {run.steps[-1].seq}")
        expect(page.locator(".bar.selected")).to_be_in_viewport()
        assert (len(fetched), page.locator(".bar, .row").count() < 100) == (2, True)


def test_check_writes_a_page_with_each_failure_in_place(tapeline, page):
    program = tapeline.script("fetch('/first'); fetch('/ask', {'city': os.environ.get('CITY', 'Oslo')})")
    tapeline.record(program, "--tape", "run.tape")
    case = f"tape = 'run.tape'\ncommand = {program}\n"
    tapeline.settings(
        f"[[cases]]\nname = 'good'\n{case}[[cases]]\nname = '../bad'\nenv.CITY = 'Bergen'\n{case}"
    )
    tapeline("check", "--no-seal", "--html", "pages", code=1)
    (file,) = (tapeline.folder / "pages").iterdir()
    page.goto(file.as_uri())
    expect(page.locator(".divergence dd")).to_have_text(["$.city", '"Oslo"', '"Bergen"'])
    expect(page.locator(".bar.diverged.selected")).to_have_count(1)
