"""Exports a `transformers` model that has no front end. `kiln-compile` holds a copy and runs it.

Its one argument is a directory with `request.json` and the model's files in `model/`. It adds
`model.pt2`, a sample batch with the model's outputs for it, and `report.json`. The other side of
this exchange is compiler/exporter/Exporter.cpp.
"""

import inspect
import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

try:
    import safetensors.torch
    import torch
    import transformers
except ImportError as missing:
    if __name__ != "__main__":
        raise
    Path(sys.argv[1], "report.json").write_text(json.dumps({"missing": str(missing)}))
    sys.exit()

from kiln import exporting, tolerance

Tensors = dict[str, Any]
Request = Mapping[str, Any]

# For each task, its Auto class and the outputs that it reads.
TASKS = {
    "squad": ("AutoModelForQuestionAnswering", ["start_logits", "end_logits"]),
    "squad_v2": ("AutoModelForQuestionAnswering", ["start_logits", "end_logits"]),
    "text-classification": ("AutoModelForSequenceClassification", ["logits"]),
    "zero-shot-classification": ("AutoModelForSequenceClassification", ["logits"]),
    "token-classification": ("AutoModelForTokenClassification", ["logits"]),
    "fill-mask": ("AutoModelForMaskedLM", ["logits"]),
    "causal-lm": ("AutoModelForCausalLM", ["logits"]),
    "feature-extraction": ("AutoModel", ["last_hidden_state"]),
    "image-classification": ("AutoModelForImageClassification", ["logits"]),
    "image-feature-extraction": ("AutoModel", ["last_hidden_state", "pooler_output"]),
}

# The batch and the length differ from each other, and between the export and the check.
EXAMPLE_LENGTHS = 7, 7, 7
SAMPLE_LENGTHS = 40, 27, 12, 5


def _special_id(config: Any, name: str) -> int | None:
    value = getattr(config, f"{name}_token_id", None)
    return value[0] if isinstance(value, list) else value


def _example_tokens(model: Any, lengths: Sequence[int], token_types: bool) -> Tensors:
    config = model.config.get_text_config()
    pad, bos, eos = (_special_id(config, name) for name in ("pad", "bos", "eos"))
    ordinary = torch.tensor([i for i in range(config.vocab_size) if i not in (pad, bos, eos)])
    ends = torch.tensor(lengths)[:, None]
    columns = torch.arange(max(lengths))
    mask = columns < ends
    generator = torch.Generator().manual_seed(0)
    ids = ordinary[torch.randint(len(ordinary), mask.shape, generator=generator)]
    # The classifier of an encoder-decoder reads the token that ends the text.
    if config.is_encoder_decoder and eos is not None:
        ids = torch.where(columns == ends - 1, eos, ids)
    inputs = {"input_ids": torch.where(mask, ids, pad or 0), "attention_mask": mask.long()}
    types = getattr(config, "type_vocab_size", None) or 2 * token_types
    if types and "token_type_ids" in inspect.signature(model.forward).parameters:
        inputs["token_type_ids"] = (mask & (columns > ends // 2) & (types > 1)).long()
    return inputs


def _image_size(config: Any, processor: Mapping[str, Any]) -> tuple[int, int]:
    """The height and width that the processor gives, which need not be those of the config."""
    crops = processor.get("do_center_crop", True) and processor.get("crop_size")
    size = crops or processor.get("size") or getattr(config, "image_size", None)
    if isinstance(size, Mapping):
        size = [size.get(side) or size.get("shortest_edge") for side in ("height", "width")]
    height, width = size if isinstance(size, Sequence) else (size, size)
    if not height or not width:
        raise exporting.ExportError("neither its processor nor its config gives an image size")
    return height, width


def example_inputs(
    model: Any,
    lengths: Sequence[int] = EXAMPLE_LENGTHS,
    *,
    token_types: bool = False,
    processor: Mapping[str, Any] | None = None,
) -> Tensors:
    """A batch of texts with these lengths, padded on the right, or of as many images.

    `token_types` says that the tokenizer gives them, and `processor` is the image processor's
    config.
    """
    if model.main_input_name == "input_ids":
        return _example_tokens(model, lengths, token_types)
    if model.main_input_name != "pixel_values":
        raise exporting.ExportError(
            f"{type(model).__name__} reads {model.main_input_name}, and an exported model with a "
            "task must read input_ids or pixel_values"
        )
    config = getattr(model.config, "vision_config", model.config)
    shape = len(lengths), getattr(config, "num_channels", 3), *_image_size(config, processor or {})
    return {"pixel_values": torch.randn(shape, generator=torch.Generator().manual_seed(0))}


def _load_config(directory: Path, request: Request) -> Any:
    values = json.loads((directory / "config.json").read_text(encoding="utf-8"))
    if not request["trust_remote_code"] and values["model_type"] not in transformers.CONFIG_MAPPING:
        raise exporting.ExportError(
            "its `auto_map` names Python code of its own. Read that code, and if you trust it, "
            "give --trust_remote_code"
            if values.get("auto_map")
            else f"neither Kiln nor transformers {transformers.__version__} knows that type"
        )
    config = transformers.AutoConfig.from_pretrained(
        directory, trust_remote_code=request["trust_remote_code"]
    )
    for key in request["new_keys"]:
        if not hasattr(type(config)(), key):
            raise exporting.ExportError(f"--config_overrides: the config has no key '{key}'")
    if request["task"] == "image-feature-extraction":
        return getattr(config, "vision_config", config)
    return config


def _load_model(directory: Path, request: Request) -> tuple[Any, set[str], set[str]]:
    """Returns the model, the tensors that were not loaded, and those of them that were resized."""
    config = _load_config(directory, request)
    saved = (config.architectures or [""])[0]
    auto = TASKS[request["task"]][0]
    if request["task"] == "feature-extraction" and saved.endswith("EncoderModel"):
        auto = "AutoModelForTextEncoding"
    loader = getattr(transformers, auto)
    options = {"dtype": torch.float32, "trust_remote_code": request["trust_remote_code"]}
    torch.manual_seed(request["seed"])
    if request["has_weights"]:
        model, loading = loader.from_pretrained(
            directory,
            config=config,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )
        mismatched = sorted(loading["mismatched_keys"])
        if mismatched and not request["ignore_mismatched_sizes"]:
            name, stored, needed = mismatched[0]
            raise exporting.ExportError(
                f"the checkpoint's tensor '{name}' has the shape {list(stored)}, and the model "
                f"needs {list(needed)}; check its config.json, or give --ignore_mismatched_sizes "
                "to initialize it randomly"
            )
        resized = {name for name, *_ in mismatched}
        random = {*loading["missing_keys"], *resized}
    else:
        model = loader.from_config(config, **options)
        random, resized = set(model.state_dict()), set()
    is_known = saved in ("", type(model).__name__) or hasattr(transformers, saved)
    if not is_known and not request["overrides_task"]:
        raise exporting.ExportError(
            f"its architectures is '{saved}', a class that may compute anything. To compile it as "
            f"{type(model).__name__}, give --task_name {request['task']}"
        )
    return model, random, resized


def _initializer(model: Any, name: str, tensor: Any) -> dict[str, Any]:
    """Describes the distribution of a new tensor, so that Kiln can draw it from any seed."""
    values = tensor.detach().double()
    for kind, constant in ("Zeros", 0), ("Ones", 1):
        if (values == constant).all():
            return {"initializer": kind}
    owner = model.get_submodule(name.rpartition(".")[0])
    padding = owner.padding_idx if isinstance(owner, torch.nn.Embedding) else None
    deviation = float(values.square().mean().sqrt())
    # The mean of a normal sample lies within five standard errors of zero.
    is_centred = abs(float(values.mean())) < 5 * deviation / values.numel() ** 0.5
    is_drawn = isinstance(tensor, torch.nn.Parameter) and tensor.requires_grad
    return {
        "initializer": "Normal",
        "deviation": deviation,
        "zero_row": -1 if padding is None else padding,
        "is_fixed": not (is_drawn and is_centred and bool(values.min() < 0 < values.max())),
    }


def _describe_parameters(model: Any, random: set[str], resized: set[str]) -> dict[str, Any]:
    tensors = model.state_dict(keep_vars=True)
    # A tensor that `save_pretrained` only renames is the same object under its stored name.
    stored = transformers.core_model_loading.revert_weight_conversion(model, dict(tensors))
    stored_names = {id(tensor): name for name, tensor in stored.items() if name not in tensors}
    base = {id(tensor) for tensor in model.base_model.state_dict(keep_vars=True).values()}
    described = {}
    for name, tensor in tensors.items():
        in_head = id(tensor) not in base or "pooler" in name
        facts: dict[str, Any] = {"in_head": in_head, "resized": name in resized}
        if name not in stored and id(tensor) in stored_names:
            facts["stored_name"] = stored_names[id(tensor)]
        described[name] = facts | (_initializer(model, name, tensor) if name in random else {})
    return described


def _count_positions(model: Any) -> int:
    """The most tokens that the model takes, or zero if its config does not say."""
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    for name, table in model.named_modules():
        # As in RoBERTa, the positions may start after a padding row.
        padding = getattr(table, "padding_idx", None)
        if name.endswith("position_embeddings") and padding is not None:
            limit = min(limit, len(table.weight) - padding - 1)
    return max(limit, 0)


def _run_alone(model: Any, batch: Tensors) -> Tensors:
    """Runs each sequence without its padding. The outputs are padded with zeros."""
    rows = []
    for index in range(len(next(iter(batch.values())))):
        length = int(batch["attention_mask"][index].sum()) if "attention_mask" in batch else None
        rows.append(model(**{name: x[index : index + 1, :length] for name, x in batch.items()}))
    return {
        name: torch.nn.utils.rnn.pad_sequence([row[name][0] for row in rows], batch_first=True)
        for name in rows[0]
    }


def _is_causal(model: Any, batch: Tensors) -> bool:
    """Whether the first token's logits stay the same when the other tokens change."""
    first = {name: x[:1] for name, x in batch.items()}
    ids = first["input_ids"]
    other = first | {"input_ids": torch.cat([ids[:, :1], ids[:, 1:].roll(1, 1).flip(1) // 2], 1)}
    before, after = (model(**inputs)["logits"][0, 0] for inputs in (first, other))
    return bool((before - after).norm() <= tolerance.ROUNDING_ERROR * before.norm())


def _save_sample(model: Any, batch: Tensors, directory: Path) -> dict[str, float]:
    """Returns the error that rounding explains in each output. It perturbs the model's weights."""
    expected = _run_alone(model, batch)
    safetensors.torch.save_file(batch, directory / "inputs.safetensors")
    safetensors.torch.save_file(expected, directory / "outputs.safetensors")
    for parameter in model.parameters():
        parameter.addcmul_(parameter, torch.randn_like(parameter), value=tolerance.PERTURBATION)
    perturbed = _run_alone(model, batch)
    return {
        name: tolerance.allowed_error(float((perturbed[name] - x).norm() / (x.norm() or 1)))
        for name, x in expected.items()
    }


def export_model(directory: Path, request: Request) -> dict[str, Any]:
    """Writes the program and the sample, and returns the report."""
    model, random, resized = _load_model(directory / "model", request)
    for config in exporting.configs_of(model):
        config.return_dict = True
    names = TASKS[request["task"]][1]
    # A pooler that the checkpoint lacks would give noise, and the hidden states do not need it.
    if request["has_weights"] and any("pooler" in name for name in random):
        names = [name for name in names if name != "pooler_output"]
    model.register_forward_hook(
        lambda _module, _inputs, result: {name: result[name] for name in names if name in result}
    )
    positions = _count_positions(model)
    longest = min(positions or sys.maxsize, request["max_length"] or sys.maxsize)

    def inputs(lengths: Sequence[int], limit: int) -> Tensors:
        return example_inputs(
            model,
            [min(length, limit) for length in lengths],
            token_types=request["token_types"],
            processor=request["processor"],
        )

    report = {
        "class": type(model).__name__,
        "prefix": model.base_model_prefix,
        "positions": positions,
        "parameters": _describe_parameters(model, random, resized),
    }
    example = inputs(EXAMPLE_LENGTHS, positions or sys.maxsize)
    exporting.export(model.train(request["training"]), example, directory / "model.pt2")
    sample = inputs(SAMPLE_LENGTHS, longest)
    with torch.no_grad(), exporting.plain_execution(model.eval()):
        report["is_causal"] = request["task"] == "causal-lm" and _is_causal(model, sample)
        report["allowed_errors"] = _save_sample(model, sample, directory)
    return report


def main(directory: Path) -> None:
    request = json.loads((directory / "request.json").read_text(encoding="utf-8"))
    try:
        report = export_model(directory, request)
    except KeyboardInterrupt:
        # The compiler has been interrupted too, and has not cleaned up.
        shutil.rmtree(directory, ignore_errors=True)
        return
    except exporting.ExportError as error:
        report = {"error": str(error)}
    except Exception as error:  # The model's code may raise anything.
        first_line = str(error).strip().partition("\n")[0]
        report = {"error": f"transformers raised {type(error).__name__}: {first_line}"}
    (directory / "report.json").write_text(json.dumps(report), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
