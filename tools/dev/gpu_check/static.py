"""Counts, without a GPU, the launches and bytes of a step, each kernel's resources, and the
instructions in attention's inner loop. The exit status is 1 if a kernel spills."""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.bench import BenchError, execute
from gpu_check.assembler import (
    MULTIPROCESSORS,
    Resources,
    Sm,
    assemble,
    extract_ptx,
    resident_warps,
)
from gpu_check.sass import TileCost, disassemble, tile_cost

TOKENS = 8192
CONFIGS = {
    "bert-large": {
        "model_type": "bert",
        "hidden_size": 1024,
        "num_attention_heads": 16,
        "num_hidden_layers": 24,
        "intermediate_size": 4096,
    },
    "modernbert-base": {"model_type": "modernbert"},
}
# The roles of the entry points that make up a step.
STEPS = {"training": ("accumulate", "update"), "inference": ("forward",)}

Launch = dict[str, Any]


@dataclass(frozen=True)
class Step:
    sm: Sm
    # As `kiln inspect --json` lists them, by the role of their entry point.
    launches: dict[str, list[Launch]]
    # These two hold the kernels outside the step too.
    resources: dict[str, Resources]
    tile_costs: dict[str, TileCost]

    def planned_bytes(self, role: str) -> float:
        return float(sum(launch["bytes"] for launch in self.launches[role]))

    def spilling_kernels(self) -> list[str]:
        return [name for name, resources in self.resources.items() if resources.spills]

    def attentions(self, direction: str) -> dict[tuple[str, ...], TileCost]:
        """Each distinct group of kernels that runs one attention `forward` or `backward`, with the
        sum of their costs."""
        groups = defaultdict(list)
        for launch in next(iter(self.launches.values())):
            name = launch["kernel"]
            if name in self.tile_costs and ("grad" in name) == (direction == "backward"):
                groups[tuple(launch["modules"])].append(name)
        return {
            tuple(names): sum((self.tile_costs[name] for name in names), TileCost(0, 0, 0))
            for names in groups.values()
        }


def examine(kiln: Path, scratch: Path, model: str, phase: str, sm: Sm) -> Step:
    artifact, decisions = scratch / "model.pef", scratch / "decisions.json"
    (scratch / "config.json").write_text(json.dumps(CONFIGS[model]))
    decisions.write_text(json.dumps({"version": 1, "compiler": {"token_budget": TOKENS}}))
    source = ["--config_name", scratch, "--no_weights", "--task_name", "squad"]
    flags = ["--target", f"cuda:sm_{sm}", "--precision", precision_for(sm)]
    flags += [f"--inference={phase == 'inference'}", "--decisions", str(decisions)]
    execute([kiln, "compile", *source, *flags, "-o", artifact])
    entries = json.loads(execute([kiln, "inspect", "--json", artifact]))["entry_points"]
    launches = {entry["role"]: entry["launches"] for entry in entries}
    cubin, resources = assemble(extract_ptx(artifact), sm)
    costs = {
        name: cost
        for name, code in disassemble(cubin).items()
        if name.startswith("attention") and (cost := tile_cost(code))
    }
    return Step(sm, {role: launches[role] for role in STEPS[phase]}, resources, costs)


def precision_for(sm: Sm) -> str:
    return "fp16" if sm == 75 else "bf16"


def print_kernels(step: Step) -> None:
    launches = [launch for entry in step.launches.values() for launch in entry]
    counts = Counter(launch["kernel"] for launch in launches)
    row = "  {:<32}{:>9}{:>9}{:>11}{:>8}{:>7}{:>8}{:>11}".format
    print(
        row("Kernel", "Launches", "Threads", "Registers", "Spills", "Stack", "Shared", "Occupancy")
    )
    for name, launch in {launch["kernel"]: launch for launch in launches}.items():
        # The others are calls of cuBLASLt.
        if used := step.resources.get(name):
            threads, shared = launch["threads"], used.shared_bytes + launch["shared_bytes"]
            warps = resident_warps(step.sm, threads, used.registers, shared)
            occupancy = f"{warps / MULTIPROCESSORS[step.sm].warps:.0%}"
            sizes = (used.registers, used.spill_bytes, used.stack_bytes, shared)
            print(row(name, counts[name], threads, *sizes, occupancy))


def print_attentions(step: Step) -> None:
    def print_row(title: str, cost: TileCost) -> None:
        print(f"  {title:<41}{cost.instructions:>13,.0f}{cost.with_masks:>12,.0f}{cost.mma:>6.0f}")

    print(
        f"  {'Attention, for 16 × 64 scores':<41}{'Instructions':>13}{'With masks':>12}{'MMAs':>6}"
    )
    for direction in ("forward", "backward"):
        for names, total in step.attentions(direction).items():
            print_row(f"{direction}: {names[0]}" if len(names) == 1 else direction, total)
            for name in names if len(names) > 1 else ():
                print_row(f"  {name}", step.tile_costs[name])


def report(title: str, step: Step) -> bool:
    """Prints the step's tables, and returns whether it is free of spills."""
    print(f"{title}, {precision_for(step.sm)} on sm_{step.sm}, {TOKENS:,} tokens")
    for role, launches in step.launches.items():
        print(f"  {role}: {len(launches):,} launches, {step.planned_bytes(role) / 1e9:.1f} GB")
    print()
    print_kernels(step)
    if step.tile_costs:
        print()
        print_attentions(step)
    print(flush=True)
    for name in step.spilling_kernels():
        print(f"tools/gpu-check: {title}: the kernel {name} spills", file=sys.stderr)
    return not step.spilling_kernels()


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/gpu-check", description=__doc__)
    targets = {f"cuda:sm_{sm}": sm for sm in MULTIPROCESSORS}
    parser.add_argument("--static", action="store_true", required=True, help="run these checks")
    parser.add_argument(
        "--target", choices=targets, default="cuda:sm_90", help="default: cuda:sm_90"
    )
    parser.add_argument("--model", choices=CONFIGS, help="default: each")
    parser.add_argument("--phase", choices=STEPS, help="default: each")
    arguments = parser.parse_args()
    kiln, is_clean = Path(os.environ["KILN_BIN"], "kiln"), True
    try:
        for model in [arguments.model] if arguments.model else CONFIGS:
            for phase in [arguments.phase] if arguments.phase else STEPS:
                with tempfile.TemporaryDirectory() as scratch:
                    step = examine(kiln, Path(scratch), model, phase, targets[arguments.target])
                is_clean &= report(f"{model}, {phase}", step)
    except BenchError as error:
        print(f"tools/gpu-check: error: {error}", file=sys.stderr)
        return 2
    return 0 if is_clean else 1


if __name__ == "__main__":
    sys.exit(main())
