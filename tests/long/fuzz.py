"""The long version of tests/test_fuzz.py. It shows each kind of failure once."""

import argparse
import sys
import traceback

from support.fuzz import TARGETS, case

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"Default: all of {', '.join(TARGETS)}.")
parser.add_argument("--first", type=int, default=0)
parser.add_argument("--cases", type=int, default=10_000, help="For each target.")
options = parser.parse_args()

seen = set()
for target in options.targets or TARGETS:
    accepted = failed = 0
    for number in range(options.first, options.first + options.cases):
        try:
            accepted += case(target, number)
        except Exception as error:
            failed += 1
            if (place := (type(error), *traceback.extract_tb(error.__traceback__)[-1][:2])) not in seen:
                seen.add(place)
                traceback.print_exception(error, limit=-4)
    print(f"{target}: {options.cases:,} cases, {accepted:,} accepted, {failed:,} failed", flush=True)
sys.exit(bool(seen))
