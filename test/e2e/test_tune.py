"""`kiln tune`: its output file, time budget and errors. `profile-check` measures its gains."""

import json
import signal

import pytest

from harness import ranks

# These block sizes are so slow that other sizes are measurably faster on any machine.
BAD_TILE = {"match": "**", "tile": {"rows": 1, "depth": 8}}


@pytest.fixture
def flags(tiny_bert, tmp_path):
    (tmp_path / "bad.json").write_text(json.dumps({"version": 1, "rules": [BAD_TILE]}))
    start = ("--decisions", tmp_path / "bad.json", "--max_seq_length", 32, "-O1")
    return ("--inference", "--model_name_or_path", tiny_bert, *start)


def test_without_time_the_file_changes_nothing(kiln, flags, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    process = kiln("tune", *flags, "--time_budget", "0.01s", env={"TMPDIR": scratch})
    assert "no time for a trial" in process.stderr
    decisions = json.loads(process.stdout)
    assert (decisions["compiler"], decisions["rules"]) == ({}, [])
    assert list(scratch.iterdir()) == []


@pytest.mark.full
@pytest.mark.timed
def test_a_bad_tile_is_replaced(kiln, flags, tmp_path):
    tuned = tmp_path / "tuned.json"
    kiln("tune", *flags, "--time_budget", 30, "-o", tuned)
    rules = json.loads(tuned.read_text())["rules"]
    assert any("tile" in rule for rule in rules)
    assert all("% throughput" in rule["why"] and "precision" not in rule for rule in rules)
    kiln("compile", *flags, "--decisions", tuned, "-o", tmp_path / "a.pef")
    assert "agrees" in kiln("verify", tmp_path / "a.pef").stdout


def test_an_interrupt_keeps_what_was_found(kiln, flags, tmp_path, monkeypatch):
    scratch, tuned = tmp_path / "scratch", tmp_path / "tuned.json"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    process = ranks.start(kiln.path, "tune", *flags, "-o", tuned)
    assert ranks.read_until(process, ": kept")
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 130
    assert list(scratch.iterdir()) == []
    decisions = json.loads(tuned.read_text())
    assert "was interrupted" in decisions["description"] and "measured +" in tuned.read_text()
    kiln("compile", *flags, "--decisions", tuned, "-o", tmp_path / "a.pef")


@pytest.mark.parametrize(
    ("more", "saying"),
    [
        ("--time_budget soon", "such as 90s"),
        ("--time_budget 0", "such as 90s"),
        ("--allow_precision bf61", "did you mean 'bf16'"),
        ("--allow_precision auto", "give --precision auto"),
        ("-o a.pef", "not an artifact"),
        ("-o bad.json", "would overwrite"),
        ("--memory_budget 1MiB", "cannot be met"),
        pytest.param("-ws 2", "measures one rank", marks=pytest.mark.full),
    ],
)
def test_invalid_flags(kiln, flags, tmp_path, more, saying):
    kiln.fails("tune", *flags, *more.split(), saying=saying, cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["bad.json"]


def test_the_projections_are_fused_only_after_the_attention(kiln, tiny_bert, tmp_path):
    def advice(*decisions):
        artifact = kiln.compile(tiny_bert, tmp_path / "a.pef", "--decisions", *decisions)
        found = json.loads(kiln("profile", artifact, "--steps", 3, "--json", "-").stdout)["advice"]
        return {item["title"]: item.get("decisions") for item in found}

    first = advice("unfused.json")
    assert "Fuse query, key and value" not in first
    (tmp_path / "next.json").write_text(json.dumps(first["Fuse attention"]))
    assert "Fuse query, key and value" in advice(
        "unfused.json", "--decisions", tmp_path / "next.json"
    )
