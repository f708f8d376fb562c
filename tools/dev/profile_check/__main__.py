"""Checks `kiln profile` and `kiln tune` against measurements. Run it on a quiet machine."""

import argparse
import sys
import tempfile
from pathlib import Path

from profile_check.kiln import Kiln
from profile_check.predictions import check_batches, check_overhead, check_ranks
from profile_check.tuning import check_tuning

CHECKS = {
    "overhead": check_overhead,
    "batches": check_batches,
    "ranks": check_ranks,
    "tuning": check_tuning,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev/profile-check", description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="keep the artifacts in this directory")
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        directory = arguments.keep or Path(scratch)
        directory.mkdir(parents=True, exist_ok=True)
        passed = CHECKS[arguments.check](Kiln(directory), arguments.rounds, arguments.only)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
