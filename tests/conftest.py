import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.command import Tapeline
from support.mock import Mock
from tapeline import _doctor

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

#: Slow variants of tests that also run in another form. They would take CI past its time.
SECOND_TIER = re.compile(
    r"installed_tapeline.*\[git|sdk_come_back.*-random|live_forks.*anthropic|masked_run_of.*(gemini|bedrock)"
    r"|mcp_calls.*json-|invented_values.*shared|aiohttp.*as we are|reask.*/messages|each_cassette.*\[[123]\]"
    r"|an_sdk_replays.*(langgraph|openai_agents)|edited_audit_log.*(removed|truncated)|grpc\[clear"
)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="Also run the slow variants.")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if SECOND_TIER.search(item.name)])
        items[:] = [item for item in items if not SECOND_TIER.search(item.name)]


@pytest.fixture
def mock():
    with Mock() as server:
        yield server
    assert not server.errors


@pytest.fixture
def tapeline(tmp_path, mock):
    return Tapeline(tmp_path, mock)


@pytest.fixture(scope="session")
def cassettes():
    """Other projects' recordings of real providers. They are not ours to commit."""
    if not os.environ.get("TAPELINE_TRAFFIC"):
        pytest.skip("set TAPELINE_TRAFFIC to a folder of vcrpy and go-vcr cassettes")
    paths = sorted(Path(os.environ["TAPELINE_TRAFFIC"]).resolve().rglob("*.yaml"))
    assert paths
    return [path for path in paths if "request:" in path.read_text()]


@pytest.fixture(scope="session")
def sealable():
    if (check := _doctor.seal()).state != "ok":
        pytest.skip(check.finding)
