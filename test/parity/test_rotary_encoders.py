"""What is particular to NomicBERT and GTE: their checkpoints' older names, and their settings."""

import json

import checks
import pytest
import torch
from heads import Subject
from safetensors.numpy import load_file, save_file
from trainee import slow

from harness.answers import run_tensors
from harness.checkpoints import edit_config

FUSED = {"nomic_bert": "attn.Wqkv.weight", "gte": "attention.qkv_proj.weight"}


@pytest.mark.parametrize("family", FUSED)
def test_a_checkpoint_under_either_names_and_the_trained_model(kiln, tmp_path, family):
    subject = Subject(kiln, family, "classes", tmp_path, layers=1)
    edit_config(subject.directory, {"auto_map": {"AutoModel": "modeling.Older"}})
    stored = load_file(subject.directory / "model.safetensors")
    assert any(name.endswith(FUSED[family]) for name in stored)
    if family == "gte":
        older = {name.replace("gte.", "new."): tensor for name, tensor in stored.items()}
        save_file(older, subject.directory / "model.safetensors")

    tensors, output = checks.labelled(subject), tmp_path / "trained"
    save_file(tensors, tmp_path / "batch.safetensors")
    steps = ("--do_train", "--max_steps", 1, "--learning_rate", 0, "--output_dir", output)
    kiln("run", "-p", subject.compile(), "--input_tensors", tmp_path / "batch.safetensors", *steps)
    assert "auto_map" not in json.loads((output / "config.json").read_text())
    trained = type(subject.model).from_pretrained(output).state_dict()
    torch.testing.assert_close(trained, subject.model.state_dict(), rtol=0, atol=0)

    bound = run_tensors(kiln, subject.compile(), tensors, tmp_path, "--model_name_or_path", output)
    subject.assert_outputs(bound, subject.inputs())


def test_a_fused_tensor_that_does_not_split_is_named(kiln, tmp_path):
    subject = Subject(kiln, "nomic_bert", "states", tmp_path, layers=1)
    stored = load_file(subject.directory / "model.safetensors")
    name = "encoder.layers.0.attn.Wqkv.weight"
    save_file(stored | {name: stored[name][1:]}, subject.directory / "model.safetensors")
    model = ("--model_name_or_path", subject.directory, "-o", tmp_path / "a.pef")
    kiln.fails("compile", "--inference", *model, saying=[name, "3 parts"])


@pytest.mark.parametrize("family", ["gte", slow("nomic_bert")])
def test_each_setting_away_from_its_default(kiln, tmp_path, family):
    rotary = {"rope_type": "linear", "factor": 3.0, "rope_theta": 77.0}
    settings = {"head_dim": 10, "hidden_act": "relu", "layer_norm_eps": 1e-3}
    settings |= {"type_vocab_size": 0 if family == "gte" else 3}
    Subject(kiln, family, "mlm", tmp_path, rope_parameters=rotary, **settings).assert_training()


@pytest.mark.parametrize(
    ("config", "task", "saying"),
    [
        ({}, "squad", "no NomicBertForQuestionAnswering"),
        ({"prenorm": True}, "mlm", "prenorm"),
        ({"rotary_emb_base": 10000}, "mlm", "rotary_emb_base"),
        ({"head_dim": 7}, "mlm", "even size"),
        ({"hidden_size": 8}, "mlm", "head_dim"),
        ({"partial_rotary_factor": 0.5}, "mlm", "partial_rotary_factor"),
        ({"model_type": "gte", "rope_scaling": {"type": "ntk", "factor": 2}}, "mlm", "ntk"),
        ({"rope_parameters": {"rope_type": "linear"}}, "mlm", "factor"),
        ({"rope_parameters": 1}, "mlm", "rope_parameters"),
    ],
)
def test_what_they_do_not_follow_is_named(kiln, tmp_path, config, task, saying):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "nomic_bert"} | config))
    flags = ("--task_name", task, "-o", tmp_path / "a.pef")
    kiln.fails("compile", "--config_name", tmp_path, *flags, saying=saying)
