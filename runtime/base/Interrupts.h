// What signals do to a running command.
#pragma once

namespace kiln {

/// From now on SIGINT, SIGTERM and SIGUSR1 end the process at once with ExitStatus::Interrupted,
/// and a closed pipe or a file size limit is an error of the write that meets it.
void handleSignals();

/// From now on the process writes its exit status to `descriptor`, as one byte, just before it
/// exits, also on an interrupt. A process that is killed writes nothing.
void sendExitStatusTo(int descriptor);

/// While one lives, a first interrupt waits for its end, so that files are not left half-written.
/// SIGUSR1 never counts as a second, since ranks and their launcher pass interrupts on with it.
class InterruptDelay {
public:
  InterruptDelay();
  InterruptDelay(const InterruptDelay &) = delete;
  InterruptDelay &operator=(const InterruptDelay &) = delete;
  ~InterruptDelay();

  /// Whether an interrupt is waiting, which tells a long loop to save its work and stop.
  static bool interrupted();

  /// Throws ExitStatus::Interrupted if so, towards the delay's owner, who may save before it ends.
  static void throwIfInterrupted();
};

} // namespace kiln
