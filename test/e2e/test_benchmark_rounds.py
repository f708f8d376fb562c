"""`tools/bench` allows for other guests and a changing CPU clock. Nothing here is timed."""

import os

import pytest

from benchmark import steal
from benchmark.report import Entry, Table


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


def test_the_share_of_peak_follows_the_clock():
    kiln, peer = Entry("Kiln", "kiln"), Entry("PyTorch", "peer")
    peaks = iter([380, 380, 380, 500, 520, 500])
    for rate in (3, 4, 4):
        kiln.rounds.append(kiln.run_round(lambda rate=rate: rate, peaks.__next__))
        peer.rounds.append(peer.run_round(lambda: 3, peaks.__next__))
    table = Table("embed", "fp32", "texts/s", (1.5,), [kiln, peer])
    table.add_rates(100e9)

    assert kiln.peaks == [380, 500, 520]
    assert [entry.details["share of peak"] for entry in table.entries] == [0.8, 0.6]
    # Against the first peak alone, Kiln would seem to exceed it.
    assert table.targets_met() == [False]
