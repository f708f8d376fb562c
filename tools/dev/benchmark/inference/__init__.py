"""What the inference workloads share: the tasks, their timing, and the baselines' processes."""
