"""What the CPU that runs the tests can execute."""

import functools
from pathlib import Path


@functools.cache
def _cpuinfo():
    """The fields that /proc/cpuinfo lists for the first core."""
    first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    fields = (line.partition(":") for line in first_core.splitlines())
    return {name.strip(): value.strip() for name, _, value in fields}


def has(*features):
    """Whether the CPU has all of these features, spelled as in /proc/cpuinfo."""
    listed = _cpuinfo().get("flags") or _cpuinfo().get("Features", "")
    return set(features) <= set(listed.split())


def is_intel():
    return _cpuinfo().get("vendor_id") == "GenuineIntel"
