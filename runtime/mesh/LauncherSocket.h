// The socket between `kiln run` and each rank that it has started on its own machine.
//
// Through it a rank gets the user's own standard streams, so pipes, terminals and exit statuses
// behave as they do with one process. When it closes, each end learns that the other has died.
#pragma once

#include "runtime/base/Descriptor.h"

#include <sys/types.h>

#include <optional>
#include <string>

namespace kiln {

/// The variable that tells a rank the socket's name.
constexpr const char *launcherVariable = "KILN_LAUNCHER";

struct ConnectedRank {
  Descriptor socket;
  int rank;
  pid_t process;
};

/// The launcher's end.
class LauncherListener {
public:
  LauncherListener();

  const std::string &name() const { return socketName; }
  /// Readable when a rank is waiting.
  int descriptor() const { return listener.get(); }

  /// Gives that rank this process's streams. Nothing if it is another user's, or has gone.
  std::optional<ConnectedRank> accept() const;

private:
  Descriptor listener;
  std::string socketName;
};

/// The rank's end, if `kiln run` started it: takes the streams, and from now on dies with the
/// launcher.
void connectToLauncher(int rank);

} // namespace kiln
