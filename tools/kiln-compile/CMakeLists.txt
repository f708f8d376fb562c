kiln_program(kiln-compile KilnCompiler KilnFlags)
