"""Masking through the real proxy: the disk gets nothing, the live client gets all, and replay works."""

import json
import pickle
import random
import re
import zlib
from urllib.parse import parse_qs

import pytest

from support import planting, providers
from support.command import agent, printed
from tapeline_store._formats import import_file
from tapeline_store._lmdb.store import Store

SECRET = "sk-proj-" + "Zq7" * 16
LOOK_UP = """
    me = sys.argv[1]
    found = json.loads(fetch('/users', {'q': f'Find {me}'})[1])
    show(found['asked'] == f'Find {me}', found['boss'])
    show(fetch('/mail', {'to': found['boss'], 'from': me})[0])
"""


def directory(request, reply):
    reply.json({"asked": request.json.get("q"), "boss": "boss@example.org"})


def files(tapeline):
    return [
        path.read_bytes()
        for path in tapeline.folder.rglob("*")
        if path.is_file() and path.suffix not in (".py", ".pickle")
    ]


def test_planted_markers_reach_the_client_and_the_server_and_no_file(tapeline, mock):
    chance, markers, requests, answers = random.Random(4), [], [], []
    for _ in range(60):
        markers += (pair := [planting.marker(chance), planting.marker(chance)])
        name, encode = chance.choice(list(planting.CODINGS.items()))
        for side, marker, messages in zip((False, True), pair, (requests, answers), strict=True):
            kind, data = planting.body(chance, marker.text, response=side)
            messages.append(({"Content-Type": kind, "Content-Encoding": name}, encode(data)))

    @mock
    def _(request, reply):
        headers, data = answers[int(request.path[1:])]
        reply.stream(planting.cut(chance, data), None, headers)

    (tapeline.folder / "sent.pickle").write_bytes(pickle.dumps(requests))
    program = tapeline.script("""
        import pickle
        client = Client()
        for number, (headers, data) in enumerate(pickle.load(open('sent.pickle', 'rb'))):
            show(client.open(f'/{number}', data, headers).read())
    """)
    tapeline.settings(planting.SETTINGS)
    tapeline("vault", "init")
    recorded = tapeline.record(program, "--tape", "run.tape", env={"TMPDIR": str(tapeline.folder)})

    assert [text.encode("latin-1") for text in printed(recorded.stdout)] == [data for _, data in answers]
    assert [request.body for request in mock.requests] == [data for _, data in requests]
    tapeline("export", "last", "-o", "run.har")
    replayed = tapeline.replay(program)
    (tapeline.folder / "sent.pickle").write_bytes(pickle.dumps(requests[::-1]))
    missed = tapeline.replay(program, code=65)
    texts = [
        recorded.stderr,
        replayed.stderr,
        missed.stderr,
        *(data.decode("latin-1") for data in files(tapeline)),
    ]
    with Store(tapeline.store) as store:
        for run in (
            store.load("last"),
            *(import_file(tapeline.folder / name).run for name in ("run.tape", "run.har")),
        ):
            texts += planting.everything_in(run)
    whole = "\n".join(texts)
    assert [marker for marker in markers if marker.core in whole] == []


@pytest.mark.parametrize("sdk", ["openai", "anthropic", "gemini", "bedrock"])
def test_a_masked_run_of_a_real_sdk_replays_with_dummy_keys(tapeline, mock, monkeypatch, sdk):
    mock.handler = providers.provider
    monkeypatch.setattr(providers, "words", lambda: ["Ask bo", f"b@example.org for {SECRET[:9]}", SECRET[9:]])
    tapeline.settings("[mask]\nemails = true")
    command = agent("sdks", sdk, "Write to ann@example.org")
    assert "b@example.org" in tapeline.record(command, "--tape", "run.tape").stdout
    (tapeline.folder / "tapeline.toml").unlink()
    dummies = {name: "dummy" for name in tapeline.env if name.endswith(("_KEY", "_KEY_ID"))}

    replayed = tapeline.replay(command, "--store", "elsewhere", run="run.tape", env=dummies)

    assert re.search(r"Ask masked-\w+@masked\.example\.com for tapeline-credential-\d", replayed.stdout)
    assert replayed.report["unverified"] == 1
    assert not re.search(r"example\.org|Zq7", (tapeline.folder / "run.tape").read_text() + replayed.stdout)


def test_with_the_key_a_changed_value_is_a_miss_and_without_it_is_counted(tapeline, mock):
    mock.handler, program = directory, tapeline.script(LOOK_UP)
    tapeline.settings("[mask]\nemails = true")
    tapeline.record([*program, "ann@example.org"], "--tape", "run.tape")
    key = {"TAPELINE_MASK_KEY": (tapeline.store / "mask.key").read_text()}
    assert "masked: email 6" in tapeline("show", "last").stdout

    def replay(address, **options):
        return tapeline.replay([*program, address], "--store", "elsewhere", run="run.tape", **options)

    verified = replay("ann@example.org", env=key)
    assert (printed(verified.stdout)[0][0], verified.report["unverified"]) == (True, 0)
    missed = replay("eve@example.org", env=key, code=65)
    assert (missed.report["divergences"][0]["kind"], "eve@" in missed.stderr) == ("changed", False)
    blind = replay("eve@example.org")
    assert (printed(blind.stdout)[0][0], "1 masked value could not be verified" in blind.stderr) == (
        True,
        True,
    )
    wrong = replay("ann@example.org", env={"TAPELINE_MASK_KEY": "x" * 32}, code=125)
    assert "is not the key that run" in wrong.stderr


def test_a_tape_replays_without_the_rules_that_masked_it_and_the_rest_still_counts(tapeline):
    program = tapeline.script(
        "fetch('/', {'name': 'Ann Lee', 'age': 41, 'text': f'Greet Ann Lee{sys.argv[1]}.'})"
    )
    tapeline.settings("[mask]\npaths = ['$.name', '$.age']")
    tapeline.record([*program, ""], "--tape", "run.tape")
    assert "Ann" not in (tapeline.folder / "run.tape").read_text()
    (tapeline.folder / "tapeline.toml").unlink()

    assert tapeline.replay([*program, ""]).report["unverified"] == 0
    assert tapeline.replay([*program, ""], "--store", "elsewhere", run="run.tape").report["unverified"] == 2
    tapeline.replay([*program, " and fire her"], "--store", "elsewhere", run="run.tape", code=65)


def test_an_oauth_exchange_and_a_signed_url_replay_with_other_secrets(tapeline, mock):
    @mock
    def _(request, reply):
        if request.path == "/token":
            assert "MARK" in parse_qs(request.body.decode())["client_secret"][0]
            reply.json(
                {"access_token": "MARK1", "id_token": "eyJhIjoxfQ.eyJNQVJLIjoyfQ.MARK", "expires_on": 1}
            )
        elif request.path == "/files":
            reply.json(
                {"url": "/blob?X-Amz-Date=20260101T000000Z&X-Amz-Credential=MARK3%2Fs3&X-Amz-Signature=MARK4"}
            )
        else:
            reply.json("the file")

    program = tapeline.script("""
        import base64, secrets
        for _ in range(int(os.environ['TIMES'])):
            jwt = f'eyJhbGciOiJSUzI1NiJ9.eyJ{secrets.token_hex(9)}.MARK{secrets.token_hex(9)}'
            form = f"grant_type=jwt-bearer&assertion={jwt}&client_secret={os.environ['PASS']}".encode()
            kind = {'Content-Type': 'application/x-www-form-urlencoded'}
            grant = json.loads(fetch('/token', form, headers=kind)[1])
        assert json.loads(base64.urlsafe_b64decode(grant['id_token'].split('.')[1] + '=='))
        bearer = {'Authorization': 'Bearer ' + grant['access_token']}
        link = json.loads(fetch('/files', headers=bearer)[1])['url']
        show(fetch(link))
    """)
    recorded = tapeline.record(program, "--tape", "run.tape", env={"TIMES": "2", "PASS": "MARK5"})

    for times in "13":
        assert tapeline.replay(program, env={"TIMES": times, "PASS": "dummy"}).stdout == recorded.stdout
    assert not any(b"MARK" in data for data in files(tapeline))


def test_lengths_checksums_and_chunks_are_right_after_masking(tapeline, mock):
    text = f"the key is {SECRET}!".encode()

    @mock
    def _(request, reply):
        if request.path == "/sized":
            reply.send(text, headers={"x-amz-crc32": zlib.crc32(text)})
        else:
            reply.stream([bytes([byte]) for byte in text], "text/plain")

    program = tapeline.script("""
        client = Client().open('/sized')
        show(*map(client.response.getheader, ['Content-Length', 'x-amz-crc32']), client.read())
        show(list(client.open('/bytes').chunks()))
    """)
    tapeline.record(program)

    sized, chunks = printed(tapeline.replay(program).stdout)
    masked = "the key is tapeline-credential-1!"
    assert (sized, chunks) == ([str(len(masked)), None, masked], list(masked))


def test_a_dropped_answer_is_refused_and_not_served_empty(tapeline, mock):
    mock.handler = lambda _, reply: reply.send(b"\0MARK" * 9)
    tapeline.settings("[mask]\nuninspected = 'drop'")
    assert "MARK" in tapeline.record("show(fetch('/'))").stdout
    assert "bodies dropped: 1" in tapeline("show", "last").stdout
    assert "was dropped" in tapeline.replay("fetch('/')", code=65).stderr


def test_import_masks_and_export_can_apply_newer_rules(tapeline, mock):
    mock.handler, program = directory, [*tapeline.script(LOOK_UP), "ann@example.org"]
    tapeline.record(program, "--name", "old", "--tape", "plain.tape")
    tapeline.settings("[mask]\nemails = true")

    tapeline("export", "old", "--remask", "-o", "new.tape")
    tapeline("import", "plain.tape", "--name", "imported")

    assert "@example.org" in tapeline("export", "old", "-o", "-").stdout
    for run in ("new.tape", "imported"):
        assert "@example.org" not in tapeline("export", run, "-o", "-").stdout
    for run in ("old", "new.tape", "imported"):
        assert tapeline.replay(program, run=run).report["unverified"] == 0


@pytest.fixture
def token(tapeline, mock):
    """The token of the boss's address, in a run recorded with no private key in reach."""
    mock.handler = directory
    tapeline.settings("[mask]\nemails = true")
    tapeline("vault", "init", "--private-key", "private.pem")
    tapeline.record([*tapeline.script(LOOK_UP), "ann@example.org"], "--tape", "run.tape")
    tapeline.env["TAPELINE_VAULT_KEY"] = "private.pem"
    return json.loads(json.loads(tapeline("show", "last", 1, "--json").stdout)["response"]["body"])["boss"]


def test_the_vault_reveals_restores_forgets_and_logs_each(tapeline, token):
    program = [*tapeline.script(LOOK_UP), "ann@example.org"]
    assert not any(b"boss@example" in data for data in files(tapeline))
    assert tapeline("vault", "reveal", token, "--reason", "ticket 12").stdout == "boss@example.org\n"
    (tapeline.store / "mask.key").rename(tapeline.folder / "moved.key")
    restored = tapeline.replay(program, "--reveal", "debugging")
    assert (printed(restored.stdout), restored.report["unverified"]) == ([[True, "boss@example.org"], 200], 0)

    tapeline("vault", "forget", token)

    (tapeline.folder / "moved.key").rename(tapeline.store / "mask.key")
    tapeline.record(program)
    assert "was forgotten" in tapeline("vault", "reveal", token, "--reason", "again", code=2).stderr
    assert printed(tapeline.replay(program, "--reveal", "again").stdout) == [[True, token], 200]
    entries = json.loads(tapeline("vault", "audit", "--json").stdout)["entries"]
    assert [entry["action"] for entry in entries] == [
        "init",
        "reveal",
        "reveal",
        "forget",
        "reveal",
        "reveal",
    ]
    assert (entries[1]["reason"], entries[1]["tokens"]) == ("ticket 12", [token])


def test_the_vault_refuses_clearly(tapeline, token):
    def refusal(*arguments):
        return tapeline("vault", *arguments, code=2).stderr

    tapeline("vault", "init", "--store", "other", "--private-key", "other.pem")
    reveal = ("reveal", token, "--reason", "x")
    assert "not the private key of the vault" in refusal(*reveal, "--private-key", "other.pem")
    assert "is not a private key" in refusal(*reveal, "--private-key", "mock-ca.pem")
    assert "needs the vault's private key" in refusal(*reveal, "--private-key", "gone.pem")
    assert "--reason" in refusal("reveal", token)
    assert "never enter the vault" in refusal("reveal", "tapeline-credential-1", "--reason", "x")
    assert "already has a vault" in refusal("init")
    assert "outside the store" in refusal("init", "--store", "third", "--private-key", "third/key.pem")


@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: [lines[0], lines[1].replace("snooping", "ticket 1"), lines[2]],
        lambda lines: lines[::2],
        lambda lines: lines[:2],
    ],
    ids=["changed", "removed", "truncated"],
)
def test_an_edited_audit_log_is_found_and_locks_the_vault(tapeline, token, edit):
    for _ in range(2):
        tapeline("vault", "reveal", token, "--reason", "snooping")
    log = tapeline.store / "vault/audit.log"
    log.write_text("".join(edit(log.read_text().splitlines(keepends=True))))

    assert "is not as it was written" in tapeline("vault", "audit", code=1).stderr
    refused = tapeline("vault", "reveal", token, "--reason", "x", code=2)
    assert (refused.stdout, "audit log" in refused.stderr) == ("", True)
