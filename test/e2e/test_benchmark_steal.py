"""`tools/bench` repeats the rounds that other guests disturbed. The clock here is a file."""

import os

import pytest

from benchmark import steal


@pytest.mark.parametrize(
    ("stolen_percentages", "kept"), [([5], 0), ([6, 2], 1), ([30, 10, 20], 1)], ids=str
)
def test_the_least_disturbed_attempt_is_kept(monkeypatch, tmp_path, stolen_percentages, kept):
    monkeypatch.setattr(steal, "STAT", tmp_path / "stat")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {1})
    done = []

    def write_counters():
        stolen, ticks = sum(done), 100 * len(done)
        # Core 0 is not ours, and all its time is stolen.
        steal.STAT.write_text(
            f"cpu  {ticks - stolen} 0 0 0 0 0 0 {ticks + stolen} {ticks} 0\n"
            f"cpu0 0 0 0 0 0 0 0 {ticks} 0 0\n"
            f"cpu1 {ticks - stolen} 0 0 0 0 0 0 {stolen} {ticks} 0\n"
            "ctxt 7\n"
        )

    def measure():
        done.append(stolen_percentages[len(done)])
        write_counters()
        return len(done) - 1

    write_counters()
    assert steal.undisturbed(measure) == (kept, stolen_percentages[kept] / 100)
    assert done == stolen_percentages
