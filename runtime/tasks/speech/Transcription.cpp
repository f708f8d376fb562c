// Speech recognition with Whisper. Each round takes the next window from a batch of audio inputs
// and decodes them together, so that a step reads the decoder's weights once. In audio that spans
// several windows, the last timestamp of one window gives the start of the next.
#include "runtime/tasks/speech/Speech.h"

#include "runtime/engine/Decoder.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/media/Audio.h"
#include "runtime/io/media/FeatureExtractors.h"
#include "runtime/io/media/MediaFile.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/tasks/speech/Search.h"
#include "runtime/tasks/speech/TranscriptText.h"

#include <deque>
#include <utility>

namespace kiln {
namespace {

/// The number of spectrogram frames per encoder position, and so per timestamp step.
constexpr size_t framesPerRow = 2;

struct AudioInput {
  /// The log-mel spectrogram, as [frames, bands].
  std::vector<float> features;
  size_t frames = 0, nextFrame = 0, nextWindow = 0;
  bool hasTimestamps = false;
  TranscriptPrompt prompt;
  /// The generated tokens, including timestamps.
  std::vector<int32_t> tokens;

  bool isDone() const { return nextFrame >= frames; }
};

std::optional<std::string> findText(const nlohmann::json &row, const char *key) {
  if (!row.contains(key) || row[key].is_null())
    return std::nullopt;
  return textOf(row, key);
}

/// The pipeline's default. `generate` itself defaults to greedy search.
constexpr uint32_t pipelineBeams = 5;

class Transcription final : public SpeechTask {
public:
  Transcription(const TaskModel &model, const RunOptions &options)
      : tokenizer(model.tokenizer()), layout(model.feed().requireSignals()),
        windowFrames(layout.shapeFor(1).back()),
        settings(
            readWhisperExtractor(model.processorFiles(), layout.shapeFor(1).front(), windowFrames)),
        mel(settings), config(model.processorFiles(), model.program().model->vocabulary_size,
                              options.pipeline.isOn ? pipelineBeams : 1) {
    if (options.speech.chunkLengthS != 0)
      throw badInput(
          "chunk_length_s is for Wav2Vec2. Whisper takes audio of any length without it");
    config.beams.count = options.speech.numBeams.value_or(config.beams.count);
    if (config.beams.count < 1 || config.beams.count > BeamSettings::maxCount)
      throw badInput("num_beams is {}, and must be from 1 to {}", config.beams.count,
                     BeamSettings::maxCount);
  }

  Request prepare(const nlohmann::json &row, std::string_view) override {
    auto audio = std::make_shared<AudioInput>();
    const std::string &path = textOf(row, "audio");
    audio->features = mel.compute(readAudio(path, settings.rate), windowFrames);
    audio->frames = audio->features.size() / settings.melBins;
    audio->hasTimestamps = audio->frames > windowFrames || config.returnsTimestamps;
    if (audio->hasTimestamps && !config.noTimestamps)
      throw badInput("the audio '{}' needs timestamps to join its windows, but the model's "
                     "generation_config.json has no no_timestamps_token_id",
                     describeMedia(path));
    audio->prompt =
        config.promptFor(findText(row, "language"), findText(row, "task"), audio->hasTimestamps);
    prepared = audio;
    return {{}, [this, audio](Outputs) { return fieldsOf(*audio); }};
  }

  void run(TaskModel &model, const JobSource &source, const UrgentJobs &) override {
    Decoder decoder(model);
    // A bad line has a job but no audio.
    std::deque<std::pair<Job, std::shared_ptr<AudioInput>>> jobs;
    std::vector<AudioInput *> open;
    auto admit = [&](std::optional<Job> job) {
      if (job && prepared)
        open.push_back(prepared.get());
      if (job)
        jobs.emplace_back(std::move(*job), std::exchange(prepared, nullptr));
      return job.has_value();
    };
    constexpr size_t maxWaitingJobs = 1024;
    auto hasRoomForAudio = [&] {
      constexpr size_t maxOpenBytes = 64 << 20;
      size_t bytes = 0;
      for (const auto &[job, audio] : jobs)
        bytes += audio ? audio->features.size() * sizeof(float) : 0;
      return bytes < maxOpenBytes;
    };
    while (!jobs.empty() || admit(source(/*wait=*/true))) {
      while (open.size() < decoder.slots() && jobs.size() < maxWaitingJobs && hasRoomForAudio() &&
             admit(source(/*wait=*/false))) {
      }
      if (!open.empty())
        transcribeWindows(decoder, open);
      for (auto &[job, audio] : jobs)
        if (audio && job.isCancelled && *job.isCancelled)
          audio->nextFrame = audio->frames;
      std::erase_if(open, std::mem_fn(&AudioInput::isDone));
      for (; !jobs.empty() && (!jobs[0].second || jobs[0].second->isDone()); jobs.pop_front())
        jobs.front().first.finish({});
    }
  }

private:
  std::string fieldsOf(const AudioInput &audio) const {
    const std::vector<int32_t> &prompt = audio.prompt.tokens;
    std::string text = quoteJson(decodeTranscript(audio.tokens, tokenizer, config));
    std::string code = prompt.empty() ? "" : config.codeOf(prompt.front());
    return fmt::format(R"("text": {}{})", text,
                       code.empty() ? "" : R"(, "language": )" + quoteJson(code));
  }

  Sequence nextWindow(const AudioInput &audio) const {
    std::span rest = std::span(audio.features).subspan(audio.nextFrame * settings.melBins);
    std::vector<float> window(windowFrames * settings.melBins);
    std::copy_n(rest.begin(), std::min(rest.size(), window.size()), window.begin());
    return layout.sequenceOf(std::move(window));
  }

  void transcribeWindows(Decoder &decoder, std::span<AudioInput *const> batch) const {
    std::vector<Sequence> windows;
    for (const AudioInput *audio : batch)
      windows.push_back(nextWindow(*audio));
    decoder.start(std::move(windows));
    std::vector<std::vector<int32_t>> prompts(batch.size(), {config.start});
    std::vector<std::vector<float>> logits = decoder.extend(prompts);

    std::vector<LogitsProcessor> processors;
    for (size_t slot = 0; slot < batch.size(); ++slot) {
      AudioInput &audio = *batch[slot];
      std::vector<int32_t> &prompt = audio.prompt.tokens;
      if (std::exchange(audio.prompt.detectsLanguage, false))
        prompt.insert(prompt.begin(), config.detectLanguage(logits[slot]));
      prompts[slot] = prompt;
      LogitsProcessor::Window window{audio.nextWindow++, 1 + prompt.size(), audio.hasTimestamps};
      processors.emplace_back(config, window, decoder.positions());
    }
    std::vector<std::vector<float>> prompted = decoder.extend(prompts);
    for (size_t slot = 0; slot < batch.size(); ++slot)
      if (!prompts[slot].empty())
        logits[slot] = std::move(prompted[slot]);

    std::vector<std::vector<int32_t>> texts =
        generateTokens(decoder, config.beams, processors, std::move(logits));
    for (size_t slot = 0; slot < batch.size(); ++slot)
      advance(*batch[slot], texts[slot]);
  }

  /// Two consecutive timestamps end a segment. Unless a timestamp closes it, the text after the
  /// last such pair was cut off by the end of the window, and the next window transcribes it again.
  void advance(AudioInput &audio, std::span<const int32_t> text) const {
    auto isTime = [&](int32_t token) { return token >= config.firstTimestamp(); };
    auto pair = std::adjacent_find(text.rbegin(), text.rend(), [&](int32_t second, int32_t first) {
      return isTime(first) && isTime(second);
    });
    size_t frames = windowFrames;
    if (pair != text.rend() && (pair == text.rbegin() || !isTime(text.back())) &&
        pair[1] > config.firstTimestamp()) {
      frames = (pair[1] - config.firstTimestamp()) * framesPerRow;
      text = text.first(text.rend() - pair);
    }
    audio.tokens.insert(audio.tokens.end(), text.begin(), text.end());
    audio.nextFrame += frames;
    if (audio.isDone())
      audio.features = std::vector<float>();
  }

  const Tokenizer &tokenizer;
  const SignalLayout &layout;
  size_t windowFrames;
  LogMel::Settings settings;
  LogMel mel;
  GenerationConfig config;
  /// The audio of the most recently prepared row, until its job is taken.
  std::shared_ptr<AudioInput> prepared;
};

} // namespace

std::unique_ptr<Task> createTranscription(const TaskModel &model, const RunOptions &options) {
  return std::make_unique<Transcription>(model, options);
}

} // namespace kiln
