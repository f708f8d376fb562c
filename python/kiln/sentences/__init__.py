"""The classes and functions of sentence-transformers, for inference without PyTorch."""
