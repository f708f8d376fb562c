"""`kiln.pipeline` gives the results of `transformers.pipeline`, in the same shapes."""

import json
import os
import subprocess
import sys

import pytest
from oracle import FP32_TOLERANCE

from harness.answers import random_questions
from harness.checkpoints import random_model, save_checkpoint
from harness.signals import RATE, random_image, save_vit, save_wav2vec2, save_whisper, sound
from harness.texts import assert_same, varied_texts
from harness.tokenizer_files import WRITERS, write_config
from harness.tokens import TRAPS

TEXTS = varied_texts(6)
TAGS = dict(enumerate(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]))
GREEDY = {"generate_kwargs": {"num_beams": 1}}


@pytest.fixture
def compare(package):
    """compare(task, model, **defaults) gives a function that makes a call of both pipelines."""
    import transformers

    def make(task, model, **defaults):
        ours = package.pipeline(task, model=str(model), **defaults)
        theirs = transformers.pipeline(task, model=str(model), **defaults)

        def call(inputs, **parameters):
            found = ours(inputs, **parameters)
            assert_same(found, theirs(inputs, **parameters), FP32_TOLERANCE)
            return found

        call.ours = ours
        return call

    return make


def text_model(directory, task, **settings):
    return save_checkpoint(random_model(task=task, layers=1, **settings), directory)


def test_text_classification(package, compare, tmp_path):
    call = compare("sentiment-analysis", text_model(tmp_path, "text-classification", num_labels=3))
    for inputs in [TEXTS[0], TEXTS, {"text": TEXTS[0], "text_pair": TEXTS[1]}]:
        for parameters in [{}, {"top_k": None}, {"top_k": 1}, {"function_to_apply": "sigmoid"}]:
            call(inputs, **parameters)
    call(TEXTS, truncation=True, max_length=6, batch_size=2, function_to_apply="none")
    assert list(call.ours((text for text in TEXTS), batch_size=4)) == call.ours(TEXTS)
    again = package.pipeline(model=call.ours.model, top_k=2)
    assert again(TEXTS[0]) == [call.ours(TEXTS[0], top_k=2)]
    with pytest.raises(TypeError, match="add_special_tokens"):
        call.ours(TEXTS, add_special_tokens=False)


def test_token_classification(package, compare, tmp_path):
    call = compare("ner", text_model(tmp_path, "token-classification", id2label=TAGS))
    assert any(call(TEXTS))
    for strategy in ["none", "simple", "first", "average", "max"]:
        call(TEXTS[1], aggregation_strategy=strategy, ignore_labels=[])
        call(TEXTS, aggregation_strategy=strategy, ignore_labels=["O", "PER"])
    with pytest.raises(package.BadInputError, match="stride"):
        call.ours(TEXTS, stride=2)


def test_fill_mask(package, compare, tmp_path):
    call = compare("fill-mask", text_model(tmp_path, "fill-mask"), top_k=3)
    masked = ["Ada [MASK] it, kilns.", "[MASK] wrote the [MASK]"]
    for inputs in [masked[0], masked[1], masked, masked[:1]]:
        call(inputs)
    call(masked, targets=["ada", "kilns", "ada"])
    call(masked[0], targets="who", top_k=9)
    with pytest.raises(package.BadInputError, match=r"no \[MASK\]"):
        call.ours("Ada wrote it")


@pytest.mark.parametrize(
    ("model_type", "tokenizer_class"),
    [
        ("deberta-v2", "DebertaV2Tokenizer"),
        ("gemma3_text", "GemmaTokenizer"),
        ("qwen3", "Qwen2Tokenizer"),
    ],
)
def test_a_filled_text_is_decoded_by_its_tokenizer(compare, tmp_path, model_type, tokenizer_class):
    import transformers

    write_config(WRITERS[model_type](tmp_path), tokenizer_class, mask_token="<mask>")
    size = len(transformers.AutoTokenizer.from_pretrained(tmp_path))
    random_model(task="fill-mask", layers=1, vocab_size=size).save_pretrained(tmp_path)
    call = compare("fill-mask", tmp_path)
    call([f"{trap[:60]} <mask> a" for trap in TRAPS])
    call(f"<mask> {TRAPS[0]} <mask>")


def test_feature_extraction(compare, tmp_path):
    call = compare("feature-extraction", text_model(tmp_path, "feature-extraction"))
    call(TEXTS[0])
    call(TEXTS, tokenize_kwargs={"truncation": True, "max_length": 5})
    tensor = call.ours(TEXTS[0], return_tensors=True)
    assert tensor.equal(tensor.new_tensor(call.ours(TEXTS[0])))


def test_image_classification(compare, tmp_path):
    save_vit(tmp_path, num_labels=7, num_hidden_layers=1)
    call = compare("image-classification", tmp_path)
    random_image(40, 30).save(tmp_path / "a.jpg")
    call(str(tmp_path / "a.jpg"))
    call([random_image(33, 50), random_image(28, 21).convert("L")], top_k=2)


@pytest.mark.full
@pytest.mark.parametrize("save", [save_wav2vec2, save_whisper])
def test_speech(package, compare, save, tmp_path):
    save(tmp_path)
    call = compare("automatic-speech-recognition", tmp_path)
    clips = [sound(0.5), sound(0.8, seed=1)]
    found = call(clips)
    assert all(result["text"] for result in found)
    assert call.ours({"raw": clips[0], "sampling_rate": RATE}) == found[0]
    if save is save_whisper:
        greedy = call(clips, **GREEDY)
        assert greedy != found
        assert call(clips, num_beams=1, task="translate", language="de") != greedy
    else:
        assert call(clips, chunk_length_s=0.2) != found
        with pytest.raises(package.BadInputError, match=r"chunk_length_s=1\.875"):
            call.ours(sound(2))
    with pytest.raises(package.BadInputError, match="do_sample only as None or False"):
        call.ours(clips, generate_kwargs={"do_sample": True})


def test_question_answering(package, tiny_bert, tiny_artifact):
    """The rule of version 4.57 for one window, applied to PyTorch's logits."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_bert)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(tiny_bert)
    ours = package.pipeline("question-answering", model=tiny_artifact)
    for row in random_questions(5, longest=30):
        question, context = row["question"], row["context"]
        encoded = tokenizer(question, context, return_tensors="pt")
        inside = [i for i, part in enumerate(encoded.sequence_ids()) if part == 1]
        with torch.inference_mode():
            starts, ends = (side[0, [0, *inside]].softmax(0)[1:] for side in model(**encoded)[:2])
        products = torch.outer(starts, ends).triu().tril(14).flatten()
        spans = {}
        for score, index in zip(
            *products.topk(min(14, int(products.count_nonzero()))), strict=True
        ):
            words = [encoded.token_to_word(inside[i]) for i in divmod(int(index), len(inside))]
            (start, _), (_, end) = (encoded.word_to_chars(w, sequence_index=1) for w in words)
            fresh = {"score": 0.0, "start": start, "end": end, "answer": context[start:end]}
            spans.setdefault(fresh["answer"].lower(), fresh)["score"] += float(score)
        expected = sorted(spans.values(), key=lambda span: -span["score"])[:2]
        found = ours(question=question, context=context, top_k=2)
        assert_same(found, expected if len(expected) > 1 else expected[0], FP32_TOLERANCE)
    assert ours(question=["Who?", "When?"], context="Ada") == [
        ours("Who?", "Ada"),
        ours("When?", "Ada"),
    ]


OLD_PIPELINE = """
import json, sys, transformers
model, calls = json.load(sys.stdin)
ask = transformers.pipeline("question-answering", model=model)
json.dump([ask(**call) for call in calls], sys.stdout)
"""


@pytest.mark.full
def test_questions_get_the_answers_of_version_4(package, squad_model, kiln_data, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", tmp_path]
    subprocess.run([*pip, "transformers==4.57.6"], check=True)
    articles = json.loads((kiln_data / "squad/dev-v1.1.json").read_text())["data"]
    pages = [article["paragraphs"][0] for article in articles[:32]]
    settings = [{}, {"top_k": 4}, {"top_k": 3, "align_to_words": False, "max_answer_len": 4}]
    settings += [
        {"max_seq_len": 64, "doc_stride": 16, "handle_impossible_answer": True, "top_k": 2}
    ]
    calls = [
        {"question": page["qas"][0]["question"], "context": page["context"], **settings[i % 4]}
        for i, page in enumerate(pages)
    ]
    expected = subprocess.check_output(
        [sys.executable, "-c", OLD_PIPELINE],
        input=json.dumps([str(squad_model), calls]).encode(),
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
    )
    ours = package.pipeline("question-answering", model=squad_model)
    assert_same([ours(**call) for call in calls], json.loads(expected), FP32_TOLERANCE)


@pytest.mark.full
@pytest.mark.parametrize(
    ("task", "model", "parameters"),
    [
        ("sentiment-analysis", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", {}),
        ("ner", "dslim/bert-base-NER", {"aggregation_strategy": "simple"}),
        ("fill-mask", "FacebookAI/roberta-base", {}),
        ("feature-extraction", "sentence-transformers/all-MiniLM-L6-v2", {}),
        ("image-classification", "google/vit-base-patch16-224", {}),
        ("automatic-speech-recognition", "facebook/wav2vec2-base-960h", {}),
        ("automatic-speech-recognition", "openai/whisper-tiny", GREEDY),
    ],
)
def test_hub_models(compare, kiln_data, task, model, parameters):
    import soundfile

    inputs = ["Ada Lovelace wrote a fine <mask> in London.", "<mask> never met Babbage."]
    if task == "image-classification":
        inputs = [str(path) for path in sorted(kiln_data.glob("images/*.png"))[:2]]
    elif task == "automatic-speech-recognition":
        clips = sorted(kiln_data.glob("speech/*.flac"))[1:3]
        inputs = [soundfile.read(clip, dtype="float32")[0] for clip in clips]
    assert all(compare(task, model)(inputs, **parameters))
