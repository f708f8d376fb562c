"""What the training workloads share: their batches, PyTorch's processes, and the timing."""
