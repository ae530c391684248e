"""Clients made at import or in wide fixtures, and the calls that those make themselves."""

import base64
import json

from support.mock import Mock

APP = """
    import asyncio, os, urllib.request
    import anthropic, httpx, openai, requests

    OPENAI, ANTHROPIC = openai.OpenAI(max_retries=0), anthropic.Anthropic(max_retries=0)
    ASYNC_OPENAI = openai.AsyncOpenAI(max_retries=0)
    ASYNC_ANTHROPIC = anthropic.AsyncAnthropic(max_retries=0)
    HTTPX, ASYNC_HTTPX, REQUESTS = httpx.Client(), httpx.AsyncClient(), requests.Session()
    OPENER, LOOP = urllib.request.build_opener(), asyncio.new_event_loop()

    def use_all(word):
        ask = {'model': 'm', 'messages': [{'role': 'user', 'content': word}], 'max_tokens': 9}
        assert OPENAI.chat.completions.create(**ask).choices
        assert len(list(ANTHROPIC.messages.create(**ask, stream=True))) > 3
        assert LOOP.run_until_complete(ASYNC_OPENAI.chat.completions.create(**ask)).choices
        assert LOOP.run_until_complete(ASYNC_ANTHROPIC.messages.create(**ask)).content
        for url in (f'https://tools.example/{word}', f'http://tools.example/{word}'):
            assert word in HTTPX.get(url).text and word in REQUESTS.post(url, data=iter([b'a', b'b'])).text
            assert word in LOOP.run_until_complete(ASYNC_HTTPX.get(url)).text
            assert word.encode() in OPENER.open(url).read()
            assert word.encode() in urllib.request.urlopen(url).read()
"""
CALLS = 14


def test_clients_made_at_import_serve_marked_and_unmarked_tests_in_turn(project):
    project.write(
        app=APP,
        conftest="import app",
        test_agent="""
        import app, pytest

        def test_unmarked_first(): app.use_all('live')

        @pytest.mark.tapeline
        def test_one(): app.use_all('one')

        @pytest.mark.tapeline
        def test_two(): app.use_all('two')

        def test_unmarked_last(): app.use_all('live')
        """,
    )
    project.env["REQUESTS_CA_BUNDLE"] = project.env["SSL_CERT_FILE"]
    recorded = project.record()
    assert (recorded.counts, len(recorded.calls)) == ("4 passed", 4 * CALLS)
    assert len(project.paths("tapes/test_agent/test_two.tape")) == CALLS

    replayed = project.run()
    assert (replayed.counts, len(replayed.calls)) == ("4 passed", 2 * CALLS)
    assert not {"/one", "/two"} & set(replayed.calls)


FIXTURES = """
    import os, httpx, pytest

    def log(event):
        with open('events', 'a') as file:
            print(event, file=file)

    @pytest.fixture(scope='session')
    def client():
        log('client')
        os.environ['LATE_API_KEY'] = 'late-key-7f3a9c2e5b8d4f16'
        with httpx.Client(base_url='https://tools.example') as made:
            yield made

    @pytest.fixture(scope='module')
    def account(client):
        yield client.get('/login').json()
        client.get('/logout')

    @pytest.fixture(scope='session')
    def tidy(client):
        yield
        client.get('/tidy')
"""
SHARING = """
    import os, pytest

    def test_unmarked_first(client, account): client.get('/live')

    @pytest.mark.tapeline
    def test_one(client, account): client.post('/one', json={'note': os.environ['LATE_API_KEY']})

    @pytest.mark.tapeline
    class TestTwo:
        def test_it(self, client, account, tidy): client.get('/two')

    def test_unmarked_last(client, account): client.get('/live')
"""


def test_a_wide_fixtures_calls_are_on_each_marked_tests_tape_whichever_tests_run(project):
    project.write(conftest=FIXTURES, test_agent=SHARING)
    assert project.record("-m", "tapeline").calls[-1] == "/tidy"
    assert project.paths("tapes/test_agent/test_one.tape") == ["login", "one", "logout"]
    assert project.paths("tapes/test_agent/TestTwo.test_it.tape") == ["login", "two", "logout"]
    assert not any(b"7f3a9c2e5b8d4f16" in tape for tape in project.tapes().values())

    alone = project.replay("test_agent.py::TestTwo")
    assert alone.counts == "1 passed, 1 warning"
    assert "refused a call to tools.example:443 in the teardown of the fixture 'tidy'" in alone.stdout

    (project.folder / "events").unlink()
    together = project.run()
    assert (together.counts, together.calls) == ("4 passed, 1 warning", ["/login", "/live", "/logout"] * 2)
    assert (project.folder / "events").read_text() == "client\n"


def test_a_wide_fixture_that_is_asked_for_by_name_is_on_the_tape_too(project):
    project.write(
        conftest=FIXTURES,
        test_agent="""
        import pytest

        @pytest.fixture(scope='module')
        def profile(account): pass

        def test_unmarked(profile): pass

        @pytest.mark.tapeline('run.tape')
        def test_marked(request): request.getfixturevalue('profile')
        """,
    )
    assert (project.record().counts, project.paths("run.tape")) == ("2 passed", ["login", "logout"])


def test_a_wide_fixture_that_calls_only_its_own_server_is_still_shared(project):
    project.write(
        test_agent="""
        import socket, subprocess, sys, httpx, pytest

        SERVER = '''
        import http.server as h
        server = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)
        print(server.server_port, flush=True)
        server.serve_forever()
        '''
        STARTED = []

        @pytest.fixture(scope='session')
        def url():
            with subprocess.Popen([sys.executable, '-c', SERVER], stdout=subprocess.PIPE) as server:
                STARTED.append(f'http://127.0.0.1:{int(server.stdout.readline())}')
                httpx.get(STARTED[0]).raise_for_status()
                yield STARTED[0]
                server.kill()

        @pytest.mark.tapeline('run.tape')
        @pytest.mark.parametrize('follows_proxy', [True, False])
        def test_it(url, follows_proxy):
            assert (httpx.get(url, trust_env=follows_proxy).status_code, len(STARTED)) == (200, 1)
            httpx.get('https://tools.example/a')
        """
    )
    assert (project.record().counts, project.replay().counts) == ("2 passed", "2 passed")


def test_a_call_at_import_goes_live_only_for_unmarked_tests(project):
    calling = "import httpx\nhttpx.get('https://tools.example/{}')\n"
    project.write(
        app=calling.format("app"),
        other_app=calling.format("other"),
        test_a="import other_app\ndef test_it(): pass",
        test_b="import app\ndef test_it(): pass",
        test_c="import pytest, app\npytestmark = pytest.mark.tapeline\ndef test_it(): pass",
    )
    for done in (project.run(), project.record()):
        assert (done.counts, done.calls) == ("2 errors", ["/other"])
        assert "refused a call to tools.example:443 during an import" in done.stdout
        assert "site-packages" not in done.stdout

    project.write(conftest=calling.format("conftest"))
    assert "refused a call to tools.example:443 during an import" in project.replay().stdout

    project.settings("tapeline_live_hosts = tools.example")
    allowed = project.record()
    assert (allowed.counts, allowed.calls) == ("3 passed, 1 warning", ["/conftest", "/other", "/app"])


FAKING = """
    import os, httpx, own, shared

    CLIENT = httpx.Client()

    def test_faked(monkeypatch):
        for client in (CLIENT, own.CLIENT):
            monkeypatch.setattr(client, '_transport', httpx.MockTransport(lambda _: httpx.Response(204)))
            assert client.get(os.environ['PLAIN_URL']).status_code == 204
"""


def test_a_client_that_only_unmarked_tests_import_is_not_given_our_proxy(project):
    client = "import httpx\nCLIENT = httpx.Client()"
    project.write(own=client, shared=client, test_a=FAKING)
    project.settings("required_plugins = tapeline")
    # With a proxy of the user's own, a swapped transport would be passed over too.
    no_proxy = {name: "" for name in project.env if name.lower().endswith("_proxy")}
    assert project.replay(**no_proxy).counts == "1 passed"

    project.write(
        test_b="""
        import os, pytest, shared

        @pytest.mark.tapeline
        def test_marked(): shared.CLIENT.get(os.environ['PLAIN_URL'] + '/marked')
        """
    )
    done = project.record(**no_proxy)
    assert (done.counts, done.calls) == ("2 passed", ["/marked"])


def test_unmarked_tests_keep_the_users_proxy_exemptions_and_roots(project, mock):
    project.write(
        test_agent="""
        import functools, json, os, httpx, pytest, requests

        SHARED, lazy = httpx.Client(), functools.cache(httpx.Client)

        @pytest.mark.tapeline
        def test_marked():
            lazy().get('https://tools.example/marked')

        def test_unmarked():
            assert json.loads(os.environ['GIVEN']).items() <= os.environ.items()
            assert not {'https_proxy', 'ALL_PROXY', 'REQUESTS_CA_BUNDLE', 'SSL_CERT_DIR'} & set(os.environ)
            for client in (SHARED, lazy()):
                client.get('https://tools.example/proxied')
                client.get(os.environ['URL'] + '/exempt')
                client.get(os.environ['PLAIN_URL'] + '/exempt?a=1')
        """
    )
    with Mock() as exempt:
        given = {name: project.env[name] for name in ("NO_PROXY", "SSL_CERT_FILE")}
        given["HTTPS_PROXY"] = mock.plain_url.replace("//", "//ann:p%40ss@")
        variables = {**given, "GIVEN": json.dumps(given), "URL": exempt.url, "PLAIN_URL": exempt.plain_url}
        assert project.record("-m", "tapeline", **variables).calls == ["/marked"]
        done = project.run(**variables)

    assert (done.counts, done.calls) == ("2 passed", ["/proxied"] * 2)
    login = f"Basic {base64.b64encode(b'ann:p@ss').decode()}"
    assert mock.requests[-1].tunnel["proxy-authorization"] == login
    assert [(one.target, one.tunnel) for one in exempt.requests] == [
        ("/exempt", None),
        ("/exempt?a=1", None),
    ] * 2


def test_a_broken_off_answer_stays_broken_through_the_front_proxy(project, mock):
    def break_off(_, reply):
        reply.head(200, {"Connection": "close"}, body=b"half")
        reply.reset()

    mock.handler = break_off
    project.write(
        test_agent="""
        import os, httpx, pytest

        SHARED = httpx.Client()

        @pytest.mark.tapeline
        @pytest.mark.skip
        def test_marked(): pass

        def test_unmarked():
            with pytest.raises(httpx.ReadError):
                SHARED.get(os.environ['PLAIN_URL'])
        """
    )
    assert project.run().counts == "1 passed, 1 skipped"


def test_a_project_that_marks_no_test_is_left_alone(project):
    project.write(
        test_plain="""
        import os, socket, threading

        NOTE = "@pytest.mark.tapeline"
        AT_IMPORT = os.environ['HTTPS_PROXY'], threading.active_count(), 'send' in vars(socket.socket)

        def test_it(request):
            assert AT_IMPORT == (os.environ['PLAIN_URL'], 1, False)
            assert request.fixturenames == ['request']
        """
    )
    assert project.run().counts == "1 passed"
