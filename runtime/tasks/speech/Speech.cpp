// Chooses the kind of speech recognition, and implements CTC, which predicts one token per frame.
#include "runtime/tasks/speech/Speech.h"

#include "runtime/engine/Decoder.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/media/Audio.h"
#include "runtime/io/media/FeatureExtractors.h"
#include "runtime/io/media/MediaFile.h"
#include "runtime/io/tokenizer/CtcVocabulary.h"
#include "runtime/tasks/TaskModel.h"

#include <cmath>

namespace kiln {

static Error speechHasNoDataSets() {
  return badInput("speech recognition has no --do_eval or --do_predict; give --input a directory "
                  "of audio files, or a table or lines of their paths");
}

std::unique_ptr<DataSet> SpeechTask::read(const DataSource &, bool, BadExamples &) {
  throw speechHasNoDataSets();
}

std::unique_ptr<TrainingSet> SpeechTask::readExamples(const DataSource &, BadExamples &) {
  throw speechHasNoDataSets();
}

namespace {

class CtcRecognition final : public SpeechTask {
public:
  CtcRecognition(const TaskModel &model, const RunOptions &options)
      : layout(model.feed().requireSignals()), maxFrames(model.maxSeqLength()),
        width(model.forward().outputWidth()),
        extractor(readWav2Vec2Extractor(model.processorFiles())),
        vocabulary(model.tokenizerFiles(), options.artifact.string()),
        chunksAutomatically(!options.pipeline.isOn) {
    if (options.speech.numBeams.value_or(1) != 1)
      throw badInput("num_beams is for Whisper. Wav2Vec2 takes the best token of each frame");
    if (options.speech.chunkLengthS != 0)
      chunking = chunkingOf(options.speech.chunkLengthS);
  }

  Request prepare(const nlohmann::json &row, std::string_view) override {
    for (const char *field : {"language", "task"})
      if (row.contains(field))
        throw badInput("the row has '{}', which is for Whisper; remove it, or name the column of "
                       "audio with --text_column_names",
                       field);
    std::string path = describeMedia(textOf(row, "audio"));
    std::vector<float> samples = readAudio(textOf(row, "audio"), extractor.rate);
    size_t frames = layout.tokensOf(samples.size());
    if (frames > maxFrames && !chunking && !chunksAutomatically)
      throw badInput("the audio '{}' has {} frames, and max_seq_length is {}. Cut it into chunks "
                     "with chunk_length_s={:g}, or compile with max_seq_length={} to keep it whole",
                     path, frames, maxFrames, secondsOf(maxFrames), frames);
    if (frames == 0)
      throw badInput("the audio '{}' has {} samples, and the model needs at least {}", path,
                     samples.size(), layout.shapeFor(1).front());
    Request request;
    std::vector<Chunk> chunks = cut(samples.size());
    for (const Chunk &chunk : chunks) {
      std::vector<float> signal(samples.begin() + chunk.begin, samples.begin() + chunk.end);
      if (extractor.normalizes)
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
    /// The chunk's range of samples.
    size_t begin, end;
    /// The frames whose predictions are kept. The others are context that an adjacent chunk covers.
    size_t firstFrame = 0, endFrame = SIZE_MAX;
  };

  /// The frames of a chunk, and how many of them at either end are context.
  struct Chunking {
    size_t frames, contextFrames;
  };

  double secondsOf(size_t frames) const {
    return static_cast<double>(frames * layout.hop()) / extractor.rate;
  }

  /// As in the pipeline, a sixth of a chunk at either end is context.
  Chunking chunkingOf(double seconds) const {
    auto framesOf = [&](double span) {
      return std::nearbyint(span * extractor.rate / layout.hop());
    };
    size_t fewest = layout.shapeFor(1).front() / layout.hop() + 3;
    if (framesOf(seconds) < fewest || framesOf(seconds) > maxFrames)
      throw badInput("chunk_length_s is {:g}, and must be from {:g} to {:g}, the seconds of "
                     "max_seq_length",
                     seconds, secondsOf(fewest), secondsOf(maxFrames));
    return {static_cast<size_t>(framesOf(seconds)), static_cast<size_t>(framesOf(seconds / 6))};
  }

  std::vector<Chunk> cut(size_t samples) const {
    if (!chunking && layout.tokensOf(samples) <= maxFrames)
      return {{0, samples}};
    auto [chunkFrames, contextFrames] = chunking.value_or(
        Chunking{maxFrames, static_cast<size_t>(std::nearbyint(maxFrames / 6.0))});
    size_t hop = layout.hop(), step = (chunkFrames - 2 * contextFrames) * hop;
    std::vector<Chunk> chunks;
    for (size_t begin = 0, end = 0; end < samples; begin += step) {
      end = std::min(begin + chunkFrames * hop, samples);
      // The pipeline rounds a short last chunk to whole frames, and scales its context with it.
      auto length = static_cast<double>(end - begin);
      double frames = std::nearbyint(length * (1.0 / hop));
      auto context = static_cast<size_t>(std::nearbyint(contextFrames * hop / length * frames));
      if (layout.tokensOf(end - begin) > 0)
        chunks.push_back({begin, end, begin == 0 ? 0 : context,
                          static_cast<size_t>(frames) - (end == samples ? 0 : context)});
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
  WaveformSettings extractor;
  CtcVocabulary vocabulary;
  bool chunksAutomatically;
  /// Set by `chunk_length_s`.
  std::optional<Chunking> chunking;
};

} // namespace

std::unique_ptr<Task> createSpeechRecognition(const TaskModel &model, const RunOptions &options) {
  if (options.topK)
    throw badInput("--top_k has no meaning for speech recognition; drop the flag");
  if (hasDecoder(model.program()))
    return createTranscription(model, options);
  return std::make_unique<CtcRecognition>(model, options);
}

} // namespace kiln
