// kiln-fuzz COUNT FILE...: runs the target on each file and on COUNT mutations of it. They are the
// same in every run, so this is a test, which needs no sanitizer and no libFuzzer.
#include "runtime/base/Base64.h"
#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/SplitMix.h"

#include <array>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

namespace kiln {

static std::string mutate(std::string bytes, uint64_t key) {
  constexpr std::array<std::string_view, 10> splinters{"\xff\xff\xff\x7f",
                                                       {"\0\0\0\0", 4},
                                                       "-1",
                                                       "99999999999",
                                                       "\"",
                                                       "null",
                                                       "[]",
                                                       "{}",
                                                       "\n",
                                                       ","};
  auto draw = [key, counter = uint64_t{0}](size_t below) mutable {
    return splitMix(key, counter++) % below;
  };
  for (size_t edits = 1 + draw(3); edits > 0 && !bytes.empty(); --edits) {
    size_t place = draw(bytes.size()), length = 1 + draw(16);
    std::string_view splinter = splinters[draw(splinters.size())];
    switch (draw(8)) {
    case 0:
      bytes.resize(place);
      break;
    case 1:
      bytes.erase(place, length);
      break;
    case 2:
      bytes.insert(place, bytes.substr(draw(bytes.size()), length));
      break;
    case 3:
      bytes.insert(place, splinter);
      break;
    case 4:
    case 5:
      bytes.replace(place, splinter.size(), splinter);
      break;
    default:
      bytes[place] = static_cast<char>(bytes[place] ^ 1 << draw(8));
    }
  }
  return bytes;
}

static void tryMutations(const char *path, uint64_t count) {
  std::string seed = readFile(path, "seed", 1 << 24);
  for (uint64_t key = 0; key <= count; ++key) {
    std::string input = key == 0 ? seed : mutate(seed, key);
    try {
      LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t *>(input.data()), input.size());
    } catch (const std::exception &error) {
      throw failure("mutation {} of '{}': {}\nIn Base64 it is {}", key, path, error.what(),
                    encodeBase64(std::as_bytes(std::span(input))));
    }
  }
}

} // namespace kiln

int main(int argc, char **argv) {
  return kiln::runReportingErrors([&] {
    if (argc < 3)
      throw kiln::badInput("usage: KILN_FUZZ_TARGET=NAME kiln-fuzz COUNT FILE...");
    for (int file = 2; file < argc; ++file)
      kiln::tryMutations(argv[file], std::stoull(argv[1]));
    return kiln::ExitStatus::Success;
  });
}
