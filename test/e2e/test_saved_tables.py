"""Random tables that pandas, `csv` and `datasets` write, in the forms that people save.

Each gives the same answers as the clean rows, or an error that names the flag that fixes it.
"""

import csv
import io
import json
import random
from dataclasses import dataclass

import pytest

from harness.checkpoints import WORDS

PIECES = [
    *WORDS,
    *WORDS,
    ",",
    ";",
    "|",
    '"',
    "'",
    '"so"',
    "4,5",
    "{a}",
    "[b]",
    "café",
    "\n",
    "\t",
    "#",
]
LABELS = [["neg", "pos"], [0, 1], [0.0, 1.0], ["NEG", "Pos"]]
NAMES = [["text"], ["sentence"], ["remark"], ["text", "text_pair"], ["sentence1", "sentence2"]]
FLAGS = ["--header", "--delimiter", "--encoding", "--text_column_names", "--label_column_name"]


@dataclass
class SavedTable:
    name: str
    contents: bytes
    # Each row's text or pair, and the class of its label.
    texts: list
    classes: list
    # The true value of each flag that can apply.
    flags: dict


def random_columns(draw):
    def text():
        pieces = draw.choices(PIECES if is_hard else WORDS, k=draw.randint(1, 6))
        return " ".join([draw.choice(WORDS), *pieces, draw.choice(WORDS)])

    is_hard, count, labels = draw.random() < 0.7, draw.choice([2, 3, 8, 30]), draw.choice(LABELS)
    names, spell = draw.choice(NAMES), draw.choice([str, str, str.upper, str.title])
    classes = [draw.randrange(2) for _ in range(count)]
    columns = [(spell(name), [text() for _ in classes]) for name in names]
    texts = list(zip(*(cells for _, cells in columns), strict=True))
    if draw.random() < 0.8:
        columns.insert(
            draw.choice([0, len(columns)]), (spell("label"), [labels[c] for c in classes])
        )
    else:
        classes = []
    return dict(columns), [spell(name) for name in names], texts, classes


def write_delimited(draw, columns, delimiter, has_header):
    import datasets
    import pandas as pd

    quoting = draw.choice(
        [csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]
    )
    writer = draw.choice(["csv", "pandas", "pandas with index", "datasets"])
    options = {"sep": delimiter, "header": has_header, "quoting": quoting}
    if writer == "csv":
        file = io.StringIO()
        rows = [list(columns)] * has_header + list(zip(*columns.values(), strict=True))
        for row in rows:
            csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerow(
                row
            )
            if draw.random() < 0.1:
                file.write(draw.choice(["", delimiter * (len(row) - 1)]) + "\n")
        return file.getvalue(), 0
    if writer == "datasets":
        file = io.BytesIO()
        datasets.Dataset.from_dict(columns).to_csv(file, **options)
        return file.getvalue().decode(), 0
    has_index = writer != "pandas"
    decimal = "," if delimiter == ";" else "."
    return pd.DataFrame(columns).to_csv(index=has_index, decimal=decimal, **options), int(has_index)


def save_delimited(draw, columns, names):
    delimiter, has_header = draw.choice(",,;\t|"), draw.random() < 0.7
    text, skipped = write_delimited(draw, columns, delimiter, has_header)
    if len(columns) > 1 and draw.random() < 0.2:
        text = "Reviews of March\n" + "\n" * (not has_header or draw.random() < 0.5) + text
    text = text.replace("\n", draw.choice(["\n", "\r\n", "\r"]))
    encoding = draw.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"])

    def spelt(name):
        return name if has_header else str(list(columns).index(name) + 1 + skipped)

    flags = {"--header": str(has_header), "--delimiter": delimiter, "--encoding": encoding}
    flags["--text_column_names"] = ",".join(map(spelt, names))
    for label in columns.keys() - names:
        flags["--label_column_name"] = spelt(label)
    return "a.tsv" if delimiter == "\t" else "a.csv", text.encode(encoding), flags


def save_structured(draw, columns, names):
    import datasets
    import pandas as pd

    frame, data, file = pd.DataFrame(columns), datasets.Dataset.from_dict(columns), io.BytesIO()
    name, write = draw.choice(
        [
            ("a.jsonl", lambda: frame.to_json(file, orient="records", lines=True)),
            ("a.json", lambda: frame.to_json(file, orient="records", indent=draw.choice([0, 2]))),
            ("a.json", lambda: frame.to_json(file, orient="table", force_ascii=False)),
            ("a.json", lambda: data.to_json(file)),
            ("a.parquet", lambda: data.to_parquet(file)),
            ("a.parquet", lambda: frame.astype("category").to_parquet(file, index=True)),
            ("a.feather", lambda: frame.to_feather(file)),
        ]
    )
    write()
    return name, file.getvalue(), {"--text_column_names": ",".join(names)}


def random_table(seed):
    draw = random.Random(seed)
    columns, names, texts, classes = random_columns(draw)
    save = save_delimited if draw.random() < 0.75 else save_structured
    name, contents, flags = save(draw, columns, names)
    return SavedTable(name, contents, texts, classes, flags)


def run_with_suggested_flags(kiln, command, table):
    """Gives the flag that an error names, until there is none. Returns the output and flags."""
    given = {}
    while True:
        process = kiln(*command, *[f"{flag}={value}" for flag, value in given.items()], status=None)
        if process.returncode == 0:
            return process.stdout, given
        error = process.stderr.partition("kiln: error: ")[2]
        named = [
            flag for flag in FLAGS if flag in error and flag in table.flags.keys() - given.keys()
        ]
        assert process.returncode == 2 and named, (process.stderr, table)
        given[named[0]] = table.flags[named[0]]


@pytest.mark.parametrize(
    "seeds", [range(250), pytest.param(range(250, 3000), marks=pytest.mark.full)], ids=str
)
def test_a_saved_table_gives_the_clean_answers(kiln, classifier_artifact, tmp_path, seeds):
    import datasets

    datasets.disable_progress_bars()
    needed_flags = 0
    for seed in seeds:
        table = random_table(seed)
        path = tmp_path / table.name
        path.write_bytes(table.contents)
        expected, run = (
            kiln.logits_of(classifier_artifact, table.texts),
            ("run", "-p", classifier_artifact),
        )

        lines, given = run_with_suggested_flags(kiln, (*run, "--input", path), table)
        assert [json.loads(line)["logits"] for line in lines.splitlines()] == expected, (
            seed,
            table,
        )
        needed_flags += bool(given)
        if table.classes:
            results, _ = run_with_suggested_flags(
                kiln, (*run, "--do_eval", "--validation_file", path), table
            )
            right = [int(b > a) == c for (a, b), c in zip(expected, table.classes, strict=True)]
            found = json.loads(results)
            assert found["eval_samples"] == len(right), (seed, table)
            assert found["eval_accuracy"] == sum(right) / len(right), (seed, table)
    print(f"{needed_flags} of {len(seeds)} tables needed a flag")
    # Refusing everything would also be safe.
    assert needed_flags < len(seeds) / 3
