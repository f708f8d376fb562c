// The pipeline decodes a transcript segment by segment, and Kiln must match it: bytes from two
// segments never join into one character, and spaces are not cleaned up across segments.
#include "runtime/tasks/speech/TranscriptText.h"

#include <algorithm>
#include <utility>

namespace kiln {
namespace {

/// Timestamps restart from zero in each window. This converts them to times from the start of the
/// audio.
class TranscriptClock {
public:
  /// `followsPair` says that the last window ended with two timestamps, and so was cut short.
  int64_t timeOf(int64_t timestamp, bool followsPair) {
    // The pipeline assumes this many encoder positions per window for every model.
    constexpr int64_t windowRows = 1500;
    if (timestamp < last) {
      windowStart += followsPair ? beforeLast : windowRows;
      last = followsPair ? beforeLast : last;
    }
    beforeLast = std::exchange(last, timestamp);
    return windowStart + timestamp;
  }

private:
  int64_t windowStart = 0, beforeLast = 0, last = 0;
};

} // namespace

std::string decodeTranscript(std::span<const int32_t> tokens, const Tokenizer &tokenizer,
                             const GenerationConfig &config) {
  if (!tokens.empty() && tokens.front() == tokenizer.tokenToId("<|startofprev|>"))
    tokens = {std::ranges::find(tokens, config.start), tokens.end()};
  // A model may generate timestamps even if its generation config does not define them.
  int32_t lastWord = tokenizer.tokenToId("<|notimestamps|>").value_or(config.firstTimestamp() - 1);

  std::string text;
  std::vector<int32_t> segment;
  std::optional<int64_t> segmentStart;
  auto endSegment = [&] {
    text += tokenizer.decode(std::exchange(segment, {}), /*skipSpecial=*/true);
    segmentStart.reset();
  };
  TranscriptClock clock;
  std::optional<int32_t> language;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] > lastWord) {
      bool followsPair = i < 2 || (tokens[i - 1] > lastWord && tokens[i - 2] > lastWord);
      int64_t time = clock.timeOf(tokens[i] - lastWord - 1, followsPair);
      if (!segmentStart)
        segmentStart = time;
      else if (time != segmentStart)
        endSegment();
    } else if (config.codeOf(tokens[i]).empty()) {
      segment.push_back(tokens[i]);
    } else if (std::exchange(language, tokens[i]).value_or(tokens[i]) != tokens[i] &&
               !config.returnsTimestamps) {
      endSegment();
    }
  }
  endSegment();
  return text;
}

} // namespace kiln
