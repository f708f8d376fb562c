"""The parts of tools/check that read structured files."""
