// The CPU backend and its queue. The queue builds every launch's arguments once, so that a call
// only passes them to the kernels.
#include "runtime/device/cpu/CpuBackend.h"

#include "runtime/base/Error.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/pef/CpuFeatures.h"

namespace kiln {

static CodeImage loadCode(const pef::ProgramT &program, std::span<const std::byte> code,
                          std::string_view source) {
  std::string missing;
  for (const std::string &feature : missingFeatures(*program.target))
    missing += (missing.empty() ? "" : ", ") + feature;
  if (!missing.empty())
    throw badInput("{} is for the target '{}', and this machine's CPU lacks {}; compile it "
                   "on this machine with:\n  {}",
                   source, program.target->name, missing,
                   compileCommand(program, {{"target", "host"}}));
  return {code, source};
}

CpuBackend::CpuBackend(const pef::ProgramT &program, std::span<const std::byte> code,
                       std::string_view source, const Peers *peers, ThreadPool &pool)
    : Backend(program, peers), image(loadCode(program, code, source)), state(program.state_bytes),
      pool(pool) {
  for (const auto &kernel : program.kernels)
    kernels.push_back(image.kernelAt(kernel->address));
}

void CpuBackend::mapWeights(const Artifact &artifact) {
  if (!pef::isTraining(program)) {
    weightBytes = artifact.weights(pool.size(), tensorRank());
    return;
  }
  reserveWeights();
  artifact.copyWeights(ownWeights.bytes(), pool.size(), tensorRank());
}

void CpuBackend::reserveWeights() {
  if (!ownWeights.data())
    ownWeights = Pages(program.weights_bytes);
  weightBytes = ownWeights.bytes();
}

std::span<std::byte> CpuBackend::bytesOf(const pef::BufferT &buffer) {
  const Pages &storage = buffer.storage == pef::Storage::State ? state : ownWeights;
  return storage.bytes().subspan(buffer.offset, buffer.size);
}

void CpuBackend::read(const pef::BufferT &buffer, uint64_t offset, std::span<std::byte> bytes) {
  std::ranges::copy(bytesOf(buffer).subspan(offset, bytes.size()), bytes.begin());
}

void CpuBackend::write(const pef::BufferT &buffer, uint64_t offset,
                       std::span<const std::byte> bytes) {
  std::ranges::copy(bytes, bytesOf(buffer).subspan(offset).begin());
}

} // namespace kiln
