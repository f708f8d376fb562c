"""Prints UnicodeRanges.inc: how the `tokenizers` library classes every character.

Its tables are of several Unicode versions, none of which need be a system's, so a recent mark or
punctuation sign is a letter to BERT. Run `python unicode_ranges.py > UnicodeRanges.inc`.
"""

import textwrap
from collections.abc import Callable, Iterable

from tokenizers import Regex, normalizers, pre_tokenizers

CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
CATEGORIES = (
    "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co Cn"
)


def print_array(declaration: str, rows: Iterable[str]) -> None:
    print(f"\nconstexpr {declaration}[] = {{")
    print(textwrap.indent(textwrap.fill(" ".join(f"{{{row}}}," for row in rows), 96), "    "))
    print("};")


def print_ranges(name: str, holds: Callable[[str], bool]) -> None:
    """Only the characters past ASCII."""
    ranges: list[list[int]] = []
    for code in map(ord, filter(holds, CHARACTERS[0x80:])):
        if ranges and ranges[-1][1] == code - 1:
            ranges[-1][1] = code
        else:
            ranges.append([code, code])
    print_array(f"CodeRange {name}", (f"0x{first:X},0x{last:X}" for first, last in ranges))


def characters_with(property_name: str) -> set[str]:
    """What the property matches in a pattern."""
    delete_others = normalizers.Replace(Regex(rf"\P{{{property_name}}}+"), "")
    return set(delete_others.normalize_str("".join(CHARACTERS)))


def print_categories() -> None:
    names = {c: name for name in CATEGORIES.split() for c in characters_with(name)}
    runs: list[tuple[int, str]] = []
    for code in range(0x110000):
        name = names.get(chr(code), "Cs")
        if not runs or runs[-1][1] != name:
            runs.append((code, name))
    print_array("CategoryRun categoryRuns", (f'0x{first:X},"{name}"' for first, name in runs))


def main() -> None:
    clean = normalizers.BertNormalizer(True, False, False, False).normalize_str
    pad = normalizers.BertNormalizer(False, True, False, False).normalize_str
    strip = normalizers.BertNormalizer(False, False, True, False).normalize_str
    strip_marks = normalizers.StripAccents().normalize_str
    decompose = normalizers.NFD().normalize_str
    decompose_fully = normalizers.NFKD().normalize_str
    split = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
    split_digits = pre_tokenizers.Digits().pre_tokenize_str

    def combines(c: str) -> bool:
        # Any other combining mark sorts after U+0334 or before U+0345.
        probes = [c + "\u0334", "\u0345" + c]
        return decompose(c) == c and any(decompose(probe) != probe for probe in probes)

    print("// Classes of characters. Written by unicode_ranges.py.")
    print_ranges("controlRanges", lambda c: clean(c) == "")
    print_ranges("ideographRanges", lambda c: len(pad(c)) == 3)
    print_ranges("punctuationRanges", lambda c: len(split(f"a{c}a")) == 3)
    print_ranges("accentRanges", lambda c: strip(c) == "")
    print_ranges("markRanges", lambda c: strip_marks(c) == "")
    print_ranges("combiningRanges", combines)
    print_ranges("decomposableRanges", lambda c: decompose_fully(c) != c)
    print_ranges("numericRanges", lambda c: len(split_digits("1" + c)) == 1)
    for script in ["Han", "Hiragana", "Katakana", "Hangul"]:
        print_ranges(f"{script.lower()}Ranges", characters_with(script).__contains__)
    print_categories()


if __name__ == "__main__":
    main()
