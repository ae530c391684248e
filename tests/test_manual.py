"""The manual says what the product does."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from support.command import ROOT
from support.providers import provider

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)


def test_the_readme_lists_each_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_quickstart_runs_as_written(tapeline, mock, sealable):
    mock.handler = provider
    shutil.copy(ROOT / "examples/openai/agent.py", tapeline.folder)
    env = {**tapeline.env, "PATH": f"{Path(sys.executable).parent}:{tapeline.env['PATH']}"}
    for kind, block in re.findall(r"(?s)```(\w+)\n(.*?)```", (ROOT / "docs/quickstart.md").read_text()):
        if kind == "toml":
            tapeline.settings(block)
            continue
        for line in block.splitlines():
            done = subprocess.run(line, shell=True, cwd=tapeline.folder, env=env, capture_output=True)
            assert done.returncode == int(line.partition("# exits with ")[2] or 0), (line, done.stderr)
    assert len(mock.requests) == 4
