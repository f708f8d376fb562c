"""No bit of a result depends on threads or neighbours, and no byte of an artifact on chance."""

import losses
import numpy as np
import pytest
from oracle import LONG, SHORT, kiln_logits, of_lengths

CASES = [
    ("bert", 72, ()),
    ("bert", 72, ("-O0",)),
    ("bert", 72, ("--target", "generic")),
    ("bert", 72, ("--bf16",)),
    ("bert", 72, ("--precision", "int8")),
    ("bert", 72, ("--precision", "int16")),
    ("distilbert", 776, ()),
]


@pytest.fixture(params=CASES, ids=lambda case: "-".join([case[0], str(case[1]), *case[2]]))
def compiled(request, oracle_for):
    family, hidden, flags = request.param
    oracle = oracle_for(family, hidden)
    return oracle, oracle.compile(*flags)


def assert_same_bits(a, b):
    np.testing.assert_array_equal(a.view(np.uint32), b.view(np.uint32))


@pytest.mark.parametrize("batch", [SHORT, LONG], ids=["short", "long"])
def test_thread_count(compiled, batch):
    oracle, artifact = compiled
    alone = oracle.run(artifact, batch, "--threads", 1)
    for threads in (2, 3):
        assert_same_bits(oracle.run(artifact, batch, "--threads", threads), alone)


@pytest.mark.parametrize("flags", [(), ("--precision", "int16")], ids=["fp32", "int16"])
@pytest.mark.parametrize("settings", [{}, {"is_decoder": True}], ids=["both ways", "causal"])
def test_more_threads_than_heads(oracle_for, settings, flags):
    """The threads then divide each head's queries, and a matmul's rows as well as its columns."""
    oracle, batch = oracle_for("bert", 72, **settings), of_lengths([150])
    alone = oracle.run(oracle.compile(*flags), batch, "--threads", 1)
    for threads in (7, 64):
        assert_same_bits(oracle.run(oracle.compile(*flags), batch, "--threads", threads), alone)


@pytest.mark.parametrize("flags", [(), ("--precision", "int16")], ids=["fp32", "int16"])
def test_gradients_on_many_threads(trainee_for, flags):
    trainee = trainee_for("bert-qa", dropout=True)
    artifact, tensors = trainee.compile(*flags), trainee.tensors()
    alone, shared = (trainee.gradients(artifact, tensors, "--threads", n)[1] for n in (1, 37))
    losses.assert_identical(shared, alone)


def test_neighbours(kiln, compiled):
    oracle, artifact = compiled
    tensors = SHORT.tensors(oracle.model.config)
    together = kiln_logits(kiln, artifact, tensors)
    rows = list(range(len(SHORT.mask)))
    for chosen in [*([row] for row in rows), rows[::-1], rows * 5]:
        regrouped = {name: value[chosen] for name, value in tensors.items()}
        assert_same_bits(kiln_logits(kiln, artifact, regrouped), together[:, chosen])


def test_amount_of_padding(kiln, compiled):
    oracle, artifact = compiled
    tensors = SHORT.tensors(oracle.model.config)
    wider = {name: np.pad(value, ((0, 0), (0, 70))) for name, value in tensors.items()}
    assert_same_bits(
        kiln_logits(kiln, artifact, wider)[..., :-70], kiln_logits(kiln, artifact, tensors)
    )


def test_the_same_inputs_give_the_same_bytes(kiln, tiny_bert, tiny_artifact, tmp_path):
    again = kiln.compile(tiny_bert, tmp_path / "another_name.pef", cwd=tmp_path)
    assert again.read_bytes() == tiny_artifact.read_bytes()


def test_fresh_weights_follow_the_seed(kiln, bert, tmp_path):
    def fresh(name, seed):
        model = ("--config_name", bert.directory, "--tokenizer_name", bert.directory)
        kiln("compile", "--inference", *model, "--seed", seed, "-o", tmp_path / name)
        return tmp_path / name

    first, same, other = fresh("a.pef", 1), fresh("b.pef", 1), fresh("c.pef", 2)
    assert first.read_bytes() == same.read_bytes()
    assert not np.array_equal(bert.run(first, SHORT), bert.run(other, SHORT))
