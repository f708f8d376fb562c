"""A module that `kiln.optimize` returns trains as the module does in eager PyTorch."""

import copy
import inspect
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional

from harness.loops import (
    STEPS,
    Matmuls,
    assert_close,
    assert_same_gradients,
    assert_same_parameters,
    lengths_of_step,
    masked_batch,
    text_batch,
    tiny_bert,
)
from harness.random_modules import CLASSES, RandomModule

PLAIN = {"time_first": False, "input": "ids", "mask_input": "attention_mask", "pooling": "none"}
PLAIN |= {"attention": "sdpa", "positions": "buffer", "visible": "all", "layers": 1}


class Tagger(nn.Module):
    """A hand-written model that ends in `finish(self, logits, mask, …)`."""

    def __init__(self, finish=lambda self, logits, mask: logits, **style):
        super().__init__()
        self.encoder, self.finish = RandomModule(0, **PLAIN | style), finish
        self.scale = nn.Parameter(torch.tensor(0.5))

    def forward(self, x, attention_mask, **more):
        return self.finish(self, self.encoder(x, attention_mask), attention_mask, **more)

    def batch(self, lengths, seed=0):
        return self.encoder.batch(lengths, seed)[0]


def focal_loss(self, logits, mask, labels):
    losses = functional.cross_entropy(logits.transpose(1, 2) * self.scale, labels, reduction="none")
    return ((1 - torch.exp(-losses)) ** 2 * losses * mask).sum() / mask.sum()


def pair(package, eager, *example, **flags):
    return package.optimize(copy.deepcopy(eager), *example, **flags), eager


def assert_same_step(fast, eager, batch, loss_of=lambda result: result):
    losses = []
    for module in fast, eager:
        module.zero_grad()
        losses.append(loss_of(module(**batch)))
        losses[-1].backward()
    assert_close(*losses)
    assert_same_gradients(fast, eager)


def loss_field(result):
    return result.loss


def real_squares(batch):
    return lambda logits: logits[batch["attention_mask"] == 1].square().mean()


def test_ten_steps_of_a_hand_written_loop_with_a_custom_loss(package):
    def labelled(step):
        batch = Tagger().batch(lengths_of_step(step), step)
        return batch | {"labels": batch["x"] % CLASSES}

    fast, eager = pair(package, Tagger(focal_loss, projections="separate"), labelled(1))
    batches, losses, matmuls = [labelled(step) for step in range(2 * STEPS)], [], []
    for module in fast, eager:
        # Adam would blow up the rounding error in a gradient that is zero, like the key bias's.
        optimizer = torch.optim.AdamW(module.parameters(), lr=3e-3, eps=1e-4)
        scaler = torch.amp.GradScaler("cpu")
        with Matmuls() as seen:
            for index, batch in enumerate(batches):
                loss = module(**batch)
                scaler.scale(loss / 2).backward()
                losses.append(loss.detach())
                if index % 2:
                    scaler.unscale_(optimizer)
                    nn.utils.clip_grad_norm_(module.parameters(), 0.5)
                    scaler.step(optimizer)
                    scaler.update()
                    optimizer.zero_grad()
        matmuls.append(seen.names)
    assert_close(losses[: len(batches)], losses[len(batches) :])
    assert_same_parameters(fast, eager)
    assert not matmuls[0] and matmuls[1]
    assert len(fast.kiln_artifacts) == 1


def test_ten_steps_under_the_trainer(package, tmp_path):
    rows = [masked_batch([4 + index % 13], index) for index in range(8 * STEPS)]
    rows = [{name: row[name][0].tolist() for name in row} | {"unused": "text"} for row in rows]

    def collate(chosen):
        return {
            name: nn.utils.rnn.pad_sequence(
                [torch.tensor(row[name]) for row in chosen], True, -100 if name == "labels" else 0
            )
            for name in chosen[0]
        }

    fast, eager = pair(package, tiny_bert())
    logs, matmuls = [], []
    for module in fast, eager:
        arguments = transformers.TrainingArguments(
            tmp_path / str(len(logs)),
            max_steps=STEPS,
            per_device_train_batch_size=4,
            gradient_accumulation_steps=2,
            learning_rate=3e-3,
            adam_epsilon=1e-4,
            logging_steps=1,
            use_cpu=True,
            report_to=[],
        )
        trainer = transformers.Trainer(module, arguments, collate, rows, rows[:8])
        trainer.train()
        trainer.evaluate()
        trainer.save_model()
        with Matmuls() as seen:
            trainer.train()
        matmuls.append(seen.names)
        keys = "loss", "grad_norm"
        history = [e[key] for e in trainer.state.log_history for key in keys if key in e]
        logs.append([*history, trainer.evaluate()["eval_loss"]])
    assert len(logs[0]) == 2 * STEPS + 1
    assert_close(*logs)
    assert_same_parameters(fast, eager)
    assert not matmuls[0] and matmuls[1]
    saved = [transformers.AutoModelForMaskedLM.from_pretrained(tmp_path / n) for n in "01"]
    assert saved[0].config.architectures == ["BertForMaskedLM"]
    assert_same_parameters(*saved)
    # One artifact trains, and one evaluates.
    assert len(fast.kiln_artifacts) == 2


def test_ten_steps_under_ddp(package, repository, tmp_path):
    paths = f"{Path(package.__file__).parents[1]}:{repository / 'test'}"
    environment = os.environ | {"PYTHONPATH": paths, "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", "harness.loops", str(rank), tmp_path / "store"],
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    sums = [rank.communicate()[0].splitlines()[-1:] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0]
    assert sums[0] == sums[1] != []


def test_it_is_the_module_in_all_but_speed(package):
    module = tiny_bert()
    parameters, rng = list(module.parameters()), torch.get_rng_state()
    before = copy.deepcopy(module)
    fast = package.optimize(module, masked_batch([6, 3]))
    assert torch.equal(torch.get_rng_state(), rng)
    assert isinstance(fast, transformers.BertForMaskedLM) and fast.config is module.config
    assert inspect.signature(fast.forward) == inspect.signature(module.forward)
    assert list(map(id, fast.parameters())) == list(map(id, parameters))
    assert all(parameter.grad is None for parameter in parameters)
    torch.testing.assert_close(fast.state_dict(), before.state_dict(), atol=0, rtol=0)
    storages = {parameter.untyped_storage().data_ptr() for parameter in parameters}
    assert len(storages) == len(parameters)

    batch = masked_batch([5, 8, 2])
    real = batch["attention_mask"] == 1
    found, expected = fast(**batch), module(**batch)
    assert type(found) is type(expected) and found.keys() == expected.keys()
    assert_close(found.logits, expected.logits * real[..., None])
    assert not found.logits[~real].any()

    for duplicate in copy.deepcopy(fast), pickle.loads(pickle.dumps(fast)):
        assert duplicate.cls.predictions.bias is not fast.cls.predictions.bias
        assert torch.equal(duplicate(**batch).loss, found.loss)
    assert not fast.eval().training and not module.training


def test_no_change_to_the_module_goes_unseen(package):
    fast, eager = pair(package, Tagger(projections="separate", norm="layer"))
    batch = eager.batch([7, 3, 5])

    def layer(module):
        return module.encoder.layers[0]

    def replace_data(module):
        layer(module).attention.k.weight.data = layer(module).attention.k.weight.data.T * 2

    keeping = [
        lambda m: None,
        lambda m: layer(m).attention.q.weight.data.mul_(1.5),
        replace_data,
        lambda m: m.double().float(),
        lambda m: m.encoder.positions.copy_(m.encoder.positions.clone()),
        lambda m: m.encoder.head.weight.register_hook(lambda gradient: 2 * gradient),
    ]
    compiling = [
        lambda m: m.encoder.positions.data.mul_(2),
        lambda m: setattr(layer(m).first, "eps", 0.1),
        lambda m: layer(m).attention.k.requires_grad_(False),
        lambda m: layer(m).up.register_forward_hook(lambda _, __, output: output * 1.1),
    ]
    for index, change in enumerate(keeping + compiling):
        change(fast)
        change(eager)
        assert_same_step(fast, eager, batch, real_squares(batch))
        assert len(fast.kiln_artifacts) == 1 + max(index + 1 - len(keeping), 0)


def test_batches_that_the_first_artifact_cannot_take(package):
    fast, eager = pair(package, Tagger(positions="rotary"))
    left_padded = eager.batch([6, 3, 4])
    left_padded["attention_mask"] = left_padded["attention_mask"].flip(1)
    for batch in *map(eager.batch, [[4, 4, 2, 3], [5], [1, 1], [530, 9]]), left_padded:
        assert_same_step(fast, eager, batch, real_squares(batch))


def test_a_branch_on_the_length_is_followed(package):
    fast, eager = pair(package, Tagger(lambda _, x, mask: x * (2 if x.shape[1] > 8 else 3)))
    for lengths in [6, 3], [12, 3], [8, 7], [9, 1]:
        batch = eager.batch(lengths)
        assert_same_step(fast, eager, batch, real_squares(batch))
    assert len(fast.kiln_artifacts) == 2


def test_a_loss_that_reads_padding_is_pytorchs(package):
    fast, eager = pair(package, tiny_bert("squad"))
    answers = {"start_positions": torch.tensor([1, 0]), "end_positions": torch.tensor([4, 2])}
    for lengths, artifacts in ([7, 7], 1), ([9, 3], 2), ([5, 8], 2):
        assert_same_step(fast, eager, text_batch(lengths) | answers, loss_field)
        assert len(fast.kiln_artifacts) == artifacts

    fast, eager = pair(package, tiny_bert())
    batch = masked_batch([9, 3])
    assert_same_step(fast, eager, batch, loss_field)
    assert len(fast.kiln_artifacts) == 1
    assert_same_step(fast, eager, batch | {"labels": batch["input_ids"]}, loss_field)


def test_a_number_that_only_the_loss_reads_may_change(package):
    def contrast(self, logits, mask, weight):
        vectors = functional.normalize(logits[:, 0], dim=-1)
        similarities = vectors @ vectors.T * self.scale.exp()
        return weight * functional.cross_entropy(similarities, torch.arange(vectors.shape[0]))

    fast, eager = pair(package, Tagger(contrast))
    for weight in 0.5, 0.25, 2.0, 3.0:
        assert_same_step(fast, eager, eager.batch([6, 3, 4]) | {"weight": weight})
    assert len(fast.kiln_artifacts) == 2


def test_a_parameter_that_the_loss_ignores_gets_no_gradient(package):
    fast, eager = pair(package, tiny_bert("feature-extraction"))
    batch = text_batch([5, 3])
    assert_same_step(fast, eager, batch, lambda r: r.last_hidden_state[:, 0].square().mean())
    assert fast.pooler.dense.weight.grad is None


def test_the_memory_of_gradients_is_reused_only_when_no_tensor_holds_it(package):
    fast, eager = pair(package, tiny_bert())

    def step(seed):
        assert_same_step(fast, eager, masked_batch([12 - seed, 5], seed), loss_field)
        return next(fast.parameters()).grad.flatten()[1:]

    kept = step(0)
    expected, freed = kept.clone(), step(1).data_ptr()
    assert step(2).data_ptr() == freed != kept.data_ptr()
    assert torch.equal(kept, expected)


def test_two_forward_passes_and_a_retained_graph(package):
    fast, eager = pair(package, tiny_bert())
    for module in fast, eager:
        loss = module(**masked_batch([5, 3])).loss + module(**masked_batch([4, 9, 2], 1)).loss
        loss.backward(retain_graph=True)
        loss.backward()
    assert_same_gradients(fast, eager)
    loss = fast(**masked_batch([5, 3])).loss
    with torch.no_grad():
        fast.cls.predictions.bias += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_dropout_follows_the_mode_and_the_seed(package):
    fast, eager = pair(
        package, tiny_bert(hidden_dropout_prob=0.2, attention_probs_dropout_prob=0.2)
    )
    batch = masked_batch([9, 6])

    def step(seed):
        torch.manual_seed(seed)
        fast.zero_grad()
        fast(**batch).loss.backward()
        return fast.bert.embeddings.LayerNorm.weight.grad

    assert torch.equal(step(1), step(1)) and not torch.equal(step(1), step(2))
    expected = step(1)
    fast.activation_checkpointing_enable()
    assert_close(step(1), expected)
    with torch.inference_mode():
        assert_close(fast.eval()(**batch).loss, eager.eval()(**batch).loss)


def test_autocast_selects_the_precision(package, kiln):
    fast, eager = pair(package, tiny_bert())
    batch = masked_batch([9, 6])
    with torch.autocast("cpu", torch.bfloat16):
        loss = fast(**batch).loss
    loss.backward()
    assert "precision=bf16" in kiln("inspect", *fast.kiln_artifacts, "--explain").stdout
    assert loss.item() == pytest.approx(eager(**batch).loss.item(), rel=2**-6)


class Mixing(Tagger):
    def forward(self, x, attention_mask):
        vectors = self.encoder.layers[0](self.encoder.embed(x), attention_mask == 0)
        return self.encoder.head(vectors - vectors.mean(0))


def count_calls(self, logits, mask):
    self.encoder.positions.add_(1)
    return logits


def with_backward_hook(module):
    module.encoder.head.register_full_backward_hook(lambda *_: None)
    return module


REFUSALS = {
    r"mean.*test_optimize.py.*combines the sequences": Mixing,
    "cannot export.*test_optimize.py": lambda: Tagger(lambda _, x, m: x if x.sum() > 0 else -x),
    "writes to `b_encoder_positions`": lambda: Tagger(count_calls),
    "lgamma": lambda: Tagger(lambda _, x, mask: x.lgamma()),
    "torch.bfloat16": lambda: Tagger().bfloat16(),
    "backward hook": lambda: with_backward_hook(Tagger()),
    "computes something other": lambda: Tagger(
        lambda _, x, mask: x * (2 if torch.compiler.is_exporting() else 1)
    ),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_what_cannot_be_followed_is_refused(package, words):
    module = REFUSALS[words]()
    with pytest.raises(package.BadInputError, match=words):
        package.optimize(module, module.batch([5, 3]))


def test_bad_arguments_are_refused(package):
    module = Tagger()
    batch = module.batch([5, 3])
    for words, arguments in {
        "do not fit": {"example_inputs": {"x": batch["x"]}},
        "dictionary or a tuple": {"example_inputs": 3},
        "no_such_flag": {"example_inputs": batch, "no_such_flag": 1},
        "does not apply": {"task": "squad"},
        "cannot run a module on cpu": {"example_inputs": batch, "target": "cuda:sm_80"},
    }.items():
        with pytest.raises(package.BadInputError, match=words.replace("_", "[-_]")):
            package.optimize(module, **arguments)
    with pytest.raises(package.BadInputError, match="no KV cache"):
        package.optimize(tiny_bert())(**text_batch([3, 2]), use_cache=True)


def test_only_the_adapters_of_a_peft_model_train(package):
    import peft

    lora = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    fast, eager = pair(package, peft.get_peft_model(tiny_bert("text-classification"), lora))
    assert_same_step(fast, eager, text_batch([9, 4]) | {"labels": torch.tensor([1, 0])}, loss_field)


def test_a_gpu_gets_the_newest_target_that_it_runs(package):
    targets = [package.compiler.cuda_target(*gpu) for gpu in [(7, 5), (8, 7), (9, 0), (10, 0)]]
    assert targets == ["cuda:sm_75", "cuda:sm_86", "cuda:sm_90a", "cuda:sm_90"]
    with pytest.raises(package.BadInputError, match=r"needs compute capability 7\.5"):
        package.compiler.cuda_target(7, 0)
