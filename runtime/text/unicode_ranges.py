"""Prints UnicodeRanges.inc: how the `tokenizers` library classes every character.

Its tables are of older Unicode versions than a system's, so a recent mark or punctuation sign is a
letter to it. Run `python unicode_ranges.py > UnicodeRanges.inc`.
"""

import textwrap
from collections.abc import Callable

from tokenizers import normalizers, pre_tokenizers

CODES = [code for code in range(0x80, 0x110000) if not 0xD800 <= code < 0xE000]


def print_table(name: str, holds: Callable[[str], bool]) -> None:
    ranges: list[list[int]] = []
    for code in filter(lambda code: holds(chr(code)), CODES):
        if ranges and ranges[-1][1] == code - 1:
            ranges[-1][1] = code
        else:
            ranges.append([code, code])
    rows = " ".join(f"{{0x{first:X},0x{last:X}}}," for first, last in ranges)
    print(f"\nconstexpr CodeRange {name}[] = {{")
    print(textwrap.indent(textwrap.fill(rows, 96), "    "))
    print("};")


def main() -> None:
    clean = normalizers.BertNormalizer(True, False, False, False).normalize_str
    pad = normalizers.BertNormalizer(False, True, False, False).normalize_str
    strip = normalizers.BertNormalizer(False, False, True, False).normalize_str
    decompose = normalizers.NFD().normalize_str
    split = pre_tokenizers.BertPreTokenizer().pre_tokenize_str

    split_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str

    def combines(c: str) -> bool:
        # Any other combining mark sorts after U+0334 or before U+0345.
        probes = [c + "\u0334", "\u0345" + c]
        return decompose(c) == c and any(decompose(probe) != probe for probe in probes)

    print("// Classes of the characters past ASCII. Written by unicode_ranges.py.")
    print_table("controlRanges", lambda c: clean(c) == "")
    print_table("ideographRanges", lambda c: len(pad(c)) == 3)
    print_table("punctuationRanges", lambda c: len(split(f"a{c}a")) == 3)
    print_table("accentRanges", lambda c: strip(c) == "")
    print_table("combiningRanges", combines)
    print_table("letterRanges", lambda c: len(split_bytes("a" + c)) == 1)
    print_table("numberRanges", lambda c: len(split_bytes("1" + c)) == 1)


if __name__ == "__main__":
    main()
