// Runs the collective launches of a program, on any device.
#pragma once

#include "runtime/device/collectives/Communicator.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// Starts or waits for the launch's collective. `communicator` is the one for the collective's mesh
/// axis. `rows` holds the count of each row space, and `addresses` the address of each buffer.
void runCollective(const pef::ProgramT &program, const pef::LaunchT &launch,
                   std::span<const int64_t> rows, std::span<const std::byte *const> addresses,
                   Communicator &communicator);

} // namespace kiln
