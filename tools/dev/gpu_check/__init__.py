"""The bundle that checks Kiln on a GPU. `pack` builds it, and `__main__` runs it."""
