"""The bundle that checks Kiln on a GPU: `pack` builds it, and the rest runs inside it."""
