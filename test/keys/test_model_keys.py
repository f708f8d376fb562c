"""The tables of config.json, of sentence-transformers' files and of adapter_config.json have a row
for each key that the installed libraries read."""

import dataclasses
import importlib
import re

import peft
import pytest
import sentence_transformers
import transformers
from sentence_transformers.base.model import BaseModel
from sentence_transformers.multi_vector_encoder.modules import MultiVectorMask
from sentence_transformers.sentence_transformer import modules
from sentence_transformers.sparse_encoder.modules import SpladePooling

from harness.key_tables import DIRECTORY, assert_listed, keys_read, load_topic, parameters_of

FAMILIES = ["bert", "distilbert", "roberta", "xlm-roberta", "camembert", "electra", "mpnet"]
FAMILIES += ["modernbert", "deberta-v2", "nomic_bert", "gte", "qwen3", "gemma3_text"]
FAMILIES += ["vit", "deit", "wav2vec2", "whisper"]
# The parts of `transformers` that read the config of any model on the way to an answer.
SHARED_CODE = [
    "configuration_utils",
    "modeling_utils",
    "masking_utils",
    "integrations.sdpa_attention",
    "loss.loss_utils",
    "models.auto.auto_factory",
    "models.auto.configuration_auto",
    "pipelines",
    "pipelines.base",
    "pipelines.feature_extraction",
    "pipelines.fill_mask",
    "pipelines.image_classification",
    "pipelines.text_classification",
    "pipelines.token_classification",
    "quantizers.auto",
    "utils.generic",
    "utils.output_capturing",
]


@pytest.fixture(scope="module")
def shared_keys():
    code = [importlib.import_module(f"transformers.{name}") for name in SHARED_CODE]
    keys = set().union(*(keys_read(one, "config", "config_dict") for one in code))
    keys |= keys_read(transformers.PreTrainedConfig.__post_init__, "kwargs")
    return keys | keys_read(sentence_transformers.CrossEncoder.get_default_activation_fn, "config")


def family_keys(family):
    config = transformers.CONFIG_MAPPING[family]
    modeling = importlib.import_module(config.__module__.replace("configuration_", "modeling_"))
    fields = {field.name for field in dataclasses.fields(config)}
    return fields | set(config.attribute_map) | keys_read(modeling, "config")


@pytest.mark.parametrize("family", FAMILIES)
def test_config(family, shared_keys):
    assert_listed(load_topic("models"), family, family_keys(family) | shared_keys)


def test_every_family_of_the_compiler_is_checked(kiln, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "unheard-of"}')
    command = ("compile", "--config_name", tmp_path, "--task_name", "mlm", "-o", tmp_path / "a.pef")
    message = kiln.fails(*command, status=1, env={"KILN_PYTHON": tmp_path / "absent"}).stderr
    assert sorted(message.strip().partition("no exporter for ")[2].split(", ")) == sorted(FAMILIES)


@pytest.mark.parametrize("name", ["Transformer", "Pooling", "Dense", "Normalize", "Dropout"])
def test_sentence_module(name):
    module = getattr(modules, name)
    keys = parameters_of(module) | set(module.config_keys) | set(module.config_key_renames)
    if name == "Pooling":
        keys |= set(importlib.import_module(module.__module__)._LEGACY_POOLING_MODE_KWARGS)
    assert_listed(load_topic("sentence_transformers"), name, keys)


@pytest.mark.parametrize(
    ("table", "module"),
    [
        ("SpladePooling", SpladePooling),
        ("token_MultiVectorMask", MultiVectorMask),
        ("token_Dense", modules.Dense),
        ("token_Normalize", modules.Normalize),
    ],
)
def test_module_of_a_retriever(table, module):
    keys = parameters_of(module) | set(module.config_keys) | set(module.config_key_renames)
    assert_listed(load_topic("sentence_transformers"), table, keys)


def test_multi_vector_settings():
    tables = load_topic("sentence_transformers")
    transformer = importlib.import_module(modules.Transformer.__module__)
    assert_listed(tables, "query_expansion", transformer._VALID_QUERY_EXPANSION_KEYS)
    metadata = keys_read(sentence_transformers.MultiVectorEncoder, "metadata")
    assert_listed(tables, "colbert_metadata", metadata)


def test_sentence_model():
    tables = load_topic("sentence_transformers")
    classes = [BaseModel, sentence_transformers.SentenceTransformer]
    classes += [sentence_transformers.CrossEncoder, sentence_transformers.SparseEncoder]
    classes += [sentence_transformers.MultiVectorEncoder]
    assert_listed(tables, "model", set().union(*(keys_read(c, "model_config") for c in classes)))
    assert_listed(tables, "module", keys_read(BaseModel, "module_config"))
    assert_listed(tables, "processing_kwargs", modules.Transformer._VALID_PROCESSING_KWARGS_KEYS)


def lora_keys():
    return {field.name for field in dataclasses.fields(peft.LoraConfig)}


def test_adapter_config():
    assert_listed(load_topic("peft"), "LoraConfig", lora_keys())


def test_a_deleted_row_is_noticed(shared_keys):
    models, adapters = load_topic("models"), load_topic("peft")
    del models["common"]["refused"]["auto_map"]
    models["bert_layers"]["followed"].remove("layer_norm_eps")
    with pytest.raises(AssertionError, match=r"no row for \['auto_map', 'layer_norm_eps'\]"):
        assert_listed(models, "bert", family_keys("bert") | shared_keys)
    adapters["LoraConfig"]["followed"].remove("use_rslora")
    with pytest.raises(AssertionError, match=r"no row for \['use_rslora'\]"):
        assert_listed(adapters, "LoraConfig", lora_keys())


@pytest.mark.parametrize("topic", sorted(path.stem for path in DIRECTORY.glob("*.json")))
def test_tables_are_well_formed(topic, repository):
    """A key has one row in its table, and some source file names each followed key."""
    sources = [
        path
        for pattern in ("runtime/**/*.cpp", "runtime/**/*.h", "compiler/**/*.cpp")
        for path in repository.glob(pattern)
    ]
    code = "".join(path.read_text() for path in sources)
    # A string holds one key, or a list of them with a space around each.
    named = set(re.findall(r'"([\w.]+)(?=")', code))
    named.update(" ".join(re.findall(r'"([\w ]+ )"', code)).split())
    for name, table in load_topic(topic).items():
        assert table.keys() <= {"extends", "followed", "harmless", "refused", "unlisted"}, name
        keys = [*table.get("followed", ()), *table.get("refused", ())]
        keys += [key for group in table.get("harmless", {}).values() for key in group]
        assert len(keys) == len(set(keys)), name
        for key in table.get("followed", ()):
            # Whisper's front end puts the name of a stack before the rest of a key.
            rest = key.removeprefix("encoder").removeprefix("decoder")
            assert key in named or rest in named, f"{name}: {key}"
