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


def follow(page, tapeline):
    """Runs the commands in a page's numbered sections, and finds the lines that it shows in their output."""
    env = {**tapeline.env, "PATH": f"{Path(sys.executable).parent}:{tapeline.env['PATH']}"}
    sections = re.findall(r"(?ms)^## \d\..*?(?=^## )", (ROOT / "docs" / page).read_text())
    assert sections
    for kind, block in re.findall(r"(?s)```(\w+)\n(.*?)```", "".join(sections)):
        if kind == "toml":
            tapeline.settings(block)
        elif kind == "sh":
            output = "".join(run(line, tapeline.folder, env) for line in block.splitlines())
        else:
            for line in block.splitlines():
                assert line == "..." or steady(line) in steady(output), (line, output)


def run(line, folder, env):
    """A line such as `NAME=$(...)` sets its variable for the lines that follow."""
    if sets := re.match(r"(\w+)=\$\(", line):
        line += f'; printf %s "${sets[1]}"'
    done = subprocess.run(line, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == int(line.partition("# exits with ")[2] or 0), (line, done.stderr)
    if sets:
        env[sets[1]] = done.stdout
    return done.stdout + done.stderr


def steady(text):
    """Without the durations, the spacing that follows from them, and which demo worker asked first."""
    return " ".join(re.sub(r"\d+\.\d+s|(?<=heard \d: step )[56]\b", "", text).split())


def test_the_ci_page_runs_as_written(tapeline, mock, sealable):
    mock.handler = provider
    shutil.copy(ROOT / "examples/openai/agent.py", tapeline.folder)
    follow("ci.md", tapeline)
    assert len(mock.requests) == 6  # two each for `record`, `--live` and `--update`


def test_the_race_page_runs_as_written(tapeline, mock, sealable):
    follow("races.md", tapeline)
    assert not mock.requests
