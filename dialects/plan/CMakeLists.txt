kiln_dialect(Plan KilnKernelDialect)
