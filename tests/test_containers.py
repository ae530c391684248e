"""The files in docker/ pass their own tools' checks, and their commands work outside a container."""

import json
import re
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from support.command import ROOT
from support.server import Server, stored
from support.tools import free_ports, tool

DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
AGENT = "show(fetch('/', {'question': 1}))"


class Outside:
    """Puts a container's paths in the test's folder, and its addresses on loopback."""

    def __init__(self, tapeline):
        self.tapeline = tapeline
        self._ports = dict(zip(("7410", "7411"), map(str, free_ports(2)), strict=True))
        self._ports["7411"] = str(int(self._ports["7410"]) + 1)

    def text(self, text):
        text = re.sub(
            r"(0\.0\.0\.0|proxy|127\.0\.0\.1):(741[01])",
            lambda found: f"127.0.0.1:{self._ports[found[2]]}",
            text,
        )
        return re.sub(r"^/(?=data|shared|tapes|tmp/store)", f"{self.tapeline.folder}/", text)

    def variables(self, variables):
        return {name: self.text(value) for name, value in variables.items() if value is not None}

    def serve(self, words, variables):
        store = re.search(r"ENV TAPELINE_STORE=(\S+)", DOCKERFILE)[1]
        variables = self.variables({"TAPELINE_STORE": store, **variables})
        return Server(self.tapeline, *map(self.text, words[1:]), listen=(), env=variables)

    def agent(self, variables):
        """It logs in as its variables say, and calls a host that the mock answers for."""
        code = "import requests; print(requests.post('https://api.example.test/v1', json=1).text)"
        done = subprocess.run(
            [sys.executable, "-c", code], env=self.variables(variables), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


def compose(name, tape):
    variables = {"AGENT_IMAGE": "agent", "PROXY_PASSWORD": "a1b2c3d4", "TAPE": tape}
    command = [tool("docker-compose"), "-f", ROOT / "docker" / name, "config", "--format", "json"]
    return json.loads(subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture(scope="module")
def manifests():
    built = subprocess.run(
        [tool("kubectl"), "kustomize", ROOT / "docker/kubernetes"], stdout=subprocess.PIPE, check=True
    )
    return {one["kind"]: one for one in yaml.safe_load_all(built.stdout)}


def test_the_dockerfile_passes_its_linter_and_drops_root():
    linted = subprocess.run(
        [tool("dockerfile-utils"), "lint", ROOT / "docker/Dockerfile"], capture_output=True
    )
    assert (linted.returncode, linted.stdout, re.findall(r"^USER (\S+)", DOCKERFILE, re.MULTILINE)) == (
        0,
        b"",
        ["10001"],
    )


def test_the_compose_files_record_and_then_replay_with_no_way_out(tapeline, mock):
    outside, tape = Outside(tapeline), tapeline.folder / "tapes/run.tape"
    health = json.loads(re.search(r"HEALTHCHECK.*?CMD (\[.*?\])\n", DOCKERFILE, re.DOTALL)[1])
    health = [sys.executable, *map(outside.text, health[1:])]
    services = compose("record.yaml", str(tape))["services"]
    with outside.serve(services["proxy"]["command"], services["proxy"]["environment"]):
        assert subprocess.run(health).returncode == 0
        recorded = outside.agent(services["agent"]["environment"])
    assert subprocess.run(health, capture_output=True).returncode == 1
    tapeline("export", "agent", "-o", tape, "--store", "data/store")

    project, connections = compose("replay.yaml", str(tape)), mock.connections
    services = project["services"]
    assert [network.get("internal") for network in project["networks"].values()] == [True]
    with outside.serve(services["proxy"]["command"], services["proxy"]["environment"]):
        assert outside.agent(services["agent"]["environment"]) == recorded
        tapeline(*map(outside.text, services["verdict"]["command"]), env=services["verdict"]["environment"])
    assert mock.connections == connections


def test_the_manifests_fit_the_kubernetes_schema(manifests):
    assert [kubernetes_validate.validate(one, "1.33", strict=True) for one in manifests.values()] == [
        "1.33"
    ] * 4


def test_the_sidecar_records_and_ships(tapeline, manifests):
    pod = manifests["Deployment"]["spec"]["template"]["spec"]
    (sidecar,), (agent,) = pod["initContainers"], pod["containers"]
    tapeline.settings(manifests["ConfigMap"]["data"]["tapeline.toml"])
    outside = Outside(tapeline)
    with outside.serve(sidecar["args"], {"TAPELINE_REMOTE": "bucket"}) as server:
        assert all(
            server.ask(sidecar[probe]["httpGet"]["path"]).is_success
            for probe in ("startupProbe", "livenessProbe")
        )
        outside.agent({one["name"]: one["value"] for one in agent["env"]})
    assert [paths for _, paths in stored(tapeline.folder / "data/store")] == [["v1"]]
    assert len(list(tapeline.folder.glob("bucket/runs/*"))) == 1


def test_the_job_runs_each_case_in_one_shard(tapeline, manifests, sealable):
    job = manifests["Job"]["spec"]
    tapeline.record(command := tapeline.script(AGENT), "--tape", "run.tape")
    tapeline.settings(
        "".join(f"[[cases]]\nname = 'case-{n}'\ntape = 'run.tape'\ncommand = {command}\n" for n in range(4))
    )
    variables = {**tapeline.env, "PATH": f"{Path(sys.executable).parent}:{tapeline.env['PATH']}"}
    passed = [
        subprocess.run(
            job["template"]["spec"]["containers"][0]["command"],
            env={**variables, "JOB_COMPLETION_INDEX": str(index)},
            cwd=tapeline.folder,
            stdout=subprocess.PIPE,
            check=True,
        ).stdout
        for index in range(job["completions"])
    ]
    assert re.findall(rb"passed +case-(\d)", b"".join(passed)) == [b"0", b"1", b"2", b"3"]
