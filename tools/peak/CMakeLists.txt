find_package(Threads REQUIRED)
kiln_program(kiln-peak Threads::Threads)
