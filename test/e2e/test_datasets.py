"""Parquet, Arrow, `save_to_disk` directories and --dataset_name, and the names of classes."""

import json
import random
import shutil
import subprocess

import pytest

from harness.answers import write_lines
from harness.directories import compile_directory, save_small_model
from harness.hub import serving_hub
from harness.resources import measure
from harness.signals import random_image, save_vit, save_wav2vec2, sound, write_sound
from harness.texts import varied_texts, write_table
from harness.training import labelled_questions, read_json

TEXTS = varied_texts(70)
NAMES = [random.Random(n).choice(["neg", "pos"]) for n in range(70)]


def labelled(order=("pos", "neg"), texts=TEXTS):
    """By default the classes are in another order than the model's."""
    import datasets

    features = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=list(order))}
    columns = {"text": texts, "label": [order.index(name) for name in NAMES[: len(texts)]]}
    return datasets.Dataset.from_dict(columns, features=datasets.Features(features))


def scores(kiln, artifact, *flags, **options):
    results = json.loads(kiln("run", "-p", artifact, "--do_eval", *flags, **options).stdout)
    return {
        key: value for key, value in results.items() if "runtime" not in key and "second" not in key
    }


@pytest.fixture(scope="module")
def expected(kiln, classifier_artifact, tmp_path_factory):
    rows = zip(TEXTS, NAMES, strict=True)
    table = write_table(tmp_path_factory.mktemp("csv") / "a.csv", ["text", "label"], rows)
    return scores(kiln, classifier_artifact, "--validation_file", table)


def save_shards(data, directory):
    directory.mkdir()
    for index in range(12):
        data.shard(12, index).to_parquet(directory / f"part-{index}.parquet")
    (directory / "_SUCCESS").touch()


def save_with_a_cache(data, directory):
    data.save_to_disk(directory, num_shards=3)
    shutil.copy(next(directory.glob("*.arrow")), directory / "cache-1.arrow")


def save_with_pyarrow(data, path, **options):
    import pyarrow.parquet as pq

    pq.write_table(data.data.table, path, **options)


SAVES = {
    "a.parquet": lambda data, path: data.to_parquet(path),
    "groups.parquet": lambda data, path: save_with_pyarrow(
        data, path, row_group_size=7, compression="zstd"
    ),
    "blob": lambda data, path: save_with_pyarrow(data, path, compression="gzip"),
    "shards": save_shards,
    "saved": save_with_a_cache,
}


@pytest.mark.parametrize("name", SAVES)
def test_every_form_gives_the_rows_and_their_names(
    kiln, classifier_artifact, expected, tmp_path, name
):
    SAVES[name](labelled(), tmp_path / name)
    assert scores(kiln, classifier_artifact, "--validation_file", tmp_path / name) == expected
    found = kiln.logits(classifier_artifact, tmp_path / name)
    assert found == kiln.logits_of(classifier_artifact, TEXTS)


def test_features_give_a_new_head_its_names_in_their_order(kiln, tmp_path):
    labelled(("pos", "unused", "neg")).to_parquet(tmp_path / "a.parquet")
    model = ("--model_name_or_path", save_small_model(tmp_path / "m", "fill-mask"))
    data = ("--train_file", tmp_path / "a.parquet")
    kiln("compile", *model, *data, "-O0", "-o", tmp_path / "a.pef")
    kiln(
        "run",
        "-p",
        tmp_path / "a.pef",
        "--do_train",
        *data,
        "--max_steps",
        1,
        "--output_dir",
        tmp_path / "out",
    )
    assert read_json(tmp_path / "out/config.json")["id2label"] == {
        "0": "pos",
        "1": "unused",
        "2": "neg",
    }


def test_classes_with_other_names_are_not_matched_by_position(kiln, classifier_artifact, tmp_path):
    import datasets

    for names in (["dull", "fine"], ["1", "0"]):
        labelled().cast_column("label", datasets.ClassLabel(names=names)).to_parquet(
            tmp_path / "a.parquet"
        )
        command = (
            "run",
            "-p",
            classifier_artifact,
            "--do_eval",
            "--validation_file",
            tmp_path / "a.parquet",
        )
        kiln.fails(*command, saying="which are 'neg', 'pos'")


@pytest.mark.parametrize("is_named", [True, False])
def test_tags_are_named_by_the_features(kiln, tmp_path, is_named):
    import datasets

    own, declared = ["B-PER", "I-PER", "O"], ["O", "B-PER", "I-PER"]
    words = [text.split() for text in TEXTS]
    tags = [random.Random(n).choices(declared, k=len(row)) for n, row in enumerate(words)]
    features = {"tokens": datasets.List(datasets.Value("string"))}
    features["ner_tags"] = datasets.List(datasets.ClassLabel(names=declared))
    data = datasets.Dataset.from_dict(
        {"tokens": words, "ner_tags": tags}, datasets.Features(features)
    )
    data.to_parquet(tmp_path / "a.parquet")
    rows = [{"tokens": w, "ner_tags": t} for w, t in zip(words, tags, strict=True)]

    def artifact(directory, **labels):
        return compile_directory(
            kiln, save_small_model(tmp_path / directory, "token-classification", **labels), "-O0"
        )

    named = artifact("named", id2label=dict(enumerate(own if is_named else declared)))
    reader = named if is_named else artifact("unnamed", num_labels=3)
    found = scores(kiln, reader, "--validation_file", tmp_path / "a.parquet")
    assert found == scores(
        kiln, named, "--validation_file", write_lines(tmp_path / "a.jsonl", rows)
    )
    assert found["eval_f1"] > 0


def test_questions(kiln, tiny_artifact, tmp_path):
    import datasets

    rows = labelled_questions(20)
    datasets.Dataset.from_list(rows).to_parquet(tmp_path / "a.parquet")
    lines = write_lines(tmp_path / "a.jsonl", rows)
    assert scores(kiln, tiny_artifact, "--validation_file", tmp_path / "a.parquet") == scores(
        kiln, tiny_artifact, "--validation_file", lines
    )
    answers = kiln("run", "-p", tiny_artifact, "--input", tmp_path / "a.parquet").stdout
    assert list(map(json.loads, answers.splitlines())) == kiln.answer(tiny_artifact, rows)


def test_images_and_audio_inside_a_table(kiln, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    save_vit(tmp_path / "image", num_hidden_layers=1)
    save_wav2vec2(tmp_path / "audio", num_hidden_layers=1)
    random_image(30, 30).save(tmp_path / "image.png")
    write_sound(tmp_path / "audio.wav", sound(0.1))
    for file in (tmp_path / "image.png", tmp_path / "audio.wav"):
        artifact = compile_directory(kiln, tmp_path / file.stem, "-O0")
        cells = [{"bytes": file.read_bytes(), "path": "gone"}, {"bytes": None, "path": file.name}]
        pq.write_table(pa.table({file.stem: cells}), tmp_path / "a.parquet")
        answers = kiln("run", "-p", artifact, "--input", tmp_path / "a.parquet").stdout
        assert list(map(json.loads, answers.splitlines())) == 2 * kiln.answer(
            artifact, [{file.stem: str(file)}]
        )


def test_a_null_fails_its_row_alone(kiln, classifier_artifact, tmp_path):
    labelled(texts=["a", None, "it"]).to_parquet(tmp_path / "a.parquet")
    command = ("run", "-p", classifier_artifact, "--input", tmp_path / "a.parquet")
    lines = kiln.fails(*command, saying="a.parquet: [1]: the column 'text' has no value").stdout
    assert ["logits" in line for line in lines.splitlines()] == [True, False, True]


@pytest.mark.parametrize("name", ["a.parquet", "saved"])
def test_damage_gets_a_message_and_no_crash(kiln, classifier_artifact, tmp_path, name):
    SAVES[name](labelled(), tmp_path / name)
    file = tmp_path / name if name.endswith("parquet") else next((tmp_path / name).glob("data-*"))
    whole, draw = file.read_bytes(), random.Random(0)
    command = ("run", "-p", classifier_artifact, "--input", tmp_path / name)
    for size in (0, 3, len(whole) // 2, len(whole) - 20):
        file.write_bytes(whole[:size])
        kiln.fails(*command, saying=file.name)
    for _ in range(100):
        place = draw.randrange(len(whole))
        file.write_bytes(whole[:place] + draw.randbytes(1) + whole[place + 1 :])
        assert kiln(*command, status=None).returncode in (0, 2)


def test_arrow_is_loaded_only_for_its_files(kiln, classifier_artifact, tmp_path):
    labelled().to_parquet(tmp_path / "a.parquet")
    write_lines(tmp_path / "a.jsonl", [{"text": "a"}])
    for name, loads in [("a.jsonl", False), ("a.parquet", True)]:
        process = kiln(
            "run", "-p", classifier_artifact, "--input", tmp_path / name, env={"LD_DEBUG": "files"}
        )
        assert ("libparquet" in process.stderr) == loads
    assert b"arrow" not in subprocess.check_output(["ldd", kiln.path])


def test_a_saved_dictionary_of_splits(
    kiln, tiny_classifier, classifier_artifact, expected, tmp_path
):
    import datasets

    unlabelled = labelled(texts=TEXTS[:5]).map(lambda _: {"label": -1})
    splits = {"train": labelled(texts=TEXTS[:9]), "validation": labelled(), "test": unlabelled}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "data")
    kiln.fails(
        "run", "-p", classifier_artifact, "--input", tmp_path / "data", saying="--dataset_name"
    )

    data = ("--dataset_name", tmp_path / "data")
    kiln("compile", "--model_name_or_path", tiny_classifier, *data, "-O0", "-o", tmp_path / "a.pef")
    steps = ("--do_train", "--max_steps", 1, "--learning_rate", 0, "--do_predict")
    found = scores(kiln, tmp_path / "a.pef", *data, *steps, "--output_dir", tmp_path / "out")
    assert (found["train_samples"], found["predict_samples"]) == (9, 5)
    assert found["eval_loss"] == pytest.approx(expected["eval_loss"], rel=1e-5)


CARD = """---
configs:
- config_name: first
  data_files:
  - split: train
    path: one/learn-*
  - split: validation
    path: one/check-*
- config_name: second
  data_files: two/*.parquet
dataset_info:
- config_name: first
  features:
  - name: text
    dtype: string
  - name: label
    dtype:
      class_label:
        names:
          '0': pos
          '1': neg
---
# A dataset
"""


@pytest.fixture
def hub(tmp_path):
    with serving_hub(tmp_path / "home") as server:
        yield server


def test_a_hub_dataset_with_a_card(kiln, classifier_artifact, expected, hub, tmp_path):
    repository = tmp_path / "repository"
    for directory in ("one", "two"):
        (repository / directory).mkdir(parents=True)
    (repository / "README.md").write_text(CARD)
    for name in ("one/learn-0.parquet", "two/all.parquet"):
        labelled(texts=TEXTS[:3]).to_parquet(repository / name)
    # pandas writes no features, so only the card names the classes.
    for index in range(2):
        labelled().shard(2, index).to_pandas().to_parquet(repository / f"one/check-{index}.parquet")
    hub.publish(repository)

    data = ("--dataset_name", hub.name, "--dataset_config_name", "first")
    command = ("run", "-p", classifier_artifact, "--do_eval")
    kiln.fails(
        *command, *data[:2], env=hub.env, saying=["'first', 'second'", "--dataset_config_name"]
    )
    assert scores(kiln, classifier_artifact, *data, env=hub.env) == expected
    paths = [request.path for request in hub.requests]
    assert all(path.startswith(("/datasets/", "/api/datasets/")) for path in paths)
    assert not any("learn" in path or "two" in path for path in paths)
    assert (
        hub.home / "hub/datasets--ada--model/snapshots" / hub.head / "one/check-1.parquet"
    ).exists()

    hub.requests.clear()
    assert scores(kiln, classifier_artifact, *data, env=hub.env | {"HF_HUB_OFFLINE": 1}) == expected
    assert hub.requests == []
    predicting = ("--do_predict", "--output_dir", tmp_path / "out")
    kiln.fails(*command, *data, *predicting, env=hub.env, saying="no split 'test'")


def test_a_hub_dataset_without_a_card(kiln, classifier_artifact, expected, hub, tmp_path):
    directory = tmp_path / "repository/data"
    directory.mkdir(parents=True)
    labelled(texts=TEXTS[:3]).to_parquet(directory / "train-00000-of-00001.parquet")
    labelled().to_parquet(directory / "validation-00000-of-00001.parquet")
    hub.publish(directory.parent)
    for _ in range(2):
        assert (
            scores(kiln, classifier_artifact, "--dataset_name", hub.name, env=hub.env) == expected
        )
    offline = hub.env | {"HF_HUB_OFFLINE": 1}
    assert scores(kiln, classifier_artifact, "--dataset_name", hub.name, env=offline) == expected

    hub.intercept = lambda request: (404, {"X-Error-Code": "RepoNotFound"})
    command = ("run", "-p", classifier_artifact, "--do_eval", "--dataset_name", "ada/none")
    kiln.fails(*command, env=hub.env, saying="neither a directory nor a dataset")


def test_sst2_as_parquet(kiln, kiln_data, hub_model, tmp_path):
    import datasets

    data = datasets.Dataset.from_csv(
        str(kiln_data / "sst2/dev.tsv"), sep="\t", quoting=3, cache_dir=str(tmp_path)
    )
    data = data.cast_column("label", datasets.ClassLabel(names=["negative", "positive"]))
    data.to_parquet(tmp_path / "dev.parquet")
    model = hub_model("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    found = scores(
        kiln, kiln.compile(model, tmp_path / "a.pef"), "--validation_file", tmp_path / "dev.parquet"
    )
    assert (round(found["eval_accuracy"] * 872), found["eval_samples"]) == (794, 872)


@pytest.mark.full
@pytest.mark.parametrize("group", [None, 5_000_000], ids=["usual row groups", "one row group"])
def test_inference_streams(kiln, classifier_artifact, tmp_path, group):
    import pyarrow as pa
    import pyarrow.parquet as pq

    def peak(count):
        table = pa.table({"id": range(count), "text": [f"ada {n}" for n in range(count)]})
        pq.write_table(table, tmp_path / "a.parquet", row_group_size=group)
        files = ("--input", tmp_path / "a.parquet", "--output", tmp_path / "a.jsonl")
        status, most, seconds, errors = measure(kiln, "run", "-p", classifier_artifact, *files)
        assert status == 0, errors
        with (tmp_path / "a.jsonl").open() as answers:
            assert sum(1 for _ in answers) == count
        print(f"{count} rows: {most / 1e6:.1f} MB, {seconds:.0f} s of processor time")
        return most

    assert peak(5_000_000) <= 1.1 * peak(500_000)
