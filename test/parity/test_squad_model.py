"""The real DistilBERT checkpoint gives PyTorch's logits and its published accuracy."""

import json

import pytest
import transformers
from oracle import FP32_TOLERANCE, distance, kiln_logits, torch_logits

CONTEXT = "Ada Lovelace wrote the first program in 1843, for an engine of Charles Babbage. "
QUESTIONS = {
    "Who wrote the first program?": "Ada Lovelace",
    "When was the program written?": "1843",
    "Whose engine was it?": "Charles Babbage",
}


def test_logits(kiln, squad_model, squad_artifact):
    tokenizer = transformers.AutoTokenizer.from_pretrained(squad_model)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(squad_model)
    encoded = tokenizer(
        list(QUESTIONS),
        [CONTEXT, CONTEXT * 5, CONTEXT * 30],
        padding=True,
        truncation="only_second",
        max_length=384,
        return_tensors="np",
    )
    tensors = {name: encoded[name] for name in ("input_ids", "attention_mask")}
    expected = torch_logits(model, tensors)
    assert distance(kiln_logits(kiln, squad_artifact, tensors), expected) <= FP32_TOLERANCE


def test_answers(kiln, squad_artifact):
    requests = [{"question": question, "context": CONTEXT} for question in QUESTIONS]
    answers = kiln.answer(squad_artifact, requests)
    assert [answer["answer"] for answer in answers] == list(QUESTIONS.values())


@pytest.mark.full
def test_published_accuracy(kiln, squad_artifact, kiln_data, tmp_path):
    data = ("--data_dir", kiln_data / "squad")
    kiln("run", "-p", squad_artifact, "--do_eval", *data, "--output_dir", tmp_path / "out")
    results = json.loads((tmp_path / "out/eval_results.json").read_text())
    assert results["eval_exact_match"] == pytest.approx(79.60, abs=0.1)
    assert results["eval_f1"] == pytest.approx(87.00, abs=0.1)
