"""Kills a recorder under load again and again, on one store, and checks each time that nothing is lost."""

import argparse
import random
import tempfile
from pathlib import Path

from support.command import Tapeline
from support.crashes import crash
from support.mock import Mock

parser = argparse.ArgumentParser(prog="scripts/crashes", description=__doc__)
parser.add_argument("--kills", type=int, default=100)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

chance, total = random.Random(options.seed), 0
with tempfile.TemporaryDirectory() as folder, Mock() as mock:
    tapeline = Tapeline(Path(folder), mock)
    for number in range(1, options.kills + 1):
        total += (arrived := crash(tapeline, number, chance))
        print(
            f"kill {number}: verify passes, runs are marked cut, and all {arrived} requests are kept",
            flush=True,
        )
print(f"{options.kills} kills, and none of {total:,} requests lost")
