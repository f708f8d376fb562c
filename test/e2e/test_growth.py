"""Ten times the input takes ten times as long, and no more memory. It needs an idle machine."""

import csv
import json
import time

import pytest

from harness.resources import measure


@pytest.mark.full
@pytest.mark.timed
@pytest.mark.parametrize("output", ["out.jsonl", "out.npy"])
def test_ten_times_the_input(kiln, hub_model, kiln_data, tmp_path, output):
    artifact = kiln.compile(hub_model("sentence-transformers/all-MiniLM-L6-v2"), tmp_path / "a.pef")
    with (kiln_data / "stsb/dev.csv").open(newline="") as file:
        lines = "".join(json.dumps({"text": row[0]}) + "\n" for row in csv.reader(file))

    def run(copies):
        (tmp_path / "in.jsonl").write_text(lines * copies)
        (tmp_path / output).unlink(missing_ok=True)
        flags = ("-p", artifact, "--input", "in.jsonl", "--output", output)
        start = time.monotonic()
        status, peak, _, errors = measure(kiln, "run", *flags, cwd=tmp_path)
        assert status == 0, errors
        return time.monotonic() - start, peak

    # The machine's speed may drift, so the short job runs on both sides.
    (before, peak), (seconds, long_peak), (after, _) = run(1), run(10), run(1)
    growth = 2 * seconds / (before + after)
    print(f"\n{growth:.2f} times as long; {peak / 1e6:.1f} MB, then {long_peak / 1e6:.1f}")
    assert growth <= 10.5
    assert long_peak < 1.1 * peak
