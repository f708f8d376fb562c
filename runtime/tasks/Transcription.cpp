// Works in rounds. Each takes the next window of up to a batch of recordings, and decodes them side
// by side, so that a step reads the decoder's weights once for all. In a recording of several
// windows, the last timestamp of one says where the next starts.
#include "runtime/tasks/Transcription.h"

#include "runtime/data/Row.h"
#include "runtime/media/LogMel.h"
#include "runtime/media/Sound.h"
#include "runtime/tasks/Decoder.h"
#include "runtime/tasks/LoadedModel.h"
#include "runtime/tasks/SearchRules.h"
#include "runtime/tasks/Speech.h"

#include <deque>
#include <utility>

namespace kiln {
namespace {

/// A row of the encoder, and so a step of the timestamps, spans this many frames.
constexpr size_t framesPerRow = 2;

struct Recording {
  /// The bands of each frame in turn.
  std::vector<float> features;
  size_t frames = 0, nextFrame = 0;
  bool isTimed = false;
  std::optional<int32_t> language;
  std::vector<int32_t> words;

  bool isDone() const { return nextFrame >= frames; }
};

ProcessorConfig readSearchConfig(const LoadedModel &model) {
  ProcessorConfig config(model.processorFiles(), "generation_config.json");
  return config.isEmpty() ? ProcessorConfig(model.processorFiles(), "config.json") : config;
}

LogMel::Settings readMelSettings(const LoadedModel &model, uint32_t bands, size_t windowFrames) {
  ProcessorConfig config(model.processorFiles(), "preprocessor_config.json", "feature_extractor");
  config.require("feature_size", bands);
  config.require("dither", 0);
  LogMel::Settings settings{config.getSize("sampling_rate", 16000, maxSamplingRate), bands,
                            config.getSize("n_fft", 400, 1 << 13),
                            config.getSize("hop_length", 160, 1 << 13)};
  if (config.getSize("chunk_length", 30, 3600) * uint64_t{settings.rate} / settings.hop !=
      windowFrames)
    throw config.refusal("chunk_length", fmt::format("the seconds of {} frames", windowFrames));
  if (settings.window < 2)
    throw config.refusal("n_fft", "at least 2");
  return settings;
}

class Transcription final : public SpeechTask {
public:
  explicit Transcription(const LoadedModel &model)
      : tokenizer(model.tokenizer()), layout(model.feed().requireSignals()),
        windowFrames(layout.shapeFor(1).back()),
        settings(readMelSettings(model, layout.shapeFor(1).front(), windowFrames)), mel(settings),
        rules(readSearchConfig(model), model.program().model->vocabulary_size) {}

  Request prepare(const nlohmann::json &row, std::string_view) override {
    auto recording = std::make_shared<Recording>();
    bool namesLanguage = row.contains("language") && !row["language"].is_null();
    recording->language =
        namesLanguage ? rules.languageNamed(textOf(row, "language")) : rules.givenLanguage();
    const std::string &path = textOf(row, "audio");
    recording->features = mel.compute(readSound(path, settings.rate), windowFrames);
    recording->frames = recording->features.size() / settings.bands;
    recording->isTimed = recording->frames > windowFrames || rules.wantsTimestamps();
    if (recording->isTimed && !rules.knowsTimestamps())
      throw badInput("the recording '{}' needs timestamps to join its windows, but the model's "
                     "generation_config.json has no no_timestamps_token_id",
                     path);
    prepared = recording;
    return {{}, [this, recording](Outputs) { return fieldsOf(*recording); }};
  }

  void run(LoadedModel &model, const JobSource &source) override {
    Decoder decoder(model);
    // A bad line has a job and no recording.
    std::deque<std::pair<Job, std::shared_ptr<Recording>>> jobs;
    std::vector<Recording *> open;
    auto admit = [&](std::optional<Job> job) {
      if (job && prepared)
        open.push_back(prepared.get());
      if (job)
        jobs.emplace_back(std::move(*job), std::exchange(prepared, nullptr));
      return job.has_value();
    };
    constexpr size_t maxWaitingJobs = 1024;
    while (!jobs.empty() || admit(source(/*wait=*/true))) {
      while (open.size() < decoder.slots() && jobs.size() < maxWaitingJobs &&
             admit(source(/*wait=*/false))) {
      }
      if (!open.empty())
        transcribeWindows(decoder, open);
      std::erase_if(open, std::mem_fn(&Recording::isDone));
      for (; !jobs.empty() && (!jobs[0].second || jobs[0].second->isDone()); jobs.pop_front())
        jobs.front().first.finish({});
    }
  }

private:
  std::string fieldsOf(const Recording &recording) const {
    std::string text = quoteJson(tokenizer.decode(recording.words, /*skipSpecial=*/true));
    std::string code = rules.codeOf(recording.language.value_or(-1));
    return fmt::format(R"("text": {}{})", text,
                       code.empty() ? "" : R"(, "language": )" + quoteJson(code));
  }

  Sequence nextWindow(const Recording &recording) const {
    std::span rest = std::span(recording.features).subspan(recording.nextFrame * settings.bands);
    std::vector<float> window(windowFrames * settings.bands);
    std::copy_n(rest.begin(), std::min(rest.size(), window.size()), window.begin());
    return layout.sequenceOf(std::move(window));
  }

  void transcribeWindows(Decoder &decoder, std::span<Recording *const> batch) const {
    std::vector<Sequence> windows;
    for (const Recording *recording : batch)
      windows.push_back(nextWindow(*recording));
    decoder.start(std::move(windows));
    std::vector<std::vector<int32_t>> news(batch.size(), {rules.startToken()}), texts(batch.size());
    std::vector<std::vector<float>> logits = decoder.extend(news);

    std::vector<size_t> room(batch.size());
    for (size_t slot = 0; slot < batch.size(); ++slot) {
      Recording &recording = *batch[slot];
      if (!recording.language && rules.detectsLanguage())
        recording.language = rules.likeliestLanguage(logits[slot]);
      news[slot] = rules.prompt(recording.language, recording.isTimed);
      room[slot] = std::min(rules.maxTokens(), decoder.positions() - news[slot].size() - 1);
    }
    for (bool isOpen = true; std::exchange(isOpen, false);) {
      std::vector<std::vector<float>> next = decoder.extend(news);
      for (size_t slot = 0; slot < batch.size(); ++slot) {
        if (!std::exchange(news[slot], {}).empty())
          logits[slot] = std::move(next[slot]);
        if (texts[slot].size() >= room[slot])
          continue;
        int32_t token = rules.choose(logits[slot], texts[slot], batch[slot]->isTimed);
        if (token == rules.endToken())
          room[slot] = 0;
        else
          texts[slot].push_back(token);
        if (texts[slot].size() < room[slot])
          news[slot] = {token};
        isOpen |= !news[slot].empty();
      }
    }
    for (size_t slot = 0; slot < batch.size(); ++slot)
      advance(*batch[slot], texts[slot]);
  }

  /// Two timestamps in a row end a segment. What follows the last such pair was cut off by the end
  /// of the window, unless a timestamp closes it, and the next window hears it again.
  void advance(Recording &recording, std::span<const int32_t> text) const {
    auto isTime = [&](int32_t token) { return token >= rules.firstTimestamp(); };
    auto pair = std::adjacent_find(text.rbegin(), text.rend(), [&](int32_t second, int32_t first) {
      return isTime(first) && isTime(second);
    });
    size_t frames = windowFrames;
    if (pair != text.rend() && (pair == text.rbegin() || !isTime(text.back())) &&
        pair[1] > rules.firstTimestamp()) {
      frames = (pair[1] - rules.firstTimestamp()) * framesPerRow;
      text = text.first(text.rend() - pair);
    }
    std::ranges::remove_copy_if(text, std::back_inserter(recording.words), isTime);
    recording.nextFrame += frames;
    if (recording.isDone())
      recording.features = std::vector<float>();
  }

  const Tokenizer &tokenizer;
  const SignalLayout &layout;
  size_t windowFrames;
  LogMel::Settings settings;
  LogMel mel;
  SearchRules rules;
  /// The recording of the row that was last prepared, until its job is taken.
  std::shared_ptr<Recording> prepared;
};

} // namespace

std::unique_ptr<Task> createTranscription(const LoadedModel &model) {
  return std::make_unique<Transcription>(model);
}

} // namespace kiln
