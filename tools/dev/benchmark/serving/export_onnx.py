"""Exports a checkpoint to ONNX, in infinity's environment. The arguments are MODEL DIRECTORY."""

import sys

import transformers
from optimum.exporters.onnx import onnx_export_from_model

if __name__ == "__main__":
    # With a mask, the default attention is exported with guards against NaN, which cost time.
    model = transformers.AutoModel.from_pretrained(sys.argv[1], attn_implementation="eager")
    onnx_export_from_model(model, sys.argv[2], task="feature-extraction", do_validation=False)
