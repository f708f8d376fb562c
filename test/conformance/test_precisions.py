"""Each precision is as accurate as PyTorch's autocast, and on a GPU takes its own kernels."""

import itertools

import checks
import pytest
from backends import Backend
from heads import Subject
from oracle import Batch, of_lengths
from trainee import slow

from harness.answers import run_tensors

FORMS = {
    "plain": {},
    "causal": {"head": "clm"},
    "dropout": {"dropout": 0.1},
    "causal-dropout": {"head": "clm", "dropout": 0.1},
}
# On a GPU each precision meets each head size. A CPU has the same code for all sizes.
USUAL = [
    ("cpu", "bf16", 32, "causal"),
    ("cpu", "fp16", 64, "plain"),
    ("cuda", "bf16", 32, "causal-dropout"),
    ("cuda", "bf16", 64, "plain"),
    ("cuda", "bf16", 128, "causal"),
    ("cuda", "fp16", 32, "plain"),
    ("cuda", "fp16", 64, "dropout"),
    ("cuda", "fp16", 128, "plain"),
]
CASES = itertools.product(("cpu", "cuda"), ("bf16", "fp16"), (32, 64, 128), FORMS)


@pytest.mark.parametrize(
    ("backend", "precision", "size", "form"),
    [case if case in USUAL else slow(*case) for case in CASES],
    indirect=["backend"],
)
def test_fused_attention(backend, tmp_path, precision, size, form):
    subject = checks.attention_subject(backend, tmp_path, size, **FORMS[form])
    checks.assert_rounded_gradients(subject, precision)
    if backend.gpu:
        assert checks.fused_launches(backend.gpu) == {"forward", "queries", "keys"}


@pytest.mark.parametrize(
    ("precision", "size", "window"), [("bf16", 64, 11), slow("fp16", 32, 70), slow("bf16", 128, 1)]
)
def test_fused_attention_in_a_window(backend, tmp_path, precision, size, window):
    sizes = {"hidden": 2 * size, "heads": 2, "layers": 1, "inner": 40}
    subject = Subject(backend, "modernbert", "tags", tmp_path, local_attention=2 * window, **sizes)
    checks.assert_rounded_gradients(subject, precision)
    if backend.gpu:
        assert checks.fused_launches(backend.gpu) == {"forward", "queries", "keys"}


@pytest.mark.parametrize(
    ("family", "head", "settings", "on_tensor_cores"),
    [
        ("qwen3", "tags", {"head_dim": 32}, {"forward", "queries", "keys"}),
        ("deberta-v2", "tags", {"heads": 2}, {"forward"}),
        slow("gemma3_text", "clm", {"head_dim": 32}, {"forward", "queries", "keys"}),
        slow("nomic_bert", "tags", {"heads": 2}, {"forward", "queries", "keys"}),
        slow("gte", "tags", {"heads": 2}, {"forward", "queries", "keys"}),
        slow("mpnet", "tags", {"heads": 2}, {"forward"}),
    ],
)
def test_grouped_heads_and_terms(backend, tmp_path, family, head, settings, on_tensor_cores):
    subject = Subject(backend, family, head, tmp_path, hidden=64, layers=1, inner=40, **settings)
    checks.assert_rounded_gradients(subject, "fp16")
    if backend.gpu:
        assert checks.fused_launches(backend.gpu) == on_tensor_cores


@checks.usually_on_cuda
def test_fused_attention_under_a_mask(backend, tmp_path):
    """Padded, with holes and padding on the left."""
    (tmp_path / "padded.json").write_text('{"version": 1, "compiler": {"unpad": false}}')
    subject = checks.attention_subject(backend, tmp_path, 32)
    batch = Batch(["0" * 70 + "1" * 17, "1101" * 8 + "0" * 40 + "1"])
    flags = ("--decisions", tmp_path / "padded.json")
    checks.assert_rounded_gradients(subject, "fp16", *flags, batch=batch)
    if backend.gpu:
        assert checks.fused_launches(backend.gpu) == {"forward", "queries", "keys"}


@pytest.mark.parametrize(
    ("family", "precision"), [("mpnet", "fp16"), slow("mpnet", "bf16"), slow("bert", "bf16")]
)
@checks.usually_on_cuda
def test_inference_and_binding(backend, tmp_path, family, precision):
    """MPNet's attention has a bias. `bind` makes the weights that the compiler did."""
    subject = Subject(backend, family, "tags", tmp_path, hidden=64, heads=2, layers=1, inner=40)
    artifact = checks.assert_rounded_outputs(subject, precision)
    if backend.gpu:
        assert checks.fused_launches(backend.gpu) == {"forward"}
    tensors = checks.FEW_TOKENS.tensors(subject.model.config)
    embedded, bound = (
        run_tensors(backend, artifact, tensors, tmp_path, *flags)["logits"]
        for flags in [(), ("--model_name_or_path", subject.directory)]
    )
    assert (embedded == bound).all()


@pytest.mark.parametrize(
    ("sm", "precision", "size", "form"),
    [
        (80, "tf32", 32, "causal-dropout"),
        (75, "fp16", 32, "causal-dropout"),
        ("90a", "bf16", 64, "causal-dropout"),
        slow("90a", "fp16", 64, "plain"),
        slow(80, "tf32", 64, "plain"),
        slow(75, "fp16", 64, "plain"),
    ],
)
def test_fused_attention_with_other_instructions(kiln, tmp_path, sm, precision, size, form):
    cuda = Backend(kiln, tmp_path, sm)
    subject = checks.attention_subject(cuda, tmp_path, size, **FORMS[form])
    checks.assert_rounded_gradients(subject, precision)
    if cuda.gpu:
        assert checks.fused_launches(cuda.gpu) == {"forward", "queries", "keys"}


@checks.usually_on_cuda
def test_fused_attention_on_many_short_sequences(backend, tmp_path):
    """A block takes several tiles, and the search for a tile's sequence takes two rounds."""
    subject = checks.attention_subject(backend, tmp_path, 32)
    batch = of_lengths([*[1, 2, 3] * 11, 66, 2, 1])
    checks.assert_rounded_gradients(subject, "fp16", batch=batch)
    if backend.gpu:
        assert checks.fused_launches(backend.gpu) == {"forward", "queries", "keys"}


@pytest.mark.parametrize(
    ("sm", "precision", "size", "form"),
    [(90, "bf16", 75, "causal"), slow(80, "tf32", 128, "plain"), slow(75, "fp16", 128, "plain")],
)
def test_the_general_kernels_serve_where_tensor_cores_cannot(
    kiln, tmp_path, sm, precision, size, form
):
    cuda = Backend(kiln, tmp_path, sm)
    subject = checks.attention_subject(cuda, tmp_path, size, **FORMS[form])
    checks.assert_rounded_gradients(subject, precision)
    if cuda.gpu:
        assert not checks.fused_launches(cuda.gpu)
        assert {event["type"] for event in cuda.gpu.events("matmul")} == {precision}
        assert any("attention_grad" in event["name"] for event in cuda.gpu.events("kernel"))


@pytest.mark.full
def test_fused_attention_and_dropout_on_a_mesh(backend, tmp_path):
    sizes = {"hidden": 128, "heads": 4, "layers": 1, "inner": 40}
    subject = Subject(backend, "bert", "tags", tmp_path, dropout=0.1, **sizes)
    mesh = ("--tensor-parallel", 2, "--data-parallel", "-ws", 2)
    checks.assert_rounded_gradients(subject, "bf16", *mesh)
    if backend.gpu:
        assert checks.fused_launches(backend.gpu) == {"forward", "queries", "keys"}
