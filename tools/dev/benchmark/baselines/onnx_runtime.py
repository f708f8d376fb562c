"""ONNX Runtime, on graphs that it optimised beforehand."""

from pathlib import Path

from benchmark.baselines import Forward, Inputs, Setup

NAME = "ONNX Runtime"
PRECISIONS = ("fp32", "int8")
EXPORT = "onnx_runtime"


def save_optimised(source: Path, path: Path) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(path)
    # Weights in a file of their own are mapped, not parsed.
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", f"{path.stem}.data"
    )
    onnxruntime.InferenceSession(source, options)


def export(model: Path, directory: Path) -> None:
    """Writes each graph as PyTorch exports it, with its attention fused, and optimised."""
    from onnxscript.rewriter.ort_fusions import optimize_for_ort

    from benchmark.inference.onnx_graphs import export_graph, graphs_of

    for name, graph in graphs_of(model).items():
        program = export_graph(graph, directory / f"{name}.onnx")
        # A session does not fuse attention by itself.
        program.model, _ = optimize_for_ort(program.model)
        program.save(directory / f"{name}-fused.onnx")
        save_optimised(directory / f"{name}-fused.onnx", directory / f"{name}-fp32.onnx")


def quantize(setup: Setup, _: list[Inputs]) -> None:
    """Dynamic quantization, with a weight scale for each output channel."""
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic

    quantize_dynamic(
        setup.export / "model-fused.onnx",
        setup.export / "quantized.onnx",
        op_types_to_quantize=["MatMul", "Attention"],
        per_channel=True,
        weight_type=QuantType.QInt8,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
    save_optimised(setup.export / "quantized.onnx", setup.export / "model-int8.onnx")


def load(setup: Setup) -> Forward:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setup.threads_per_stream
    if setup.graph != "model":
        # One graph's idle threads would spin while the other works.
        options.add_session_config_entry("session.force_spinning_stop", "1")
    path = setup.export / f"{setup.graph}-{setup.precision}.onnx"
    session = onnxruntime.InferenceSession(path, options)
    return lambda inputs: list(session.run(None, inputs))
