"""Tunes from bad decisions and from the defaults, and measures each file against the defaults."""

import json
import time

from profile_check.kiln import MINILM, Kiln

FLAGS = f"--inference --model_name_or_path {MINILM} --max_seq_length 128 -b 32"
BAD_DECISIONS = {
    "version": 1,
    "compiler": {"token_budget": 128},
    "rules": [
        {
            "match": "**",
            "attention": "unfused",
            "fuse_epilogue": False,
            "layout": "row_major",
            "tile": {"rows": 8, "columns": 64, "depth": 32},
        }
    ],
}


def check_tuning(kiln: Kiln, rounds: int, only: str) -> bool:
    bad, tuned = kiln.directory / "bad.json", kiln.directory / "tuned.json"
    bad.write_text(json.dumps(BAD_DECISIONS))
    defaults = kiln.compile(FLAGS)

    def speedup_over_defaults(flags: str) -> float:
        artifact = kiln.directory / "tuned.pef"
        kiln(f"compile {flags} -o {artifact}")
        profile = kiln.profile(artifact, f"--baseline {defaults} --steps {6 * rounds}")
        return float(profile["baseline"]["speedup"])

    verdicts = []
    for name, flags in (("bad decisions", f"{FLAGS} --decisions {bad}"), ("defaults", FLAGS)):
        if only not in name:
            continue
        start = time.monotonic()
        kiln(f"tune {flags} --time_budget 5m -o {tuned}")
        seconds = time.monotonic() - start
        speed = speedup_over_defaults(f"{flags} --decisions {tuned}")
        verdicts.append(speed >= 0.97 and seconds <= 300)
        print(
            f"{tuned.read_text()}from the {name}, in {seconds:.0f} s: {speed:.3f} times the "
            f"defaults' speed{'' if verdicts[-1] else '  MISSED'}",
            flush=True,
        )
    return all(verdicts)
