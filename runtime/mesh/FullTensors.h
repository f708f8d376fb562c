// Gathers and scatters a training program's parameters, gradients and moments as the unsharded
// tensors that a checkpoint stores. They pass through rank 0 a few megabytes at a time.
#pragma once

#include "runtime/mesh/DeviceMesh.h"

namespace kiln {

/// One of a parameter's `master`, `gradient`, `first_moment` and `second_moment`.
using ParameterRole = int32_t pef::ParameterT::*;

/// Calls `consume` with all the tensor's elements, chunk by chunk in row-major order.
void readFullTensor(DeviceMesh &mesh, const pef::ParameterT &parameter, ParameterRole role,
                    const std::function<void(std::span<float>)> &consume);

/// Overwrites the tensor. `produce` fills each chunk, and gets the index of its first element.
void writeFullTensor(DeviceMesh &mesh, const pef::ParameterT &parameter, ParameterRole role,
                     const std::function<void(std::span<float>, size_t first)> &produce);

} // namespace kiln
