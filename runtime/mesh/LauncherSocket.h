// The socket between `kiln run` and each rank that it has started on its own machine.
//
// A rank receives the user's standard streams through it, so pipes, terminals and exit statuses
// behave as they do with one process. A rank's last message is its exit status. When the socket
// closes, each end learns that the other has died.
#pragma once

#include "runtime/base/Files.h"

#include <sys/types.h>

#include <optional>
#include <string>

namespace kiln {

/// The environment variable that gives a rank the socket's name.
constexpr const char *launcherVariable = "KILN_LAUNCHER";

struct ConnectedRank {
  FileDescriptor socket;
  int rank;
  pid_t process;

  /// Returns nothing if the rank is still running or was killed. Only the first call can succeed.
  std::optional<int> takeExitStatus() const;
};

/// The launcher's end.
class LauncherListener {
public:
  LauncherListener();

  const std::string &name() const { return socketName; }
  /// Readable when a rank is waiting.
  int descriptor() const { return listener.get(); }

  /// Accepts a waiting rank and sends it this process's standard streams. Returns nothing if the
  /// peer belongs to another user or has exited.
  std::optional<ConnectedRank> accept() const;

private:
  FileDescriptor listener;
  std::string socketName;
};

/// The rank's end. If `kiln run` started this process, this adopts the launcher's standard streams
/// and arranges for the process to be killed when the launcher exits.
void connectToLauncher(int rank);

} // namespace kiln
