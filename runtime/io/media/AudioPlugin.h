// What the runtime asks of its plug-in on FFmpeg's libraries.
#pragma once

#include <functional>
#include <span>
#include <string_view>

namespace kiln {

struct AudioSink {
  /// Takes the length in seconds that a file declares, before any of it is decoded.
  std::function<void(double seconds)> expect;
  /// Takes the next samples, with their channels averaged.
  std::function<void(int rate, std::span<const float> samples)> append;
};

struct AudioPlugin {
  /// Gives all of the first audio stream, or throws std::runtime_error. What the sink throws
  /// passes.
  void (*decode)(std::string_view file, const AudioSink &sink);
};

} // namespace kiln
