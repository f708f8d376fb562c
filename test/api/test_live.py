"""A model in memory is compiled as what it computes, by a front end or imported, or refused."""

import copy

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
from oracle import FP32_TOLERANCE

from harness.checkpoints import random_model, save_checkpoint
from harness.signals import save_vit, save_wav2vec2, save_whisper
from harness.texts import assert_same

IDS = torch.tensor([[2, 9, 40, 3, 77, 80, 3], [2, 30, 3, 50, 3, 0, 0]])
BATCH = {"input_ids": IDS, "attention_mask": (IDS > 0).long()}
LABELLED = BATCH | {"labels": torch.tensor([0, 2])}
DIFFERS = "computes something other"


def classifier(family="bert", **settings):
    return random_model(family, task="text-classification", layers=1, num_labels=3, **settings)


def assert_computes(compiled, module):
    with torch.no_grad():
        expected = copy.deepcopy(module).float().eval()(**BATCH).logits
    np.testing.assert_allclose(compiled(**BATCH)["logits"], expected, atol=FP32_TOLERANCE)


def scale_output(module):
    module.register_forward_hook(lambda _, __, output: output * 1.02)


def scale_output_by_data(module):
    module.register_forward_hook(lambda _, __, x: x * 1.02 if x.abs().sum() > 0 else x)


def is_imported(compiled):
    return bool(compiled.info.get("signature"))


def as_subclass(model, **methods):
    model.__class__ = type("Mine", (type(model),), methods)
    return model


def without_mask(self, input_ids, attention_mask=None, **more):
    return transformers.BertForSequenceClassification.forward(self, input_ids, **more)


def with_smoothed_loss(self, labels=None, **inputs):
    logits = transformers.BertForSequenceClassification.forward(self, **inputs).logits
    if labels is None:
        return (logits,)
    return torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.1), logits


def add_noise_in_training(module, _, output):
    return output + 0.01 * torch.randn_like(output) * module.training


CHANGES = {
    "hook": lambda m: scale_output(m.bert.encoder.layer[0].intermediate.dense),
    "activation": lambda m: setattr(m.bert.pooler, "activation", torch.nn.Hardtanh()),
    "approximation": lambda m: setattr(
        m.bert.encoder.layer[0].intermediate, "intermediate_act_fn", torch.nn.GELU("tanh")
    ),
    "epsilon": lambda m: setattr(m.bert.embeddings.LayerNorm, "eps", 1e-4),
}
UNIMPORTABLE_CHANGES = {
    "branch": lambda m: scale_output_by_data(m.classifier),
    "rounding": lambda m: m.bert.embeddings.register_forward_hook(
        lambda _, __, x: x.half().float()
    ),
    "forward": lambda m: as_subclass(m, forward=without_mask),
}
TRAINING_CHANGES = {
    "loss": lambda m: as_subclass(m, forward=with_smoothed_loss),
    "gradient": lambda m: m.classifier.weight.register_hook(lambda gradient: 2 * gradient),
    "dropout": lambda m: setattr(m.dropout, "p", 0.5),
    "noise": lambda m: m.bert.embeddings.register_forward_hook(add_noise_in_training),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_module_is_imported_though_its_weights_are_cached(package, change):
    model = classifier()
    compiled = package.compile(model)
    assert_computes(compiled, model)
    assert not is_imported(compiled)
    CHANGES[change](model)
    compiled = package.compile(model)
    assert_computes(compiled, model)
    assert is_imported(compiled) and compiled.info["task"] == "text-classification"


@pytest.mark.parametrize("change", UNIMPORTABLE_CHANGES)
def test_a_change_that_cannot_be_imported_is_refused(package, change):
    model = classifier()
    UNIMPORTABLE_CHANGES[change](model)
    with pytest.raises(package.BadInputError, match=DIFFERS):
        package.compile(model)


@pytest.mark.parametrize("change", TRAINING_CHANGES)
def test_a_change_to_training_is_refused_for_training_alone(package, change):
    model = classifier()
    TRAINING_CHANGES[change](model)
    package.compile(model)
    with pytest.raises(package.BadInputError, match=change.replace("noise", "training mode")):
        package.compile(model, training=True)


@pytest.mark.parametrize(
    "flags",
    [
        {"precision": "bf16"},
        {"no_weights": True},
        pytest.param({"target": "cuda:sm_80"}, marks=pytest.mark.full),
        pytest.param({"tensor_parallel": 3}, marks=pytest.mark.full),
        pytest.param({"task": "token-classification"}, marks=pytest.mark.full),
    ],
    ids=str,
)
def test_an_artifact_that_cannot_be_compared_is_checked_too(package, flags):
    model = classifier(inner=144)
    package.compile(model, **flags)
    scale_output_by_data(model.bert.encoder.layer[0].intermediate.dense)
    with pytest.raises(package.BadInputError, match=DIFFERS):
        package.compile(model, **flags)


@pytest.mark.full
def test_a_model_that_amplifies_rounding_is_accepted(package):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4}
    config = transformers.BertConfig(**sizes, intermediate_size=128, initializer_range=0.7)
    assert package.compile(transformers.BertForTokenClassification(config), training=True).info[
        "training"
    ]


def test_a_refusal_leaves_the_output_alone(package, tmp_path):
    model = classifier()
    before = package.compile(model, tmp_path / "a.pef").path.read_bytes()
    model.classifier.bias.data += 1
    scale_output_by_data(model.classifier)
    with pytest.raises(package.BadInputError, match=DIFFERS):
        package.compile(model, tmp_path / "a.pef")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_the_module_stays_as_it_was(package):
    model = as_subclass(classifier().bfloat16().train())
    model.bert.pooler.eval()
    model.gradient_checkpointing_enable()
    model.classifier.bias.grad = torch.ones(3, dtype=torch.bfloat16)

    def state():
        tensors = [(id(p), p.dtype, p.tolist(), repr(p.grad)) for p in model.parameters()]
        modes = [module.training for module in model.modules()]
        return tensors, modes, model.config.to_dict(), torch.get_rng_state().tolist()

    before = state()
    with torch.inference_mode(), torch.autocast("cpu"):
        compiled = package.compile(model, training=True)
    assert state() == before
    assert_computes(compiled, model)


@pytest.mark.parametrize(
    "save",
    [save_vit, *(pytest.param(s, marks=pytest.mark.full) for s in [save_wav2vec2, save_whisper])],
)
def test_images_and_speech(package, save, tmp_path):
    saved = save(tmp_path)
    model = type(saved[0] if isinstance(saved, tuple) else saved).from_pretrained(tmp_path)
    package.compile(model)
    package.compile(model.base_model)
    scale_output_by_data([m for m in model.modules() if isinstance(m, torch.nn.LayerNorm)][-1])
    for module in model, model.base_model:
        with pytest.raises(package.BadInputError, match=DIFFERS):
            package.compile(module)


def test_frozen_parameters_are_not_trained(package, tmp_path):
    model = classifier()
    model.bert.requires_grad_(False)
    model.bert.encoder.layer[0].attention.self.value.requires_grad_(True)
    trainer = package.Trainer(package.compile(model, training=True), weight_decay=0.1)
    trainer.step(LABELLED)
    trainer.save_model(tmp_path)
    saved = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    for name, parameter in model.named_parameters():
        assert np.array_equal(saved[name], parameter.detach()) != parameter.requires_grad, name

    model.bert.pooler.dense.bias.requires_grad_(True)
    with pytest.raises(package.BadInputError, match=r"cannot follow.*bert\.pooler\.dense"):
        package.compile(model, training=True)


@pytest.mark.full
@pytest.mark.parametrize(
    "family", ["bert", "distilbert", "roberta", "electra", "mpnet", "modernbert", "vit"]
)
def test_any_layer_can_be_frozen(package, family, tmp_path):
    tasks = ["squad", "fill-mask", "token-classification", "text-classification"]
    for task in [None] if family == "vit" else tasks:
        model = (
            random_model(family, task=task, layers=1, pad_token_id=0)
            if task
            else save_vit(tmp_path)
        )
        layers = [m for m in model.modules() if list(m.parameters(recurse=False))]
        for parameter in (p for layer in layers[::2] for p in layer.parameters(recurse=False)):
            parameter.requires_grad_(False)
        if task == "fill-mask":
            model.get_output_embeddings().requires_grad_(False)
        trained = package.compile(model, training=True).info["trainable_parameters"]
        assert trained.keys() == {n for n, p in model.named_parameters() if p.requires_grad}


@pytest.mark.full
def test_a_frozen_encoder_under_a_new_head(package):
    encoder = random_model(task="feature-extraction", layers=1).requires_grad_(False)
    compiled = package.compile(encoder, task="text-classification", num_labels=3, training=True)
    gradients = package.Trainer(compiled).gradients(LABELLED)
    assert gradients.keys() == {"loss", "grad.classifier.weight", "grad.classifier.bias"}


def test_adapters_are_merged(package):
    import peft

    lora = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    model = peft.get_peft_model(classifier(), lora)
    model.classifier.modules_to_save["default"].bias.data += 1
    assert_computes(package.compile(model), model)
    with model.disable_adapter():
        assert_computes(package.compile(model), classifier())
    with pytest.raises(package.BadInputError, match="not adapters"):
        package.compile(model, training=True)
    injected = classifier()
    injected.add_adapter(lora)
    assert_computes(package.compile(injected), injected)


def test_wrappers(package):
    model = classifier()
    assert_computes(package.compile(torch.nn.DataParallel(torch.compile(model))), model)
    partly = classifier()
    partly.bert.encoder = torch.compile(partly.bert.encoder)
    assert_computes(package.compile(partly), model)
    hooked = torch.nn.DataParallel(model)
    scale_output(hooked)
    with pytest.raises(package.BadInputError, match="has a hook"):
        package.compile(hooked)
    with pytest.raises(package.BadInputError, match=r"a Sequential is no model.*example_inputs"):
        package.compile(torch.nn.Sequential(model))


@pytest.mark.full
def test_sentence_transformers(package, tmp_path):
    import sentence_transformers

    directory = str(
        save_checkpoint(random_model(task="text-classification", num_labels=1), tmp_path)
    )
    embedder = sentence_transformers.SentenceTransformer(directory)
    embedder.max_seq_length = 6
    found = package.compile(embedder).answer({"text": "ada wrote the first program"})["embedding"]
    expected = embedder.encode("ada wrote the first program")
    np.testing.assert_allclose(found, expected, atol=FP32_TOLERANCE)
    reranker = sentence_transformers.CrossEncoder(directory)
    found = package.compile(reranker).answer({"text": "who", "text_pair": "ada"})["score"]
    assert found == pytest.approx(reranker.predict(("who", "ada")), abs=FP32_TOLERANCE)
    for module in embedder, reranker:
        scale_output(module.transformers_model.base_model.embeddings)
        with pytest.raises(package.BadInputError, match=DIFFERS):
            package.compile(module)


def test_pipelines_of_live_objects(package, tmp_path):
    model = classifier()
    tokenizer = transformers.AutoTokenizer.from_pretrained(save_checkpoint(model, tmp_path))
    tokenizer.truncation_side, tokenizer.model_max_length = "left", 5
    arguments = {"task": "text-classification", "model": model, "tokenizer": tokenizer}
    ours, theirs = package.pipeline(**arguments), transformers.pipeline(**arguments)
    for parameters in {"truncation": True}, {}:
        text = "who wrote the first program in it"
        assert_same(ours(text, **parameters), theirs(text, **parameters), FP32_TOLERANCE)

    scale_output(model.classifier)
    ours = package.pipeline(**arguments, compile_flags={"max_seq_length": 4})
    for parameters in {"truncation": True, "max_length": 4}, {"truncation": True, "max_length": 8}:
        assert_same(ours(text, **parameters), theirs(text, **parameters), FP32_TOLERANCE)
    assert_same(package.pipeline(**arguments)(text), theirs(text), FP32_TOLERANCE)
    tokenizer.backend_tokenizer.normalizer.lowercase = False
    with pytest.raises(package.BadInputError, match="other results than the files"):
        package.pipeline("text-classification", tmp_path, tokenizer=tokenizer)
    with pytest.raises(package.BadInputError, match="pipeline_class"):
        package.pipeline("text-classification", tmp_path, pipeline_class=object)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("qwen3", {"num_key_value_heads": 1, "head_dim": 10}),
        *(pytest.param(f, {}, marks=pytest.mark.full) for f in ("nomic_bert", "gte", "deberta-v2")),
        pytest.param("gemma3_text", {"num_key_value_heads": 3}, marks=pytest.mark.full),
    ],
)
@pytest.mark.parametrize("training", [False, pytest.param(True, marks=pytest.mark.full)])
def test_classifiers_of_the_newer_families(package, family, settings, training):
    """Qwen3 has no padding id, so its module takes only one row at a time."""
    model = random_model(family, task="text-classification", layers=1, **settings)
    compiled = package.compile(model, training=training, max_seq_length=64)
    ids = torch.tensor([[5, 9, 7, 30]])
    torch.testing.assert_close(
        torch.as_tensor(compiled(input_ids=ids)["logits"]), model(ids).logits
    )
