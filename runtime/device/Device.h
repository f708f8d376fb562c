// A program that is ready to execute: the code, weights, state and threads that its streams share.
#pragma once

#include "runtime/device/CodeImage.h"
#include "runtime/device/ParameterSource.h"
#include "runtime/device/ThreadPool.h"
#include "runtime/pef/Artifact.h"

#include <memory>
#include <span>
#include <vector>

namespace kiln {

class KernelTimes;

/// Give a Device its weights, by `mapWeights` or `bind`, before making a Stream on it. The artifact
/// or program must outlive it. Zero threads means availableCores().
class Device {
public:
  /// Loads the code. A processor that cannot run it gets the compile command that would serve.
  Device(const Artifact &artifact, int threads);

  /// The same for a program that is not yet in a file.
  Device(const pef::ProgramT &program, std::span<const std::byte> code, int threads);
  ~Device();

  /// Verifies and uses the artifact's Weights segment. An artifact without one is an error. A
  /// training program gets a copy that it may write.
  void mapWeights(const Artifact &artifact);

  /// Makes the weights by running the "bind" entry point on the tensors of `source`.
  void bind(ParameterSource &source);

  /// In a training program, the parameter's elements in `buffer`, which is its `master`,
  /// `gradient`, `first_moment` or `second_moment`.
  std::span<float> elements(const pef::ParameterT &parameter, int32_t buffer);

  /// Makes the State storage zeros again, and gives its memory back until it is next touched.
  void clearState() { state.clear(); }

  const pef::ProgramT &program() const { return loadedProgram; }
  std::span<const std::byte> weights() const { return weightBytes; }
  ThreadPool &pool() { return threadPool; }

private:
  friend class Stream;

  Device(const pef::ProgramT &program, std::span<const std::byte> code, int threads,
         std::string_view source);

  const pef::ProgramT &loadedProgram;
  CodeImage image;
  std::vector<KernelFunction> kernels;
  Pages ownWeights, state;
  std::span<const std::byte> weightBytes;
  ThreadPool threadPool;
  /// Null unless KILN_LAUNCH_TIMES is set.
  std::unique_ptr<KernelTimes> kernelTimes;
};

} // namespace kiln
