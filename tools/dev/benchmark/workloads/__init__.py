"""The workloads, one in each file. A file defines `run(bench) -> Iterable[Table]`.

It may also define PRECISIONS, which defaults to fp32 and bf16.
"""
