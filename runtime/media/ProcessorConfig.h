// A checkpoint's settings for turning a picture or a recording into its model's input.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/base/JsonValues.h"

#include <functional>
#include <optional>

namespace kiln {

/// The contents of a checkpoint's file, if it exists.
using ProcessorFileReader = std::function<std::optional<std::string>(std::string_view name)>;

class ProcessorConfig {
public:
  /// The part of processor_config.json under `key`, or else the file `name`, or else nothing.
  ProcessorConfig(const ProcessorFileReader &read, std::string name, const char *key = "");

  bool isEmpty() const { return values.empty(); }

  /// Null if it is absent.
  Json at(const char *key) const { return values.value(key, Json()); }

  template <typename T>
  T get(const char *key, const T &fallback) const {
    try {
      return at(key).is_null() ? fallback : exactly<T>(at(key));
    } catch (const Json::exception &) {
      throw refusal(key, fmt::format("a value such as {}", Json(fallback).dump()));
    }
  }

  /// A whole number from 1 to `limit`.
  uint32_t getSize(const char *key, uint32_t fallback, uint32_t limit) const;

  /// Refuses any value but this one, of a key that would change the results.
  void require(const char *key, const Json &supported) const;

  Error refusal(const char *key, std::string_view wanted) const;

private:
  std::string name;
  Json values;
};

} // namespace kiln
