"""Holds `kiln profile` and `kiln tune` to real measurements."""
