// Writes messages to standard error.
#include "runtime/base/Error.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <mutex>
#include <new>
#include <set>

namespace kiln {

std::string escapeControls(std::string_view text) {
  std::string escaped;
  escaped.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    // UTF-8 encodes the control characters U+0080 to U+009F as 0xC2 followed by the code point.
    if (byte == 0xC2 && i + 1 < text.size() && (text[i + 1] & 0xE0) == 0x80)
      escaped += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[++i]));
    else if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F)
      escaped += fmt::format("\\u{:04x}", byte);
    else
      escaped += text[i];
  }
  return escaped;
}

/// These are global because they are properties of standard error, which the whole process shares.
static std::atomic<bool> dropsMessages = false, dropsRepeats = false;

void dropUnreadMessages() { dropsMessages = true; }

void dropRepeatedMessages() { dropsRepeats = true; }

static void printMessage(std::string_view kind, std::string_view message) {
  std::string line = fmt::format("kiln: {}{}", kind, escapeControls(message));
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  static std::set<std::string> printed;
  if (dropsRepeats && !printed.insert(line).second)
    return;
  if (dropsMessages) {
    // A pipe that polls as writable accepts PIPE_BUF bytes without blocking.
    line.resize(std::min<size_t>(line.size(), PIPE_BUF - 1));
    if (pollfd request{STDERR_FILENO, POLLOUT, 0}; ::poll(&request, 1, 0) != 1)
      return;
  }
  line += '\n';
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void warn(std::string_view message) { printMessage("warning: ", message); }

void inform(std::string_view message) { printMessage("", message); }

int runReportingErrors(const std::function<ExitStatus()> &body) {
  ExitStatus status = ExitStatus::Failure;
  try {
    status = body();
  } catch (const Error &error) {
    printMessage("error: ", error.what());
    status = error.status();
  } catch (const std::bad_alloc &) {
    printMessage("error: ", "out of memory");
  } catch (const std::exception &error) {
    printMessage("error: ", error.what());
  }
  return static_cast<int>(status);
}

} // namespace kiln
