"""Checks every primitive and composite, through the real passes, back ends and runtime.

Each case is compared with NumPy, with finite differences, with its shards along each factor, and
with its decomposition.
"""

import functools
import re

import attention_cases
import layer_cases
import numpy as np
import primitive_cases
import pytest
from case_model import CaseModel

from harness.command import Kiln

CASES = [*primitive_cases.CASES, *layer_cases.CASES, *attention_cases.CASES]
QUICK_CASES = [case for case in CASES if not case.full]

EPSILON = float(np.finfo(np.float32).eps)
# Relative to a tensor's norm. No result is more than 256 roundings away from the weights.
ROUNDING = 256 * EPSILON
# Near the cube root of EPSILON, where a central difference has the least error.
STEP = 2.0**-8
DIRECTIONS = 2


def difference_tolerance(loss, gradient):
    """Each of the two losses may be two roundings off, which the division by the step magnifies.
    The truncation error is STEP² / 6 times the third derivative, for which this allows 96 times the
    gradient's norm."""
    return 2 * EPSILON * abs(loss) / STEP + 16 * STEP**2 * np.linalg.norm(gradient)


def assert_close(found, expected, what):
    assert found.shape == expected.shape, what
    assert np.linalg.norm(found - expected) <= ROUNDING * np.linalg.norm(expected), what


def assert_same_outputs(model, found, expected, variant):
    for name in ["logits", "loss", *(f"grad.bert.{one}" for one in model.case.inputs)]:
        assert_close(found[name], expected[name], f"{name} {variant}")


def names(ops):
    return {name for name, _, _ in ops}


@functools.cache
def interfaces(kiln):
    """The names of the ops that implement each interface."""
    listed = Kiln(kiln.path.with_name("kiln-compile-case"))("--list").stdout
    rows = [line.split() for line in listed.splitlines()]
    return {
        interface: {row[0] for row in rows if interface in row[1:]}
        for interface in ("Differentiable", "Composite", "Shardable")
    }


def check_folds(model, whole):
    left = {name for name, _, is_subject in whole.ops_after("decompose") if is_subject}
    assert left == set(model.case.folds_to)


def check_gradients(model, whole, outputs):
    random = np.random.default_rng(1)
    for name in (f"bert.{one}" for one in model.case.inputs):
        weight, gradient = model.weights[name], outputs[f"grad.{name}"].astype(np.float64)
        tolerance = difference_tolerance(outputs["loss"].item(), gradient)
        assert np.linalg.norm(gradient) > 30 * tolerance, f"{name} has too little effect to tell"
        for _ in range(DIRECTIONS):
            step = STEP * random.choice([-1, 1], weight.shape).astype(np.float32)
            above, below = (whole.run({name: weight + s})["loss"].item() for s in (step, -step))
            slope = np.vdot(gradient, step) / STEP
            assert (above - below) / (2 * STEP) == pytest.approx(slope, abs=tolerance), name


def check_shards(model, outputs, decomposed=False):
    """Returns the names of the ops in the sharded programs."""
    seen, factor, count = set(), 0, 1
    while factor < count:
        sharded = model.compile(factor=factor, decomposed=decomposed)
        count = max((own for _, own in sharded.factors), default=0)
        assert decomposed or not sharded.has_uneven_factors, "the ranks must divide every factor"
        before, after = sharded.ops_after("propagate-sharding"), sharded.ops_after("partition")
        for op in {op for op, own in sharded.factors if factor < own}:
            whole, local = (
                [types for name, types, is_subject in ops if name == op and is_subject]
                for ops in (before, after)
            )
            assert whole and local != whole, f"{op} was not partitioned along factor {factor}"
        if count:
            assert_same_outputs(model, sharded.run(), outputs, f"along factor {factor}")
        seen |= names(after)
        factor += 1
    return seen


def check_decomposition(model, outputs, overrides):
    decomposed = model.compile(decomposed=True)
    assert not names(decomposed.ops_after("fuse-attention")) & overrides
    assert_same_outputs(model, decomposed.run(), outputs, "of the decomposition")


def each_case(cases, is_quick=lambda case: not case.full):
    return pytest.mark.parametrize(
        "case",
        [pytest.param(c, id=c.name, marks=() if is_quick(c) else pytest.mark.full) for c in cases],
    )


@each_case(CASES)
def test_op(kiln, backend, case, tmp_path):
    model = CaseModel(backend, case, tmp_path)
    whole = model.compile()
    outputs = whole.run()
    assert case.ops <= names(whole.ops_after("frontend") + whole.ops_after("fuse-attention"))
    assert '"positions"' not in whole.ir_after("unpad")
    assert_close(outputs["logits"], model.expected_logits(), "the logits against NumPy")
    if case.folds_to is not None:
        check_folds(model, whole)
    check_gradients(model, whole, outputs)

    known = interfaces(kiln)
    if case.ops & (known["Shardable"] | known["Composite"]) and case.folds_to is None:
        assert set(case.partition_adds) <= check_shards(model, outputs)
    # A loss is lowered through its decomposition, so the finite differences have compared the two.
    overrides = case.ops & (known["Composite"] & known["Differentiable"] | {"attention"})
    if overrides and case.ir:
        check_decomposition(model, outputs, overrides)


@each_case(
    [case for case in CASES if "attention" in case.ops],
    is_quick=lambda case: case.name == "attention-product-of-terms",
)
def test_shards_of_unfused_attention(backend, case, tmp_path):
    model = CaseModel(backend, case, tmp_path)
    assert "attention" not in check_shards(model, model.compile().run(), decomposed=True)


@each_case([case for case in CASES if "%mask" in case.ir], is_quick=lambda case: False)
def test_masks_hide_the_padding(backend, case, tmp_path):
    model = CaseModel(backend, case, tmp_path)
    padded, ragged = model.compile(padded=True).run(), model.compile().run()
    assert_same_outputs(model, padded, ragged, "with padding")


def test_every_op_has_a_case(kiln):
    covered = {op for case in QUICK_CASES for op in (*case.ops, *case.partition_adds)}
    # Their gradients are by design not derivatives, so finite differences cannot check them.
    # test/api/test_imported_ops.py compares them with PyTorch.
    covered |= {"detach", "seed"}
    for interface, ops in interfaces(kiln).items():
        assert ops, interface
        assert ops <= covered, f"these ops are {interface}, and have no case: {ops - covered}"


def test_every_scalar_rule_and_activation_has_a_case(repository):
    rules = (repository / "dialects/graph/ScalarBody.cpp").read_text()
    allowed = re.search(r"hasRule = isa<(.*?)>", rules, re.S)[1]
    scalars = {f"{space}.{op.lower()}" for space, op in re.findall(r"(\w+)::(\w+)Op", allowed)}
    enums = (repository / "dialects/graph/GraphBase.td").read_text()
    listed = re.search(r"def Graph_Activation .*?\]>", enums, re.S)[0]
    activations = set(re.findall(r'\d, "(\w+)">', listed))
    assert scalars and activations
    written = "\n".join(case.ir for case in QUICK_CASES)
    assert scalars <= set(re.findall(r"= (\w+\.\w+)", written))
    assert activations <= set(re.findall(r"graph\.activation (\w+)", written))


def test_two_draws_from_one_hash_are_independent(backend, tmp_path):
    """A dropped element has no gradient. Each rate is within four standard deviations."""
    model = CaseModel(backend, layer_cases.dropout("Tx2x1000"), tmp_path)
    even, odd = (model.compile().run()["grad.bert.x"].reshape(-1, 2) == 0).T
    for events, rate in (even, 0.25), (odd, 0.25), (even & odd, 0.25**2):
        assert abs(events.mean() - rate) <= 4 * (rate * (1 - rate) / events.size) ** 0.5
