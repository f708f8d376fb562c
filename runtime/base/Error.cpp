// Writes messages to standard error.
#include "runtime/base/Error.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <mutex>
#include <new>

namespace kiln {

std::string escapeControls(std::string_view text) {
  std::string escaped;
  escaped.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    // In UTF-8 the controls U+0080 to U+009F are 0xC2 and then their own number.
    if (byte == 0xC2 && i + 1 < text.size() && (text[i + 1] & 0xE0) == 0x80)
      escaped += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[++i]));
    else if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F)
      escaped += fmt::format("\\u{:04x}", byte);
    else
      escaped += text[i];
  }
  return escaped;
}

/// This belongs to standard error, of which a process has one.
static std::atomic<bool> dropsMessages = false;

void dropUnreadMessages() { dropsMessages = true; }

static void printMessage(std::string_view kind, std::string_view message) {
  std::string line = fmt::format("kiln: {}{}", kind, escapeControls(message));
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  if (dropsMessages) {
    // A pipe that reports room takes PIPE_BUF bytes without waiting.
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
