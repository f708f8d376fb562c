// What the C++ compiler calls for large copies, in a program without a C library.
#pragma once

#include <stddef.h>

extern "C" [[gnu::weak]] void *memset(void *to, int value, size_t count) {
  for (size_t i = 0; i < count; ++i)
    static_cast<char *>(to)[i] = static_cast<char>(value);
  return to;
}

extern "C" [[gnu::weak]] void *memcpy(void *to, const void *from, size_t count) {
  for (size_t i = 0; i < count; ++i)
    static_cast<char *>(to)[i] = static_cast<const char *>(from)[i];
  return to;
}
