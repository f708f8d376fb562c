"""Each row of a user's table gets its own answer, or the run names the flag that decides."""

import json

import numpy as np
import pytest

from harness.answers import write_lines
from harness.directories import compile_directory, save_small_model
from harness.resources import measure

REVIEWS = ["a fine engine", "it was first", "who wrote it", "ada wrote a program"]
A, B, C, D = REVIEWS
NO_HEADER, FIRST = ("--header", "false"), ("--text_column_names", "1")


@pytest.fixture
def table(tmp_path):
    def write(name, contents):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return tmp_path / name

    return write


# The file, its flags, and the texts that it holds.
READ = {
    "numbered column": ("a.csv", f"{A},1\n{B},0\n{C},0\n{D},1\n", FIRST, REVIEWS),
    "third column": (
        "a.csv",
        f'"3","t","{A}"\n"4","u","{B}"\n"2","v","{C}"\n',
        ("--text_column_names", "3"),
        [A, B, C],
    ),
    "empty text": ("a.csv", f'text\n{A}\n""\n{B}\n', (), [A, "", B]),
    "question and sentence": (
        "a.tsv",
        f"index\tquestion\tsentence\tlabel\n0\t{A}\t{B}\tyes\n",
        (),
        [(A, B)],
    ),
    "pair in another case": ("a.jsonl", f'{{"text": "{A}", "Text_Pair": "{B}"}}', (), [(A, B)]),
    "numbered sentences": ("a.jsonl", f'{{"sentence1": "{A}", "sentence2": "{B}"}}', (), [(A, B)]),
    "only field": ("a.jsonl", f'{{"review": "{A}", "label": 1}}', (), [A]),
    "one of a pair": (
        "a.jsonl",
        f'{{"text": "{A}", "text_pair": "{B}"}}',
        ("--text_column_names", "text"),
        [A],
    ),
    "data array": ("a.json", f'{{"data":[{{"text":"{A}"}},{{"text":"{B}"}}]}}', (), [A, B]),
    "brace": ("a.txt", f"{{sighs}} {A}\n{B}\n", (), [f"{{sighs}} {A}", B]),
    "numbered rows": ("a.csv", "".join(f"{n},{t},x\n" for n, t in enumerate(REVIEWS)), (), REVIEWS),
}


@pytest.mark.parametrize("case", READ)
def test_a_table_is_read_whole(kiln, classifier_artifact, table, case):
    name, contents, flags, texts = READ[case]
    found = kiln.logits(classifier_artifact, table(name, contents), *flags)
    assert found == kiln.logits_of(classifier_artifact, texts)


# The file, the flag that the error names, the flags that resolve it, and then its texts.
AMBIGUOUS = {
    "short first row": ("a.csv", f"{A}\n{B},0\n{C},1\n{D},1\n", "--header", NO_HEADER, REVIEWS),
    "rare label": (
        "a.tsv",
        f"{A}\tmixed\n{B}\tpos\n{C}\tneg\n{D}\tneg\nit\tpos\n",
        "--header",
        NO_HEADER,
        [*REVIEWS, "it"],
    ),
    "unknown header": ("a.csv", f"remark\n{A}\n{B}\n", "--header", ("--header", "true"), [A, B]),
    "one column": ("a.csv", f"{A}\n{B}\n", "--header", NO_HEADER, [A, B]),
    "header below rows": ("a.csv", f"{A},1\ntext,label\n{B},0\n", "--header", ("--header",), [B]),
    "decimal comma": ("a.csv", f"{A};4,5\n{B};1,5\n", "--delimiter", ("--delimiter", ";"), [A, B]),
    "title and text": (
        "a.csv",
        f"title,text\n{A},{B}\n",
        "--text_column_names",
        ("--text_column_names", "title,text"),
        [(A, B)],
    ),
    "query and text": (
        "a.jsonl",
        f'{{"query": "{A}", "text": "{B}"}}',
        "--text_column_names",
        ("--text_column_names", "query,text"),
        [(A, B)],
    ),
    "windows-1252": (
        "a.csv",
        "text\ncafé – a\n".encode("cp1252"),
        "--encoding",
        ("--encoding", "windows-1252"),
        ["café – a"],
    ),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_the_error_names_the_flag_that_decides(kiln, classifier_artifact, table, case):
    name, contents, named, flags, texts = AMBIGUOUS[case]
    path = table(name, contents)
    refusal = kiln.fails("run", "-p", classifier_artifact, "--input", path, saying=named)
    assert "logits" not in refusal.stdout
    assert kiln.logits(classifier_artifact, path, *flags) == kiln.logits_of(
        classifier_artifact, texts
    )


def test_titles_and_columns_are_named(kiln, classifier_artifact, table):
    path = table("a.csv", f"Reviews of March\nid,text,author\n1,{A},x\n")
    messages = kiln("run", "-p", classifier_artifact, "--input", path).stderr
    assert "a.csv:1: skipped the title 'Reviews of March'" in messages
    assert "`text` is column 'text'; not used: 'author'" in messages


def test_a_table_can_come_through_a_pipe(kiln, classifier_artifact):
    found = kiln.logits(classifier_artifact, "-", "--delimiter", "tab", input=f"text\tn\n{A}\t1\n")
    assert found == kiln.logits_of(classifier_artifact, [A])


def test_a_quote_that_never_closes(kiln, classifier_artifact, table):
    path = table("a.csv", f'text\n"{A}\n{B}"\n"{C}\nwas cut')
    kiln.fails("run", "-p", classifier_artifact, "--input", path, saying="a.csv:4: a cell opens")


def test_json_after_a_line_that_is_not_json_is_not_classified(kiln, classifier_artifact, table):
    path = table("a.log", f'rows\n{{"text": "{A}"}}\n')
    kiln.fails("run", "-p", classifier_artifact, "--input", path, saying="a.log:2")


def test_a_flag_that_no_file_can_follow(kiln, classifier_artifact, table):
    command = ("run", "-p", classifier_artifact, "--input", table("a.jsonl", '{"text": "a"}'))
    kiln.fails(*command, "--header", "false", saying="--header has no meaning")
    kiln.fails(*command, "--encoding", "klingon", saying="iconv -l")


def test_an_empty_text_keeps_its_row_of_a_matrix(kiln, table, tmp_path):
    artifact = compile_directory(kiln, save_small_model(tmp_path / "m", "feature-extraction"))
    path = table("a.csv", f'text\n{A}\n""\n{B}\n')
    kiln("run", "-p", artifact, "--input", path, "--output", tmp_path / "a.npy")
    expected = [
        row["embedding"] for row in kiln.answer(artifact, [{"text": t} for t in (A, "", B)])
    ]
    assert np.array_equal(np.load(tmp_path / "a.npy"), np.array(expected, np.float32))


@pytest.mark.parametrize("setting", ["top_k", "normalize", "dimensions", "truncation"])
def test_a_setting_in_a_row_is_refused(kiln, classifier_artifact, tmp_path, setting):
    rows = write_lines(tmp_path / "a.jsonl", [{"id": 7, "text": A, setting: 1}, {"text": B}])
    lines = kiln.fails("run", "-p", classifier_artifact, "--input", rows, saying=setting).stdout
    refused, answered = map(json.loads, lines.splitlines())
    assert (refused["id"], setting in refused["error"], "logits" in answered) == (7, True, True)


@pytest.mark.parametrize("bad", [float("nan"), "\ud83d"], ids=["nan", "surrogate"])
def test_a_bad_value_in_an_array_fails_its_row_alone(kiln, classifier_artifact, table, bad):
    path = table("a.json", json.dumps([{"text": A}, {"text": bad}, {"text": B}], indent=1))
    lines = kiln.fails(
        "run", "-p", classifier_artifact, "--input", path, saying="a.json: [1]"
    ).stdout
    first, second, third = map(json.loads, lines.splitlines())
    assert [first["logits"], third["logits"]] == kiln.logits_of(classifier_artifact, [A, B])
    assert second["line"] == 2


def test_an_offset_may_be_a_string(kiln, training_command, table, tmp_path):
    def loss(start):
        question = {"id": 1, "question": C, "answers": [{"answer_start": start, "text": "wrote"}]}
        squad = {"data": [{"paragraphs": [{"context": D, "qas": [question]}]}]}
        flags = ("--train_file", table("a.json", json.dumps(squad)), "--max_steps", 1)
        output = ("--output_dir", tmp_path / "out", "--overwrite_output_dir")
        return json.loads(kiln(*training_command, *flags, *output).stdout)["train_loss"]

    assert loss("4") == loss(4.0) == loss(4)


def test_escape_codes_are_shown_as_text(
    kiln, tiny_classifier, classifier_artifact, table, tmp_path
):
    path = table("a.csv", f"text,label\n{A},\x1b[2Jone\n{B},\x9b31mtwo\n")
    artifact = tmp_path / "a.pef"
    flags = ("--train_file", path, "--inference", "-O0", "-o", artifact)
    processes = [
        kiln("compile", "--model_name_or_path", tiny_classifier, *flags),
        kiln("inspect", artifact),
        kiln("run", "-p", artifact, "--input", path, "--top_k", 2),
        kiln.fails("run", "-p", classifier_artifact, "--do_eval", "--validation_file", path),
    ]
    for process in processes:
        assert not set("\x1b\x9b") & set(process.stdout + process.stderr)
    assert "\\u001b[2Jone" in processes[0].stdout and "\\u001b[2Jone" in processes[3].stderr


def seconds_of(kiln, *command):
    status, _, seconds, errors = measure(kiln, *command)
    assert status == 0, errors
    return seconds


@pytest.mark.full
def test_many_keys_take_linear_time(kiln, classifier_artifact, table):
    def seconds(count):
        row = {"text": A} | {f"key{n}": n for n in range(count)}
        path = table("a.json", json.dumps([row] * 4))
        return seconds_of(kiln, "run", "-p", classifier_artifact, "--input", path)

    assert seconds(20_000) < 8 * max(seconds(5_000), 0.05)


@pytest.mark.full
def test_a_long_context_takes_linear_time(kiln, training_command, tmp_path):
    def seconds(words):
        answers = {"text": ["ada"], "answer_start": [0]}
        row = {"question": C, "context": "ada " * words, "answers": answers}
        flags = ("--train_file", write_lines(tmp_path / "a.jsonl", [row]), "--max_steps", 1)
        return seconds_of(kiln, *training_command, *flags, "--output_dir", tmp_path / str(words))

    assert seconds(320_000) < 8 * seconds(80_000)
