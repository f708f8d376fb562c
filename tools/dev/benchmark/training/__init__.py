"""What the training workloads share: their batches, PyTorch's process, and the race itself."""
