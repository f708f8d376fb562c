"""Compares training through `kiln.optimize` with eager PyTorch. As a script, it is a DDP rank."""

import copy
import datetime
import sys

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from harness.checkpoints import VOCABULARY, random_model

STEPS = 10
# What an optimized module may differ by from eager PyTorch: in results, gradients, and the
# parameters after STEPS steps.
TOLERANCE = 1e-4
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


class Matmuls(TorchDispatchMode):
    """Lists the matmuls, attentions and convolutions that PyTorch runs, also in backward passes."""

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        if name.endswith(("mm", "mv")) or any(
            part in name for part in ("linear", "matmul", "attention", "convolution")
        ):
            self.names.append(name)
        return function(*args, **(kwargs or {}))


def tiny_bert(task="fill-mask", **settings):
    return random_model(hidden=24, inner=40, layers=1, task=task, **NO_DROPOUT | settings).train()


def text_batch(lengths, seed=0):
    generator = torch.Generator().manual_seed(seed)
    real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    ids = torch.randint(5, len(VOCABULARY), real.shape, generator=generator) * real
    return {"input_ids": ids, "attention_mask": real.long()}


def masked_batch(lengths, seed=0):
    batch = text_batch(lengths, seed)
    is_labelled = batch["attention_mask"].bool() & (torch.arange(max(lengths)) % 3 == 0)
    return batch | {"labels": torch.where(is_labelled, batch["input_ids"], -100)}


def lengths_of_step(step):
    return [12 + step, 3 + step % 4, 9, 1][: 2 + step % 3]


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=TOLERANCE, rtol=TOLERANCE)


def assert_same_gradients(found, expected):
    """The two modules have None in the same places too."""
    gradients = [{n: p.grad for n, p in module.named_parameters()} for module in (found, expected)]
    assert_close(*gradients)


def assert_same_parameters(found, expected):
    torch.testing.assert_close(found.state_dict(), expected.state_dict(), atol=TOLERANCE, rtol=0)


def run_rank(rank, store):
    import kiln

    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", f"file://{store}", datetime.timedelta(minutes=5), world_size=2, rank=rank
    )
    eager = tiny_bert()
    fast = kiln.optimize(copy.deepcopy(eager), masked_batch([7, 4]))
    losses, matmuls = [], []
    for module in fast, eager:
        parallel = torch.nn.parallel.DistributedDataParallel(module)
        optimizer = torch.optim.SGD(parallel.parameters(), lr=0.02, momentum=0.9)
        with Matmuls() as seen:
            for step in range(STEPS):
                loss = parallel(**masked_batch(lengths_of_step(step + rank), step + 50 * rank)).loss
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                losses.append(loss.detach())
        matmuls.append(seen.names)
    assert_close(losses[:STEPS], losses[STEPS:])
    assert_same_parameters(fast, eager)
    assert not matmuls[0] and matmuls[1]
    assert len(fast.kiln_artifacts) == 1
    print(sum(parameter.double().sum().item() for parameter in fast.parameters()))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), sys.argv[2])
