"""The benchmark that tools/bench runs: a file per workload, and a file per peer."""
