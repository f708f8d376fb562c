kiln_dialect(Kernel KilnGraphDialect)
