"""The workloads. Each file here is one, and defines `run(bench: Bench) -> list[Table]`."""
