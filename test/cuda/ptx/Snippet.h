// Runs a few lines of PTX on a buffer of words.
#pragma once

#include "test/cuda/interpreter/Grid.h"
#include "test/cuda/interpreter/Types.h"

#include <gmock/gmock.h>

namespace kiln::ptx {

using Words = std::vector<uint32_t>;

/// Before `body`, %t is the thread's index, %base the buffer's address, %own that of word %t, and
/// %slot that of word %t of 1024 bytes of shared memory, `tile`. Returns the buffer.
inline Words runSnippet(std::string_view body, Words words, uint32_t threads = 32,
                        uint32_t blocks = 1) {
  GlobalMemory memory;
  Module module = parseModule(fmt::format(R"(.version 7.8
    .target sm_80
    .address_size 64
    .visible .global .align 4 .b8 table[8] = {{1, 2, 0, 0, 7}};
    .visible .entry snippet(.param .u64 .ptr .align 1 buffer) {{
      .reg .pred %p<4>; .reg .b32 %t, %slot, %r<20>; .reg .b64 %base, %own, %rd<4>;
      .shared .align 16 .b8 tile[1024];
      mov.u32 %t, %tid.x; ld.param.u64 %base, [buffer]; mad.wide.u32 %own, %t, 4, %base;
      mov.u32 %slot, tile; mad.lo.s32 %slot, %t, 4, %slot;
      {}
    }})",
                                          body),
                              memory);
  size_t size = words.size() * sizeof(uint32_t);
  uint64_t address = memory.allocate(size);
  std::memcpy(memory.at(address, size), words.data(), size);
  std::span parameters = std::as_bytes(std::span(&address, 1));
  runGrid(module.kernels.at("snippet"),
          {{blocks, 1, 1}, {threads, 1, 1}, 0, {parameters.begin(), parameters.end()}}, memory);
  std::memcpy(words.data(), memory.at(address, size), size);
  return words;
}

inline Words wordsFrom(size_t count, auto wordAt) {
  Words words(count);
  for (uint32_t i = 0; i < count; ++i)
    words[i] = wordAt(i);
  return words;
}

} // namespace kiln::ptx

#define EXPECT_FAULT(statement, text)                                                              \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<Fault>(testing::HasSubstr(text)))
