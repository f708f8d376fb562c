"""Lays out parameters and gradients as an artifact's buffers, in memory that PyTorch owns."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch

from kiln.autograd.zeros import RecycledZeros, zeros
from kiln.errors import BadInputError
from kiln.exporting import Tensors

ELEMENT_BYTES = 4


def _member(buffer: Any, member: Mapping[str, Any]) -> Any:
    """Through DLPack it gets a storage of its own, so checkpoints do not take it for a tied one."""
    first, shape = member["first_element"], member["shape"]
    return torch.from_dlpack(buffer[first : first + math.prod(shape)])


class Layout:
    """A buffer holds one parameter, or several that Kiln reads as one, such as Q, K and V."""

    def __init__(self, description: Mapping[str, Any], device: Any) -> None:
        self._buffers: list[Mapping[str, Any]] = description["buffers"]
        self._alignment: int = description["alignment"]
        self._slack: int = description["slack_bytes"]
        self._device = device
        self._gradient_zeros = RecycledZeros()
        self.names = [member["name"] for b in self._buffers for member in b["parameters"]]

    def _allocate(
        self, buffers: list[Mapping[str, Any]], source: Callable[[int, Any], Any]
    ) -> list[Any]:
        """Zeroed and aligned memory for each buffer and its slack, from one allocation."""
        step = self._alignment // ELEMENT_BYTES
        counts = [
            math.ceil((buffer["elements"] + self._slack / ELEMENT_BYTES) / step) * step
            for buffer in buffers
        ]
        whole = source(sum(counts) + step, self._device)
        first = -whole.data_ptr() % self._alignment // ELEMENT_BYTES
        return list(whole[first : first + sum(counts)].split(counts))

    def _address(self, buffer: Mapping[str, Any], parameters: Tensors) -> int | None:
        """The buffer's address, if its parameters are in place."""
        addresses = set()
        for member in buffer["parameters"]:
            parameter = parameters[member["name"]]
            address = parameter.data_ptr() - member["first_element"] * ELEMENT_BYTES
            end = address + buffer["elements"] * ELEMENT_BYTES + self._slack
            allocation = getattr(parameter.untyped_storage(), "kiln_allocation", range(0))
            is_inside = address in allocation and end <= allocation.stop
            if not is_inside or address % self._alignment or not parameter.is_contiguous():
                return None
            addresses.add(address)
        return addresses.pop() if len(addresses) == 1 else None

    def _move(self, buffer: Mapping[str, Any], parameters: Tensors) -> int:
        with torch.inference_mode(False), torch.no_grad():
            (memory,) = self._allocate([buffer], zeros)
            address: int = memory.data_ptr()
            for member in buffer["parameters"]:
                parameter = parameters[member["name"]]
                if parameter.is_cpu and parameter.is_shared():
                    raise BadInputError(
                        f"`{member['name']}` is in shared memory, which it would have to leave"
                    )
                home = _member(memory, member).view(parameter.shape).copy_(parameter)
                home.untyped_storage().kiln_allocation = range(address, address + memory.nbytes)
                parameter.data = home
        return address

    def place(self, parameters: Tensors) -> list[int]:
        """Returns the buffers' addresses, after moving the parameters that are not yet there."""
        return [self._address(b, parameters) or self._move(b, parameters) for b in self._buffers]

    def new_gradients(self) -> tuple[list[int], Tensors]:
        """Each buffer's address of zeroed gradients, or 0, and those gradients by parameter."""
        trained = [buffer for buffer in self._buffers if buffer["has_gradient"]]
        memories = iter(self._allocate(trained, self._gradient_zeros))
        addresses, gradients = [], {}
        for buffer in self._buffers:
            memory = next(memories) if buffer["has_gradient"] else None
            addresses.append(0 if memory is None else memory.data_ptr())
            for member in buffer["parameters"] if memory is not None else ():
                gradients[member["name"]] = _member(memory, member)
        return addresses, gradients
