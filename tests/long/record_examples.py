"""Runs `tapeline check --update` on the examples, with the mock provider as the only way out."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from support.command import ROOT, Tapeline
from support.mock import Mock
from support.providers import provider

with tempfile.TemporaryDirectory() as folder, Mock(provider) as mock:
    variables = {
        **Tapeline(Path(folder), mock).env,
        "PATH": os.environ["PATH"],
        "TAPELINE_STORE": f"{folder}/store",
    }
    command = ["tapeline", "check", "--update", *sys.argv[1:]]
    sys.exit(subprocess.call(command, cwd=ROOT / "examples", env=variables))
