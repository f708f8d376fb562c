// Runs an AArch64 artifact's launches without the runtime, which would need a cross toolchain. It
// reads an image of memory from standard input, and writes it back when they have run.
#include <stdint.h>

namespace {

using Kernel = void (*)(const int64_t *arguments, int64_t *nextTask, int64_t threads,
                        char *scratch);

/// The start of the image, as test_arm.py writes it.
struct Script {
  int64_t bytes;
  char *scratch;
  /// They end with a null kernel.
  struct {
    Kernel kernel;
    const int64_t *arguments;
  } launches[1024];
};

enum SystemCall { Read = 63, Write = 64, Exit = 93, Map = 222 };

int64_t call(SystemCall number, int64_t a, int64_t b = 0, int64_t c = 0, int64_t d = 0) {
  register int64_t x0 asm("x0") = a, x1 asm("x1") = b, x2 asm("x2") = c, x3 asm("x3") = d;
  register int64_t x4 asm("x4") = -1, x5 asm("x5") = 0, x8 asm("x8") = number;
  asm volatile("svc #0"
               : "+r"(x0)
               : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
               : "memory");
  return x0;
}

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the linker chooses this name.
extern "C" void _start() {
  constexpr int64_t base = 1 << 28, size = 1 << 28, anyAccess = 7, fixedPrivateAnonymous = 0x32;
  call(Map, base, size, anyAccess, fixedPrivateAnonymous);
  for (int64_t done = 0, count = 1; count > 0; done += count)
    count = call(Read, 0, base + done, size - done);

  const auto *script = reinterpret_cast<const Script *>(base);
  for (const auto *launch = script->launches; launch->kernel; ++launch) {
    int64_t nextTask = 0;
    launch->kernel(launch->arguments, &nextTask, 1, script->scratch);
  }

  for (int64_t done = 0, count = 1; count > 0; done += count)
    count = call(Write, 1, base + done, script->bytes - done);
  call(Exit, 0);
}
