kiln_program(kiln-peak KilnProfile)
