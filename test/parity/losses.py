"""Losses, gradients and AdamW steps in PyTorch, and how close Kiln must come to them."""

import copy

import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy

# Shares of a tensor's norm. fp32 rounding gives about 1e-6, and the wrong GELU 1e-3.
GRADIENT_TOLERANCE = 1e-4
# Adam divides by the gradient's size, which magnifies the error of small elements.
STEP_TOLERANCE = 1e-3
# A mean of cross-entropies, each as exact as its logits.
LOSS_TOLERANCE = 1e-5

IGNORED = -100
LABELS = ("labels", "start_positions", "end_positions")

STEPS, WARMUP, RATE, DECAY, EPSILON, MAX_NORM = 10, 3, 1e-3, 0.1, 1e-6, 1.0
STEP_FLAGS = (
    *("--warmup_steps", WARMUP, "--learning_rate", RATE, "--weight_decay", DECAY),
    *("--adam_epsilon", EPSILON, "--max_grad_norm", MAX_NORM),
)


def parameters_of(model):
    """Some classes list a tied weight under its decoder's name, and no checkpoint does."""
    tied = {
        "lm_head.decoder.weight": f"{model.base_model_prefix}.embeddings.word_embeddings.weight"
    }
    return [(tied.get(name, name), value) for name, value in model.named_parameters()]


def decaying_names(model):
    """The parameters that the Trainer gives weight decay."""
    return set(transformers.Trainer.get_decay_parameter_names(None, model))


def torch_loss(model, tensors):
    """The model's own loss, in the model's precision, with padding left out of it."""
    given = {name: torch.from_numpy(value) for name, value in tensors.items()}
    if type(model).__name__.endswith("ForSequenceClassification"):
        labels = given.pop("labels")
        return model(
            **given, labels=labels.to(model.dtype) if labels.is_floating_point() else labels
        ).loss
    outputs = model(**{name: value for name, value in given.items() if name not in LABELS})
    hidden = given["attention_mask"] == 0
    if "labels" not in given:
        terms = [
            cross_entropy(
                outputs[f"{end}_logits"].to(model.dtype).masked_fill(hidden, -torch.inf),
                given[f"{end}_positions"].clamp(0, hidden.shape[1]),
                ignore_index=hidden.shape[1],
            )
            for end in ("start", "end")
        ]
        return sum(terms) / 2
    labels = given["labels"]
    if type(model).__name__.endswith(("LMHeadModel", "ForCausalLM")):
        labels = torch.nn.functional.pad(labels[:, 1:], (0, 1), value=IGNORED)
    return cross_entropy(outputs.logits[~hidden].to(model.dtype), labels[~hidden])


def torch_gradients(model, tensors, autocast=None):
    """The loss and each parameter's gradient: in float64, or in fp32 under `autocast`, a type."""
    model = copy.deepcopy(model).to(torch.float32 if autocast else torch.float64)
    # As GradScaler would, so that small gradients survive fp16.
    scale = 1024 if autocast == torch.float16 else 1
    with torch.autocast("cpu", autocast, enabled=bool(autocast)):
        loss = torch_loss(model, tensors)
    (scale * loss).backward()
    found = {n: p.grad.double().numpy() / scale for n, p in parameters_of(model)}
    return loss.item(), found


def torch_steps(model, tensors, frozen=()):
    """Each step's loss and gradient norm, and the weights, as the Trainer with STEP_FLAGS."""
    model = copy.deepcopy(model).double()
    trained = {n: p for n, p in parameters_of(model) if not n.startswith(frozen)}
    decaying = decaying_names(model)
    groups = [{"params": [p], "weight_decay": DECAY * (n in decaying)} for n, p in trained.items()]
    optimizer = torch.optim.AdamW(groups, RATE, eps=EPSILON)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, WARMUP, STEPS)
    log = []
    for _ in range(STEPS):
        model.zero_grad()
        loss = torch_loss(model, tensors)
        loss.backward()
        log.append((loss.item(), torch.nn.utils.clip_grad_norm_(trained.values(), MAX_NORM).item()))
        optimizer.step()
        schedule.step()
    return np.array(log), weights_of(model)


def weights_of(model):
    return {name: value.detach().double().numpy() for name, value in parameters_of(model)}


def norm(tensor):
    return np.linalg.norm(tensor.astype(np.float64))


def vanishing(gradients):
    """The tensors whose true gradient is zero, such as key biases, given float64 gradients."""
    largest = max(map(norm, gradients.values()))
    return {name for name, gradient in gradients.items() if norm(gradient) < 1e-10 * largest}


def errors(found, expected, excepted=()):
    """Each tensor's error, as a share of its norm."""
    assert {n: t.shape for n, t in found.items()} == {n: t.shape for n, t in expected.items()}
    return {n: norm(found[n] - t) / norm(t) for n, t in expected.items() if n not in excepted}


def assert_close(found, expected, tolerance, excepted=()):
    assert not {n: e for n, e in errors(found, expected, excepted).items() if not e <= tolerance}


def assert_identical(found, expected):
    assert found.keys() == expected.keys()
    assert not [name for name in found if found[name].tobytes() != expected[name].tobytes()]
