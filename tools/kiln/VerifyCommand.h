// The comparison of `kiln verify`, for two programs that are already loaded.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kiln {

class DeviceMesh;

/// The first output or gradient in which `tested` differs by more than its rounding explains, with
/// the error. The teams' gradients must be zero, and are left so.
std::optional<std::string> findDisagreement(DeviceMesh &tested, DeviceMesh &reference,
                                            uint64_t seed);

} // namespace kiln
