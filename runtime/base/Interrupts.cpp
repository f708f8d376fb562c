// The signal handler, whose state is global because a handler can reach no other.
#include "runtime/base/Interrupts.h"

#include "runtime/base/Error.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

namespace kiln {

static std::atomic<int> liveDelays = 0;
static std::atomic<bool> interruptWaits = false, userHasAsked = false;
static std::atomic<int> statusDescriptor = -1;

static void sendExitStatus(int status) {
  if (statusDescriptor < 0)
    return;
  auto byte = static_cast<uint8_t>(status);
  [[maybe_unused]] auto written = ::write(statusDescriptor, &byte, 1);
}

[[noreturn]] static void exitInterrupted() {
  constexpr std::string_view message = "\nkiln: interrupted\n";
  [[maybe_unused]] auto written = ::write(STDERR_FILENO, message.data(), message.size());
  sendExitStatus(static_cast<int>(ExitStatus::Interrupted));
  ::_exit(static_cast<int>(ExitStatus::Interrupted));
}

static void onInterrupt(int number) {
  interruptWaits = true;
  if ((number != SIGUSR1 && userHasAsked.exchange(true)) || liveDelays == 0)
    exitInterrupted();
}

void handleSignals() {
  std::signal(SIGINT, onInterrupt);
  std::signal(SIGTERM, onInterrupt);
  std::signal(SIGUSR1, onInterrupt);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void sendExitStatusTo(int descriptor) {
  statusDescriptor = descriptor;
  ::on_exit([](int status, void *) { sendExitStatus(status); }, nullptr);
}

InterruptDelay::InterruptDelay() { ++liveDelays; }

InterruptDelay::~InterruptDelay() {
  if (--liveDelays == 0 && interruptWaits)
    exitInterrupted();
}

bool InterruptDelay::interrupted() { return interruptWaits; }

void InterruptDelay::throwIfInterrupted() {
  if (interrupted())
    throw Error(ExitStatus::Interrupted, "interrupted");
}

} // namespace kiln
