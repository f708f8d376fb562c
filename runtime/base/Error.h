// The runtime's only exception type, and the functions that print errors and warnings.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace kiln {

enum class ExitStatus { Success = 0, Failure = 1, BadInput = 2, Interrupted = 130 };

/// A failure whose message says what is wrong, where, and what to do.
class Error : public std::runtime_error {
public:
  Error(ExitStatus status, const std::string &message)
      : std::runtime_error(message), exitStatus(status) {}

  ExitStatus status() const { return exitStatus; }

private:
  ExitStatus exitStatus;
};

/// An error in the user's flags or files (exit status 2).
template <typename... Args>
Error badInput(fmt::format_string<Args...> format, Args &&...args) {
  return {ExitStatus::BadInput, fmt::format(format, std::forward<Args>(args)...)};
}

/// An error in the environment, such as the machine or the network (exit status 1).
template <typename... Args>
Error failure(fmt::format_string<Args...> format, Args &&...args) {
  return {ExitStatus::Failure, fmt::format(format, std::forward<Args>(args)...)};
}

/// Calls `work`, and returns the message of the BadInput that it throws, or "". Any other exception
/// passes through.
template <typename Work>
std::string catchBadInput(const Work &work) {
  try {
    work();
  } catch (const Error &error) {
    if (error.status() != ExitStatus::BadInput)
      throw;
    return error.what();
  }
  return "";
}

/// Escapes control characters as JSON does, such as \u001b, so that a terminal displays them
/// instead of interpreting them. Tabs and line feeds are kept.
std::string escapeControls(std::string_view text);

/// Makes all later messages non-blocking: a message is dropped if standard error is full.
void dropUnreadMessages();

/// From now on prints each message only once, for a short program that reads its inputs twice.
void dropRepeatedMessages();

/// Prints `kiln: warning: <message>` on standard error.
void warn(std::string_view message);

/// Prints `kiln: <message>` on standard error.
void inform(std::string_view message);

/// Runs a program's body, turns whatever it throws into a message, and returns the exit status.
int runReportingErrors(const std::function<ExitStatus()> &body);

} // namespace kiln
