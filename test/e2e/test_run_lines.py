"""`kiln run --input`: files, pipes, bad lines, interrupts and resuming."""

import json
import signal
import subprocess

import pytest

from harness.answers import random_questions, write_lines
from harness.interrupts import kill_after

ROWS = random_questions(40, longest=300)
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


@pytest.fixture(scope="module")
def expected(kiln, tiny_artifact):
    return kiln.answer(tiny_artifact, ROWS, "--threads", 1)


@pytest.fixture
def start(kiln, tiny_artifact):
    """Starts `kiln run --input -` with pipes."""
    processes = []

    def started(*flags):
        command = [kiln.path, "run", "-p", tiny_artifact, "--input", "-", *flags]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        processes.append(subprocess.Popen(command, bufsize=0, **pipes))
        return processes[-1]

    yield started
    for process in processes:
        with process:
            process.kill()


def parse(output):
    return [json.loads(line) for line in output.split("\n") if line]


def test_answers_are_spans_in_code_points(expected):
    for row, line in zip(ROWS, expected, strict=True):
        assert list(line) == ["id", "answer", "score", "start", "end"]
        assert line["id"] == row["id"]
        assert line["answer"] == row["context"][line["start"] : line["end"]]
    assert sum(bool(line["answer"]) for line in expected) > 30


@pytest.mark.parametrize("threads", [2, 3])
def test_threads_change_nothing(kiln, tiny_artifact, expected, threads):
    assert kiln.answer(tiny_artifact, ROWS, "--threads", threads) == expected


def test_a_pipe_gets_each_answer_at_once(start, expected):
    process = start()
    for line, answer in zip(LINES[:5], expected, strict=False):
        process.stdin.write(line.encode() + b"\n")
        assert json.loads(process.stdout.readline()) == answer
    process.stdin.close()
    assert process.wait() == 0


@pytest.mark.parametrize(
    ("encoding", "flags"),
    [("utf-8-sig", []), ("utf-16", []), ("utf-32", []), ("utf-16-be", ["--encoding", "UTF-16BE"])],
)
def test_text_as_windows_saves_it(kiln, tiny_artifact, expected, encoding, flags):
    text = "\r\n\r\n".join(LINES[:4]).encode(encoding)
    command = ("run", "-p", tiny_artifact, "--input", "-")
    assert parse(kiln(*command, *flags, input=text).stdout) == expected[:4]
    if flags:
        kiln.fails(*command, input=text, saying="--encoding")


def test_bad_lines_keep_their_place(kiln, tiny_artifact, expected):
    bad = {
        b"{oops": "not valid JSON",
        b"[1]": "JSON object",
        b'{"question": "a"}': "'context' is missing",
        b'{"question": 1, "context": ""}': "must be a string",
        b'{"question": "\xff", "context": ""}': "UTF-8",
        b"[" * 1000: "nested",
        b"x" * (17 << 20): "16 MiB",
    }
    text = b"\n".join([LINES[0].encode(), b"", *bad, LINES[1].encode()])
    process = kiln.fails("run", "-p", tiny_artifact, "--input", "-", input=text, saying="7 bad")
    first, *errors, last = parse(process.stdout)
    assert [first, last] == expected[:2]
    for number, (error, words) in enumerate(zip(errors, bad.values(), strict=True), 3):
        assert error["line"] == number
        assert words in error["error"]


def test_empty_context_and_long_question(kiln, tiny_artifact):
    rows = [
        {"question": "who?", "context": ""},
        {"question": "who " * 500, "context": "ada " * 500},
    ]
    text = "\n".join(map(json.dumps, rows))
    process = kiln("run", "-p", tiny_artifact, "--input", "-", input=text)
    empty, truncated = parse(process.stdout)
    assert empty == {"answer": "", "score": 0, "start": 0, "end": 0}
    assert set(truncated["answer"].split()) <= {"ada"}
    assert "warning: standard input:2: the question is too long" in process.stderr


def test_top_k(kiln, tiny_artifact, expected):
    (line,) = kiln.answer(tiny_artifact, ROWS[:1], "--top_k", 3)
    ranked = line.pop("alternatives")
    assert line == expected[0] == {"id": "q0", **ranked[0]}
    assert [span["score"] for span in ranked] == sorted(span["score"] for span in ranked)[::-1]
    assert len(ranked) == 3


def test_resume(kiln, tiny_artifact, expected, tmp_path):
    output, partial = tmp_path / "out.jsonl", tmp_path / "out.jsonl.partial"
    kept = [{**line, "answer": "from the first run"} for line in expected[:7]]
    command = ("run", "-p", tiny_artifact, "--output", output, "--resume", "--input")
    kill_after(kiln, command[:-2], ROWS[:8], lambda: partial.read_text().count("\n") == 8)
    partial.write_text(write_lines(partial, kept).read_text() + '{"id": "q7", "ans')

    kiln.fails(*command, write_lines(tmp_path / "other.jsonl", ROWS[1:]), saying="row 1 of")
    kiln(*command, write_lines(tmp_path / "in.jsonl", ROWS))
    assert parse(output.read_text(encoding="utf-8")) == kept + expected[7:]
    assert list(tmp_path.glob("*.partial*")) == []


def test_output_may_not_replace_the_input(kiln, tiny_artifact, tmp_path):
    file = write_lines(tmp_path / "in.jsonl", ROWS[:1])
    kiln.fails("run", "-p", tiny_artifact, "--input", file, "--output", file, saying="overwrite")
    assert parse(file.read_text()) == ROWS[:1]


def test_interrupt_leaves_only_the_partial_file(start, tmp_path):
    process = start("--output", tmp_path / "out.jsonl")
    # The warning shows that the run is under way.
    process.stdin.write(json.dumps({"question": "a " * 500, "context": "a"}).encode() + b"\n")
    assert b"truncated" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert {p.name for p in tmp_path.iterdir()} == {"out.jsonl.partial", "out.jsonl.partial.job"}


def test_a_closed_pipe_is_an_error_and_no_signal(start):
    process = start()
    process.stdout.close()
    process.stdin.write(LINES[0].encode() + b"\n")
    assert process.wait() == 1
    assert b"kiln: error: cannot write 'standard output'" in process.stderr.read()
