// What the interpreter throws for PTX that it does not know, or whose behaviour is undefined.
#pragma once

#include <fmt/format.h>

#include <stdexcept>

namespace kiln::ptx {

class Fault : public std::runtime_error {
public:
  template <typename... Args>
  explicit Fault(fmt::format_string<Args...> format, Args &&...args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

} // namespace kiln::ptx
