// Applies an adapter to weights that come from elsewhere than a checkpoint's files, such as an
// exported program. Both use the names of the live PyTorch module.
#pragma once

#include "runtime/device/ParameterSource.h"
#include "runtime/io/model/Adapter.h"

namespace kiln {

class AdaptedParameters : public ParameterSource {
public:
  /// Throws for a change that the program has no parameter for. Records in `program` which
  /// parameters the adapter gives.
  AdaptedParameters(std::unique_ptr<ParameterSource> base, pef::ProgramT &program,
                    const ModelDirectory &directory);

  void read(const pef::ParameterT &parameter, std::span<float> elements, ThreadPool &pool) override;
  const float *borrow(const pef::ParameterT &parameter) override {
    return adapter.changes().contains(parameter.name) ? nullptr : base->borrow(parameter);
  }
  void release(const pef::ParameterT &parameter) override { base->release(parameter); }

private:
  std::unique_ptr<ParameterSource> base;
  Adapter adapter;
};

} // namespace kiln
