"""Checks `kiln profile` and `kiln tune` against measurements."""
