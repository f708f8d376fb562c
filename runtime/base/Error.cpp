// Writes messages to standard error.
#include "runtime/base/Error.h"

#include <cstdio>
#include <new>

namespace kiln {

static void printMessage(std::string_view kind, std::string_view message) {
  std::string line = fmt::format("kiln: {}{}\n", kind, message);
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
