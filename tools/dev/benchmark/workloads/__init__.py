"""The workloads. Each file here is one, and defines `run(bench) -> list[Table]`.

It may list its PRECISIONS, which are otherwise fp32 and bf16.
"""
