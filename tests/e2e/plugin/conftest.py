import pytest

from support.pytest_project import Project


@pytest.fixture
def project(tapeline):
    return Project(tapeline)
