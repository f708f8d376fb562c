// Runs the collective launches of a program, on any device.
#pragma once

#include "runtime/device/collectives/Communicator.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// Starts the launch's collective or waits for it, on the communicator of its axis. `rows` has the
/// count of each row space and `addresses` the place of each buffer.
void exchange(const pef::ProgramT &program, const pef::LaunchT &launch,
              std::span<const int64_t> rows, std::span<const std::byte *const> addresses,
              Communicator &communicator);

} // namespace kiln
