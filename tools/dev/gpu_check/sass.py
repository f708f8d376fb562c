"""Reads NVIDIA's machine code, SASS, and counts the instructions in attention's inner loop."""

import re
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import NamedTuple

from benchmark.bench import execute
from gpu_check.assembler import require_program

# A lane holds this many of the scores of 16 queries and 64 keys.
SCORES_PER_TILE = 32


@dataclass(frozen=True)
class Instruction:
    opcode: str
    # The indices of the instructions that can run next.
    successors: tuple[int, ...]

    @property
    def is_mma(self) -> bool:
        return self.opcode.startswith(("HMMA", "HGMMA"))


class Work(NamedTuple):
    """What a path through a loop has done."""

    mma: int = 0
    exponentials: int = 0
    # Into shared memory.
    copies: int = 0

    def after(self, instruction: Instruction) -> "Work":
        return Work(
            self.mma + instruction.is_mma,
            self.exponentials + instruction.opcode.startswith("MUFU.EX2"),
            self.copies + instruction.opcode.startswith(("LDGSTS", "STS")),
        )

    @property
    def tiles(self) -> float:
        """Each score takes one exponential, and a lane's scores come in multiples of 8. The online
        softmax takes a few more exponentials, two for every 16 queries."""
        return self.exponentials // 8 * 8 / SCORES_PER_TILE


@dataclass(frozen=True, order=True)
class TileCost:
    """The instructions that one warp issues for the scores of 16 queries and 64 keys."""

    # In the steady state, where the warp skips the branches for masks and edges.
    instructions: float
    # When it takes all of those that are in the same loop.
    with_masks: float
    mma: float

    def __add__(self, other: "TileCost") -> "TileCost":
        return TileCost(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


def parse_kernel(listing: str) -> list[Instruction]:
    labels: dict[str, int] = {}
    lines: list[tuple[str, str, str]] = []
    pattern = r"^(\.L\w+):|^\s+/\*[0-9a-f]+\*/\s+(@!?\w+ )?\s*([\w.]+)(.*);"
    for label, guard, opcode, operands in re.findall(pattern, listing, re.MULTILINE):
        if label:
            labels[label] = len(lines)
        else:
            lines.append((guard, opcode, operands))

    def successors(index: int, guard: str, opcode: str, operands: str) -> Iterator[int]:
        # BRA.DIV leaves for a slow path if the warp has diverged, which attention's warps do not.
        jumps = opcode.startswith(("BRA", "BRX")) and not opcode.startswith("BRA.DIV")
        if jumps:
            yield from (labels[label] for label in re.findall(r"\.L\w+", operands))
        is_conditional = guard or re.search(r"\bU?P\d", operands) or ".CONV" in opcode
        if is_conditional or not (jumps or opcode.startswith(("EXIT", "RET"))):
            yield index + 1

    return [
        Instruction(line[1], tuple(to for to in successors(index, *line) if to < len(lines)))
        for index, line in enumerate(lines)
    ]


def disassemble(cubin: Path) -> dict[str, list[Instruction]]:
    listing = execute([require_program("nvdisasm"), "--print-code", cubin])
    _, *parts = re.split(r"^\.text\.(\w+):$", listing, flags=re.MULTILINE)
    return {name: parse_kernel(text) for name, text in zip(parts[::2], parts[1::2], strict=True)}


def reverse_postorder(code: list[Instruction]) -> list[int]:
    """The reachable instructions, in an order in which only a loop's back edges go backward."""
    finished, seen, stack = [], {0}, [(0, iter(code[0].successors))]
    while stack:
        index, rest = stack[-1]
        following = next((to for to in rest if to not in seen), None)
        if following is None:
            finished.append(index)
            stack.pop()
        else:
            seen.add(following)
            stack.append((following, iter(code[following].successors)))
    return finished[::-1]


def iterations(code: list[Instruction], order: list[int]) -> dict[Work, tuple[int, int]]:
    """For the loop whose header is first in `order`, the shortest and the longest iteration that
    does each amount of work. A nested loop runs once."""
    header = order[0]
    paths: dict[int, dict[Work, tuple[int, int]]] = {header: {Work(): (0, 0)}}
    for index in order:
        for work, (shortest, longest) in paths.pop(index, {}).items():
            done = work.after(code[index])
            for to in code[index].successors:
                known = paths.setdefault(to, {}).get(done, (shortest + 1, longest + 1))
                paths[to][done] = min(known[0], shortest + 1), max(known[1], longest + 1)
    return paths.get(header, {})


def tile_cost(code: list[Instruction]) -> TileCost | None:
    """The cost in the cheapest loop that computes scores on tensor cores, if the kernel has one.

    An iteration must do all the work of the steady state: every matmul for its scores, and every
    copy of the next tile. So a nested loop counts only as a part of the loop that copies."""
    order = reverse_postorder(code)
    place = {index: at for at, index in enumerate(order)}
    headers = {to for at in order for to in code[at].successors if place[to] <= place[at]}
    loops = []
    for header in headers:
        paths = iterations(code, order[place[header] :])
        if useful := [work for work in paths if work.mma and work.tiles]:
            most = max((work.copies, work.mma / work.tiles) for work in useful)
            loops += [
                (work.copies == 0, TileCost(*(n / work.tiles for n in (*paths[work], work.mma))))
                for work in useful
                if (work.copies, work.mma / work.tiles) == most
            ]
    return min(loops)[1] if loops else None
