// Runs jobs through the entry point "forward" or "predict" of a device's program.
#pragma once

#include "runtime/tasks/Feed.h"
#include "runtime/tasks/Job.h"

#include <memory>

namespace kiln {

class Device;

/// A stream for each thread, or one for them all: in a training program, which plans for no more,
/// and where more would pass the recorded memory budget.
size_t streamCount(const pef::ProgramT &program, size_t threads);

class Forward {
public:
  /// `device` must have its weights, and outlive this.
  Forward(Device &device, std::string entry);
  ~Forward();

  const Feed &feed() const { return inputs; }

  /// The values that the output has for each row.
  size_t outputWidth() const { return width; }
  /// Whether it has one row for each sequence. Otherwise it has one for each token, or for each
  /// wanted token if the feed lists rows.
  bool isPooled() const { return pooled; }

  /// The stream of the pool-wide calls, which others may use between runs.
  Stream &firstStream();

  /// Every sequence must have passed `feed().check`.
  void run(const JobSource &source);

private:
  Device &device;
  std::string entry;
  Feed inputs;
  std::string outputPort;
  size_t width;
  bool pooled;
  /// Made when first used.
  std::vector<std::unique_ptr<Stream>> streams;
};

} // namespace kiln
