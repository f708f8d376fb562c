kiln_dialect(Graph)
