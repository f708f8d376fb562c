"""Calls the two passes of an Autograd artifact, on memory that the test owns.

It imports no PyTorch, whose own cuBLASLt would take the place of the stand-in. As a program, it
takes the steps that are pickled on standard input on a GPU, and pickles their results.
"""

import ctypes
import importlib
import json
import pickle
import sys

import numpy as np


class HostMemory:
    def __init__(self):
        self.arrays = {}

    def allocate(self, elements):
        array = np.zeros(elements + 2048, np.float32)
        array = array[-array.ctypes.data % 256 // 4 :]
        self.arrays[array.ctypes.data] = array[:elements]
        return array.ctypes.data

    def write(self, address, values):
        self.arrays[address][:] = values

    def read(self, address, elements):
        return self.arrays[address][:elements].copy()


class DeviceMemory:
    """It needs the context that loading an artifact has made current."""

    def __init__(self):
        self.driver = ctypes.CDLL("libcuda.so.1")

    def allocate(self, elements):
        address = ctypes.c_uint64()
        assert self.driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(4 * elements)) == 0
        return address.value

    def copy(self, function, target, source, elements):
        stream = ctypes.c_void_p()
        assert self.driver.cuStreamCreate(ctypes.byref(stream), 1) == 0
        assert function(*map(ctypes.c_uint64, [target, source, 4 * elements]), stream) == 0
        assert self.driver.cuStreamSynchronize(stream) == 0

    def write(self, address, values):
        self.copy(self.driver.cuMemcpyHtoDAsync_v2, address, values.ctypes.data, values.size)

    def read(self, address, elements):
        values = np.empty(elements, np.float32)
        self.copy(self.driver.cuMemcpyDtoHAsync_v2, values.ctypes.data, address, elements)
        return values


class Passes:
    def __init__(self, artifact, state, memory=HostMemory):
        self.native = importlib.import_module("kiln._native").Autograd(artifact, "{}")
        self.memory = memory()
        self.buffers = json.loads(self.native.describe())["buffers"]
        self.weights, self.gradients = self.allocate(), self.allocate()
        self.send_weights(state)

    def allocate(self):
        return [self.memory.allocate(buffer["elements"]) for buffer in self.buffers]

    def send_weights(self, state):
        for address, buffer in zip(self.weights, self.buffers, strict=True):
            parts = sorted(buffer["parameters"], key=lambda part: part["first_element"])
            self.memory.write(address, np.concatenate([state[p["name"]].ravel() for p in parts]))

    def forward(self, batch, seed=0, keeps_padding=False, keeps_activations=True):
        return self.native.forward(batch, self.weights, seed, keeps_padding, keeps_activations)

    def backward(self, activations, seeds):
        """The gradients of the parameters and of the inputs, by name. It adds them to ones."""
        addresses = self.gradients
        for address, buffer in zip(addresses, self.buffers, strict=True):
            self.memory.write(address, np.ones(buffer["elements"], np.float32))
        found = self.native.backward(activations, seeds, self.weights, addresses)
        for address, buffer in zip(addresses, self.buffers, strict=True):
            values = self.memory.read(address, buffer["elements"]) - 1
            for part in buffer["parameters"]:
                own = values[part["first_element"] :][: np.prod(part["shape"])]
                found[part["name"]] = own.reshape(part["shape"])
        return found

    def step(self, batch, names=("logits", "pooled"), keeps_padding=False):
        """Returns the outputs, random gradients for those in `names`, and what they give."""
        outputs, activations = self.forward(batch, keeps_padding=keeps_padding)
        seeds = {name: seed for name, seed in random_seeds(outputs).items() if name in names}
        return outputs, seeds, self.backward(activations, seeds)


def random_seeds(outputs, seed=0):
    """Gradients for the outputs, also at padded positions. Most rows of the logits' are zero."""
    random = np.random.default_rng(seed)
    seeds = {name: random.standard_normal(out.shape, np.float32) for name, out in outputs.items()}
    seeds["logits"] *= random.random(seeds["logits"].shape[:2])[..., None] < 0.3
    return seeds


def take_steps_on_a_gpu(artifact, batch, states):
    """Later steps replay CUDA graphs. Before the last, the weights and the gradients move."""
    passes = Passes(artifact, states[0], DeviceMemory)
    for state in states:
        if state is states[-1]:
            passes.weights, passes.gradients = passes.allocate(), passes.allocate()
        passes.send_weights(state)
        yield passes.step(batch)


if __name__ == "__main__":
    pickle.dump(list(take_steps_on_a_gpu(*pickle.load(sys.stdin.buffer))), sys.stdout.buffer)
