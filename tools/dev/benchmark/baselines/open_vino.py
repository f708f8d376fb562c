"""OpenVINO, on the ONNX export and with its cache of compiled models."""

import os
import queue
import sys
from typing import Any

import numpy as np

from benchmark.baselines import Array, Forward, Inputs, Setup

NAME = "OpenVINO"
PRECISIONS = ("fp32", "bf16", "int8")
EXPORT = "onnx_runtime"


def import_library() -> Any:
    # Importing OpenVINO reports usage over the network, unless this package is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def quantize(setup: Setup, samples: list[Inputs]) -> None:
    """NNCF's static quantization for transformers, calibrated on the workload's own inputs."""
    os.environ["NNCF_CI"] = "1"  # Turns its telemetry off.
    openvino = import_library()
    import nncf

    model = nncf.quantize(
        openvino.Core().read_model(setup.export / "model.onnx"),
        nncf.Dataset(samples),
        model_type=nncf.ModelType.TRANSFORMER,
        subset_size=len(samples),
    )
    openvino.save_model(model, setup.export / "int8.xml", compress_to_fp16=False)


def load(setup: Setup) -> Forward:
    settings = {
        "CACHE_DIR": str(setup.export / "openvino"),
        "PERFORMANCE_HINT": "THROUGHPUT" if setup.streams > 1 else "LATENCY",
        "NUM_STREAMS": str(setup.streams),
        "INFERENCE_NUM_THREADS": setup.streams * setup.threads_per_stream,
        # It would otherwise leave out the logical cores that Kiln and the other baselines use.
        "ENABLE_HYPER_THREADING": True,
    }
    # With int8 it picks the fastest float type for the other ops, as Kiln does.
    if setup.precision != "int8":
        settings["INFERENCE_PRECISION_HINT"] = {"fp32": "f32", "bf16": "bf16"}[setup.precision]
    name = "int8.xml" if setup.precision == "int8" else f"{setup.graph}.onnx"
    openvino = import_library()
    model = openvino.Core().compile_model(setup.export / name, "CPU", settings)
    # The first tensor sets up tables, and two threads that do so at once deadlock.
    openvino.Tensor(np.zeros(1, np.float32), shared_memory=True)
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for _ in range(setup.streams):
        idle.put(model.create_infer_request())

    def forward(inputs: Inputs) -> list[Array]:
        request = idle.get()
        if setup.streams > 1:
            request.start_async(inputs, share_inputs=True)
            request.wait()
        else:
            request.infer(inputs, share_inputs=True, share_outputs=True)
        # The request's next batch overwrites its outputs.
        outputs = [tensor.data.copy() for tensor in request.output_tensors]
        idle.put(request)
        return outputs

    return forward
