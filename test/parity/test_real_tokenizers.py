"""Real tokenizers give the reference's ids and offsets on XQuAD and WikiText-2."""

import json
import re
from pathlib import Path

import pytest

from harness.tokens import assert_agree, mixed_rows

pytestmark = pytest.mark.full

MODELS_PAGE = Path(__file__).resolve().parents[2] / "docs/models.md"
# An image model has no tokenizer, and that of a CTC model only decodes.
DOCUMENTED = [
    name
    for name in re.findall(r"`([\w-]+/[\w.-]+)`", MODELS_PAGE.read_text(encoding="utf-8"))
    if not re.search(r"/vit-|/deit-|/wav2vec2-|\.(json|md|py|cpp)$", name)
]
OTHERS = ["intfloat/e5-small-v2", "answerdotai/ModernBERT-base", "openai-community/gpt2"]


@pytest.fixture(scope="module")
def rows(kiln_data):
    rows = []
    for language in ["de", "zh"]:
        articles = json.loads((kiln_data / f"xquad/xquad.{language}.json").read_bytes())["data"]
        for paragraph in (paragraph for article in articles for paragraph in article["paragraphs"]):
            first, *others = (entry["question"] for entry in paragraph["qas"])
            rows += [(first, paragraph["context"]), *((question,) for question in others)]
    for part in ["valid", "test"]:
        text = (kiln_data / f"wikitext2/{part}.txt").read_text(encoding="utf-8")
        rows += [(line,) for line in dict.fromkeys(text.splitlines(keepends=True))]
    return rows


@pytest.mark.parametrize("name", dict.fromkeys(DOCUMENTED + OTHERS))
def test_ids_and_offsets(kiln, hub_model, rows, name):
    assert_agree(kiln, hub_model(name, weights=False), rows + mixed_rows(count=300))
