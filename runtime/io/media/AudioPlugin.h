// The interface between the runtime and its FFmpeg plugin.
#pragma once

#include <functional>
#include <span>
#include <string_view>

namespace kiln {

struct AudioSink {
  /// Receives the duration that the file declares, before any of it is decoded.
  std::function<void(double seconds)> checkDuration;
  /// Receives the next samples, downmixed to mono.
  std::function<void(int rate, std::span<const float> samples)> append;
};

struct AudioPlugin {
  /// Decodes the whole first audio stream, or throws std::runtime_error. Exceptions from the sink
  /// propagate.
  void (*decode)(std::string_view file, const AudioSink &sink);
};

} // namespace kiln
