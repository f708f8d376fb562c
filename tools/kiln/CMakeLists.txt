kiln_program(kiln KilnFlags KilnProfile KilnServe KilnTune KilnVerify)
target_compile_definitions(kiln PRIVATE KILN_VERSION="${PROJECT_VERSION}"
  KILN_LLVM_VERSION="$<IF:$<BOOL:${KILN_COMPILER}>,${LLVM_PACKAGE_VERSION},none>")
