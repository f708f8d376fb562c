"""Prints how many tests passed, failed and were skipped in a directory of JUnit files."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    # GoogleTest marks a disabled test with an attribute.
    if case.find("skipped") is not None or case.get("status") == "notrun":
        return "skipped"
    return "passed"


def main(directory: Path) -> None:
    counts: Counter[str] = Counter()
    for report in sorted(directory.glob("*.xml")):
        for case in ElementTree.parse(report).iter("testcase"):
            counts[outcome(case)] += 1
            if outcome(case) == "skipped":
                print(f"Skipped: {case.get('classname')}.{case.get('name')}", file=sys.stderr)
    print(counts["passed"], counts["failed"], counts["skipped"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
