"""The bundle that checks Kiln on a GPU. `pack` builds it, and the other modules run inside it."""
