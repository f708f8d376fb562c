# cmake -DINPUT=<file> -DOUTPUT=<file> -P EmbedBytes.cmake: writes a file's bytes as the elements
# of a C++ array.
file(READ ${INPUT} digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
file(WRITE ${OUTPUT} "${bytes}\n")
