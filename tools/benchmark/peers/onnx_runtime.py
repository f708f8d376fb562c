"""ONNX Runtime, on a graph that it optimised beforehand."""

from pathlib import Path

from benchmark.peers import Forward, Logits, Setup, Tokens, join_outputs, load_checkpoint

NAME = "ONNX Runtime"
PRECISIONS = ("fp32",)
EXPORT = "onnx_runtime"


def export(model: Path, folder: Path) -> None:
    """Writes model.onnx as PyTorch exports it, and optimised.onnx."""
    import onnxruntime
    import torch
    from onnxscript.rewriter.ort_fusions import optimize_for_ort

    ids = torch.ones(2, 16, dtype=torch.int64)
    shape = {0: "batch", 1: "length"}
    program = torch.onnx.export(
        # The default attention is exported with guards against NaN, which cost time.
        load_checkpoint(model, attn_implementation="eager"),
        kwargs={"input_ids": ids, "attention_mask": ids.tril(12)},
        f=folder / "model.onnx",
        dynamic_shapes={"input_ids": shape, "attention_mask": shape},
    )
    # A session does not fuse attention by itself.
    program.model, _ = optimize_for_ort(program.model)
    program.save(folder / "fused.onnx")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    # Weights in a file of their own are mapped, not parsed.
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "optimised.data"
    )
    onnxruntime.InferenceSession(folder / "fused.onnx", options)
    for file in folder.glob("fused.*"):
        file.unlink()


def load(setup: Setup) -> Forward:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setup.threads_per_stream
    session = onnxruntime.InferenceSession(setup.export / "optimised.onnx", options)

    def forward(ids: Tokens, mask: Tokens) -> Logits:
        return join_outputs(session.run(None, {"input_ids": ids, "attention_mask": mask}))

    return forward
