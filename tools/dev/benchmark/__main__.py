"""Benchmarks Kiln against other frameworks, prints tables and writes JSON."""

import argparse
import importlib
import json
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

from benchmark import chart, machine, report, workloads
from benchmark.bench import Bench, BenchError, log_progress


def parse_arguments() -> argparse.Namespace:
    names = [module.name.replace("_", "-") for module in pkgutil.iter_modules(workloads.__path__)]
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(names))
    parser.add_argument("--quick", action="store_true", help="one round on a smaller input")
    parser.add_argument("--rounds", type=int, metavar="N", help="default: 3, and 2 in lm-large")
    parser.add_argument(
        "--no-script", action="store_true", help="leave out the untuned PyTorch scripts"
    )
    parser.add_argument(
        "--precision",
        choices=["fp32", "bf16", "int16", "int8"],
        help="default: fp32, int16, int8, and bf16 if the CPU has instructions for it",
    )
    parser.add_argument(
        "--json", type=Path, default=Path("bench.json"), metavar="FILE", help="default: bench.json"
    )
    parser.add_argument(
        "--chart",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="measure nothing, and print the results in these JSON files as an SVG chart",
    )
    arguments = parser.parse_args()
    for name in set(arguments.workloads) - set(names):
        parser.error(f"there is no workload '{name}'; choose from {', '.join(names)}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not arguments.json.parent.is_dir():
        parser.error(f"--json: the directory {arguments.json.parent} does not exist")
    if "gpu" in arguments.workloads:
        if len(arguments.workloads) > 1 or arguments.precision not in (None, "bf16"):
            parser.error("the workload 'gpu' runs alone, in bf16")
        arguments.precision = "bf16"
    arguments.workloads = arguments.workloads or [name for name in names if name != "gpu"]
    return arguments


def print_chart(files: list[Path]) -> None:
    try:
        documents = [json.loads(file.read_text()) for file in files]
        if len({document["machine"]["processor"] for document in documents}) > 1:
            raise BenchError("--chart: these results come from different CPUs")
        print(chart.draw(documents), end="")
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise BenchError(f"--chart needs files that tools/bench wrote: {error!r}") from error


def main() -> int:
    arguments = parse_arguments()
    if arguments.chart:
        print_chart(arguments.chart)
        return 0
    programs = Path(os.environ["KILN_BIN"]).resolve()
    description = machine.describe(programs)
    peaks = description["peak_gflops"]
    print(report.format_machine(description), flush=True)
    supported = ["fp32", *({"bf16"} & peaks.keys()), "int16", "int8"]
    precisions = [arguments.precision] if arguments.precision else supported

    rounds = arguments.rounds or (1 if arguments.quick else None)

    tables: list[report.Table] = []
    with tempfile.TemporaryDirectory() as scratch:
        for precision in precisions:
            bench = Bench(
                programs, Path(scratch), precision, arguments.quick, rounds, not arguments.no_script
            )
            for name in arguments.workloads:
                module = importlib.import_module(f"benchmark.workloads.{name.replace('-', '_')}")
                if precision not in getattr(module, "PRECISIONS", ("fp32", "bf16")):
                    log_progress(f"{name} has no {precision} form")
                    continue
                for table in module.run(bench):
                    tables.append(table)
                    print(report.format_table(table), flush=True)
                results = [report.as_json(table) for table in tables]
                document = {"machine": description, "quick": arguments.quick, "results": results}
                arguments.json.write_text(json.dumps(document, indent=2) + "\n")
    if not tables:
        names = ", ".join(arguments.workloads)
        raise BenchError(f"none of these workloads runs in {arguments.precision}: {names}")
    return 0 if all(table.is_complete() for table in tables) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as error:
        print(f"tools/bench: error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
