import os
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
