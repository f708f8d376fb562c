kiln_program(kiln-compile-case KilnCompiler KilnFlags)
