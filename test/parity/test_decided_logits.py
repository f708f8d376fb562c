"""Each decision keeps the answers right. test/lit shows what it does to the IR."""

import json

import numpy as np
import pytest
from oracle import LONG, SHORT, of_lengths

LAYER_0, LAYER_1 = "bert.encoder.layer.0", "bert.encoder.layer.1"


def rule(match="**", **settings):
    return {"rules": [{"match": match, **settings}]}


EXACT = {
    "unfused_attention": rule(attention="unfused"),
    "unfused_attention_in_one_layer": rule(LAYER_1, attention="unfused"),
    "separate_qkv": rule(fuse_qkv=False),
    "separate_epilogues": rule(fuse_epilogue=False),
    "row_major": rule(layout="row_major"),
    "row_major_keys_alone": rule(f"{LAYER_0}.attention.self.key", layout="row_major"),
    "tile": rule("bert.encoder", tile={"rows": 4, "columns": 64, "depth": 32}),
    "padded": {"compiler": {"unpad": False}},
    "padded_and_unfused": {"compiler": {"unpad": False}, **rule(attention="unfused")},
}


@pytest.fixture
def decide(bert, tmp_path):
    def compile_with(decisions, *flags):
        path = tmp_path / "decisions.json"
        path.write_text(json.dumps({"version": 1, **decisions}))
        return bert.compile("--decisions", path, *flags)

    return compile_with


@pytest.mark.parametrize("name", EXACT)
def test_fp32_decision(bert, decide, name):
    bert.assert_fp32(decide(EXACT[name]), [SHORT, LONG])


@pytest.mark.parametrize("module", [LAYER_0, f"{LAYER_1}.attention.self.value"])
def test_bf16_in_one_module(bert, decide, module):
    bert.assert_bf16(decide(rule(module, precision="bf16")))


def test_fp32_in_one_module(bert, decide):
    artifact = decide(rule(LAYER_1, precision="fp32"), "--bf16")
    bert.assert_bf16(artifact)
    assert not np.array_equal(bert.run(artifact, SHORT), bert.run(bert.compile("--bf16"), SHORT))


def test_a_file_overrides_the_precision_flag(bert, decide):
    bert.assert_fp32(decide(rule(precision="fp32"), "--bf16"))


def test_the_smallest_token_budget_changes_no_bit(bert, decide):
    artifact = decide({"compiler": {"token_budget": 512}})
    batch = of_lengths([512, 1, 511, 256, 257, 3, 300])
    bert.assert_fp32(artifact, [batch])
    np.testing.assert_array_equal(bert.run(artifact, batch), bert.run(bert.compile(), batch))


@pytest.mark.parametrize("family", ["bert", "distilbert"])
def test_faster_compile(oracle_for, repository, family):
    oracle = oracle_for(family)
    decisions = repository / "human_decisions/compiler_configs/faster_compile.json"
    oracle.assert_fp32(oracle.compile("--mac-human-decision", decisions))
