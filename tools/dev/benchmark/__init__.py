"""The benchmarks that tools/bench runs: one file for each workload and for each baseline."""
