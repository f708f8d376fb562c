// Chooses the kind, and holds the one that reads a token off each frame: CTC.
#include "runtime/tasks/Speech.h"

#include "runtime/data/Row.h"
#include "runtime/media/Sound.h"
#include "runtime/tasks/Decoder.h"
#include "runtime/tasks/LoadedModel.h"
#include "runtime/tasks/Transcription.h"
#include "runtime/text/CtcVocabulary.h"

#include <cmath>

namespace kiln {

static Error speechHasNoDataSets() {
  return badInput("speech recognition has no --do_eval or --do_predict; give --input a folder of "
                  "recordings, or a table or lines of their paths");
}

std::unique_ptr<DataSet> SpeechTask::read(const DataSource &, bool, BadExamples &) {
  throw speechHasNoDataSets();
}

std::unique_ptr<TrainingSet> SpeechTask::readExamples(const DataSource &, BadExamples &) {
  throw speechHasNoDataSets();
}

namespace {

class FrameRecognition final : public SpeechTask {
public:
  FrameRecognition(const LoadedModel &model, const RunOptions &options)
      : layout(model.feed().requireSignals()), maxFrames(model.maxSeqLength()),
        width(model.forward().outputWidth()),
        vocabulary(model.tokenizerFiles(), options.artifact.string()) {
    ProcessorConfig config(model.processorFiles(), "preprocessor_config.json", "feature_extractor");
    config.require("feature_size", 1);
    rate = config.getSize("sampling_rate", 16000, maxSamplingRate);
    standardizes = config.get("do_normalize", true);
  }

  Request prepare(const nlohmann::json &row, std::string_view) override {
    const std::string &path = textOf(row, "audio");
    std::vector<float> samples = readSound(path, rate);
    if (layout.tokensOf(samples.size()) == 0)
      throw badInput("the recording '{}' has {} samples, and the model needs at least {}", path,
                     samples.size(), layout.shapeFor(1).front());
    Request request;
    std::vector<Chunk> chunks = cut(samples.size());
    for (const Chunk &chunk : chunks) {
      std::vector<float> signal(samples.begin() + chunk.begin, samples.begin() + chunk.end);
      if (standardizes)
        standardize(signal);
      request.sequences.push_back(layout.sequenceOf(std::move(signal)));
    }
    request.answer = [this, chunks = std::move(chunks)](Outputs logits) {
      return fmt::format(R"("text": {})", quoteJson(vocabulary.decode(readFrames(chunks, logits))));
    };
    return request;
  }

private:
  struct Chunk {
    /// Its samples.
    size_t begin, end;
    /// The frames that count. The others are context, which a neighbour's frames cover.
    size_t firstFrame = 0, endFrame = SIZE_MAX;
  };

  /// A recording that is too long for one call is cut as the pipeline's `chunk_length_s` cuts it:
  /// a sixth of a chunk at either end is context.
  std::vector<Chunk> cut(size_t samples) const {
    if (layout.tokensOf(samples) <= maxFrames)
      return {{0, samples}};
    auto context = static_cast<size_t>(std::nearbyint(maxFrames / 6.0));
    size_t hop = layout.hop();
    std::vector<Chunk> chunks;
    for (size_t begin = 0, end = 0; end < samples; begin += (maxFrames - 2 * context) * hop) {
      end = std::min(begin + maxFrames * hop, samples);
      if (layout.tokensOf(end - begin) > 0)
        chunks.push_back({begin, end, begin == 0 ? 0 : context,
                          end == samples ? SIZE_MAX : maxFrames - context});
    }
    return chunks;
  }

  std::vector<int32_t> readFrames(std::span<const Chunk> chunks, Outputs logits) const {
    std::vector<int32_t> best;
    for (size_t i = 0; i < chunks.size(); ++i) {
      size_t end = std::min(chunks[i].endFrame, logits[i].size() / width);
      for (size_t frame = chunks[i].firstFrame; frame < end; ++frame) {
        std::span scores = std::span(logits[i]).subspan(frame * width, width);
        best.push_back(static_cast<int32_t>(std::ranges::max_element(scores) - scores.begin()));
      }
    }
    return best;
  }

  const SignalLayout &layout;
  size_t maxFrames, width;
  CtcVocabulary vocabulary;
  uint32_t rate;
  bool standardizes;
};

} // namespace

std::unique_ptr<Task> createSpeechRecognition(const LoadedModel &model, const RunOptions &options) {
  if (options.topK)
    throw badInput("--top_k has no meaning for speech recognition; drop the flag");
  if (hasDecoder(model.program()))
    return createTranscription(model);
  return std::make_unique<FrameRecognition>(model, options);
}

} // namespace kiln
