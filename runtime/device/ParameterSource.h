// The interface through which `bind` reads a model's tensors.
#pragma once

#include "runtime/device/ThreadPool.h"
#include "runtime/pef/Program.h"

#include <span>

namespace kiln {

class ParameterSource {
public:
  virtual ~ParameterSource() = default;

  /// Writes the parameter's elements in row-major order.
  virtual void read(const pef::ParameterT &parameter, std::span<float> elements,
                    ThreadPool &pool) = 0;

  /// Returns the same elements without copying, or null if that is not possible. They are followed
  /// by pef::readableSlack readable bytes.
  virtual const float *borrow(const pef::ParameterT &) { return nullptr; }

  /// Tells the source that the parameter's memory is no longer needed.
  virtual void release(const pef::ParameterT &) {}
};

} // namespace kiln
