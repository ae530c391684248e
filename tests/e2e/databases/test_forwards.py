"""`--forward`, with no seal and under `serve`."""

import json
import subprocess

import pytest

from support.command import agent, printed
from support.databases import PASSWORD
from support.server import Server, eventually, stored
from support.tools import tool

WORK = """
import psycopg, redis
bus = redis.Redis.from_url(os.environ["REDIS"], decode_responses=True)
with psycopg.connect(os.environ["PG"]) as db:
    show(db.execute("select count(*) from things").fetchone(), bus.incr(sys.argv[1]), fetch("/hello")[0])
"""


@pytest.fixture
def forwards(servers, tapeline):
    """The flags. The program is pointed at their ports."""
    servers.postgres().redis().sql("create table things (id int)")
    ours = {"PG": (servers.spare_port, servers.pg_port), "REDIS": (servers.other_port, servers.redis_port)}
    tapeline.env |= {
        name: servers.env[name].replace(str(real), str(port)) for name, (port, real) in ours.items()
    }
    return [word for name, (port, _) in ours.items() for word in ("--forward", f"{port}={servers.env[name]}")]


def run(tapeline, server, program, *flags):
    variables = server.variables(*flags)
    return subprocess.run(program, cwd=tapeline.folder, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("client", "scheme"),
    [
        (["postgres_clients", "psycopg"], "redis"),
        (["redis_clients", "sync", 3], "redis"),
        (["redis_clients", "sync", 2], "rediss"),
    ],
)
def test_a_run_remembers_its_ports_and_replays_with_or_without_a_seal(
    servers, tapeline, forwards, client, scheme
):
    servers.sql("drop table things")
    forwards[-1] = f"{servers.other_port}=rediss://localhost:{servers.rediss_port}"
    tapeline.env["REDIS"] = tapeline.env["REDIS"].replace("redis:", f"{scheme}:")
    recorded = tapeline.record(agent(*client), *forwards, "--tape", "run.tape")
    assert "around the proxy" not in recorded.stderr
    assert PASSWORD not in (tapeline.folder / "run.tape").read_text()
    servers.stop()
    for flags in (["--seal"], ["--no-seal"], ["--no-seal", *forwards]):
        assert tapeline.replay(agent(*client), *flags).stdout == recorded.stdout


def test_a_server_that_is_not_trusted_is_sent_nothing(servers, tapeline, forwards):
    forwards[1] += "?sslmode=verify-full"
    done = tapeline.record([*tapeline.script(WORK), "a"], *forwards, env={"SSL_CERT_FILE": ""}, code=1)
    assert "its certificate was not accepted" in done.stderr


@pytest.mark.parametrize("setting", ['roots = ["mock-ca.pem"]', 'unverified = ["localhost"]'])
def test_the_tls_settings_hold_for_a_database(servers, tapeline, forwards, setting):
    forwards[1] += "?sslmode=verify-full"
    tapeline.settings(f"[tls]\n{setting}")
    program = tapeline.script("""
        import psycopg
        secure = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
        show(psycopg.connect(os.environ["PG"]).execute(secure).fetchone())
    """)
    assert printed(tapeline.record(program, *forwards, env={"SSL_CERT_FILE": ""}).stdout) == [[True]]


def test_a_redis_that_wants_a_client_certificate_is_named_and_can_be_given_one(servers, tapeline):
    servers.redis(**{"tls-auth-clients": "yes", "tls-ca-cert-file": tapeline.folder / "mock-ca.pem"})
    flag = f"--forward={servers.other_port}=rediss://localhost:{servers.rediss_port}"
    env = {"REDIS": servers.env["REDIS"].replace(str(servers.redis_port), str(servers.other_port))}
    program = tapeline.script('import redis; show(redis.Redis.from_url(os.environ["REDIS"]).incr("n"))')
    assert "[[tls.clients]]" in tapeline.record(program, flag, env=env, code=1).stderr
    tapeline.settings(f'tls.clients = [{{host = "localhost", certificate = "{servers.folder}/server.pem"}}]')
    assert printed(tapeline.record(program, flag, env=env).stdout) == [1]


@pytest.mark.parametrize(
    "flag",
    [
        "5432",
        "5432=mysql://db",
        "5432=redis://localhost:5432",
        "x=redis://db",
        "0.0.0.0:1=redis://db",
        f"postgres://a:{PASSWORD}@db?a=b",
    ],
)
def test_a_bad_flag_is_refused(tapeline, flag):
    said = tapeline.record(["true"], "--forward", flag, code=125).stderr
    assert "--forward" in said
    assert PASSWORD not in said


def test_several_processes_share_one_run_through_serve(servers, tapeline, forwards, mock):
    mock(lambda _, reply: reply.json({}))
    work = tapeline.script(WORK)
    flags = [f"{one}?run=team" if "=" in one else one for one in forwards]
    with Server(tapeline, "record", *flags) as recorder:
        recorded = [run(tapeline, recorder, [*work, name], "--run", "team").stdout for name in "aba"]
    assert [printed(one)[0][1] for one in recorded] == [1, 1, 2]
    assert [info.name for info, _ in stored(tapeline.store)] == ["team"]
    servers.stop()
    with Server(tapeline, "replay", "team", *flags) as player:
        assert [run(tapeline, player, [*work, name], "--run", "team").stdout for name in "aba"] == recorded
        assert json.loads(tapeline("serve", "verdict", "--json").stdout)["verdict"] == "clean"
        assert "is used up" in run(tapeline, player, [*work, "a"], "--run", "team").stderr


def test_a_connection_that_outlives_its_run_logs_in_to_the_next(servers, tapeline, forwards):
    program = tapeline.script(
        """
        import psycopg
        db = psycopg.connect(os.environ["PG"], autocommit=True)
        for line in sys.stdin: show(db.execute("select %s", [line]).fetchone())
        """
    )
    with Server(tapeline, "record", "--idle", "0.5", *forwards) as recorder:
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(program, cwd=tapeline.folder, env=recorder.variables(), **streams) as client:
            print("first", file=client.stdin, flush=True)
            client.stdout.readline()
            eventually(lambda: len(recorder.logged("run_closed")) == len(recorder.logged("run_opened")) > 0)
            client.communicate("second\n")
    servers.stop()
    (tapeline.folder / "lines").write_text("second\n")
    with (tapeline.folder / "lines").open() as lines:
        assert printed(tapeline.replay(program, stdin=lines).stdout) == [["second\n"]]


def test_under_trust_what_is_not_known_to_read_is_refused(servers, tapeline, forwards):
    tapeline.env["TAPELINE_USERS"] = "app:proxy-password"
    servers.sql(
        "create type mood as enum ('glad'); "
        "create function sly() returns int language sql as 'insert into things values (1) returning id'"
    )
    program = tapeline.script(
        """
        import asyncio, asyncpg, psycopg, redis
        def attempt(work):
            try: work(); show("done")
            except (psycopg.Error, redis.RedisError) as error: show("read-only" in str(error) or str(error))
        async def read():
            await (await asyncpg.connect(os.environ["PG"])).fetch("select $1::mood[]", ["glad"])
        attempt(lambda: asyncio.run(read()))
        for text in sys.argv[1:]:
            attempt(lambda: psycopg.connect(os.environ["PG"], autocommit=True).execute(text))
        for words in (["GET", "a"], ["SET", "a", 1], ["EVAL", "return 1", 0]):
            attempt(lambda: redis.Redis.from_url(os.environ["REDIS"]).execute_command(*words))
        """
    )
    writes = [
        "insert into things values (1)",
        "select sly()",
        "select 1; delete from things",
        "with gone as (delete from things returning id) select * from gone",
    ]
    with Server(tapeline, "record", "--enforce-trust", *forwards) as recorder:
        done = run(tapeline, recorder, [*program, "select count(*) from things", *writes])
        assert printed(done.stdout) == ["done", "done", *[True] * 4, "done", True, True], done.stderr
        assert servers.sql("select count(*) from things") == "0"
        tapeline("trust", "app", "--grant", "1h")
        assert printed(run(tapeline, recorder, [*program, writes[0]]).stdout) == ["done"] * 3 + [True] * 2


def test_with_no_seal_a_replay_takes_the_servers_port_or_does_not_run(servers, tapeline):
    servers.postgres().sql("create table things (id int)")
    program = [tool("psql"), servers.env["PG"], "-c", "insert into things values (1)"]
    recorded = tapeline.record(program, "--transparent").stdout
    assert "could reach the real server" in tapeline.replay(program, "--no-seal", code=125).stderr
    by_socket = [program[0], servers.env["PG_SOCKET"], *program[2:]]
    tapeline.replay(by_socket, code=65)
    assert servers.sql("select count(*) from things") == "1"
    servers.stop()
    assert tapeline.replay(program, "--no-seal").stdout == recorded
