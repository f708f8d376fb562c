"""OpenVINO, on the ONNX export and with its cache of compiled models."""

import queue
import sys
from typing import Any

from benchmark.peers import Forward, Logits, Setup, Tokens, join_outputs

NAME = "OpenVINO"
PRECISIONS = ("fp32", "bf16")
EXPORT = "onnx_runtime"


def load(setup: Setup) -> Forward:
    # Importing OpenVINO reports usage over the network, unless this package is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {
        "CACHE_DIR": str(setup.export / "openvino"),
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[setup.precision],
        "PERFORMANCE_HINT": "THROUGHPUT" if setup.streams > 1 else "LATENCY",
        "NUM_STREAMS": str(setup.streams),
        "INFERENCE_NUM_THREADS": setup.streams * setup.threads_per_stream,
        # It would otherwise leave out the logical cores that the other contestants use.
        "ENABLE_HYPER_THREADING": True,
    }
    model = openvino.Core().compile_model(setup.export / "model.onnx", "CPU", settings)
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for _ in range(setup.streams):
        idle.put(model.create_infer_request())

    def forward(ids: Tokens, mask: Tokens) -> Logits:
        request = idle.get()
        inputs = {"input_ids": ids, "attention_mask": mask}
        if setup.streams > 1:
            request.start_async(inputs, share_inputs=True)
            request.wait()
        else:
            request.infer(inputs, share_inputs=True, share_outputs=True)
        # The request's next batch overwrites its outputs.
        logits = join_outputs([tensor.data.copy() for tensor in request.output_tensors])
        idle.put(request)
        return logits

    return forward
