// An unknown key or a value of the wrong type is an error. A null counts as an absent key.
#include "runtime/api/JsonOptions.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <fmt/ranges.h>

namespace kiln {
namespace {

class OptionReader {
public:
  explicit OptionReader(const Json &object) : object(object) {
    if (!object.is_object())
      throw badInput("the options must be a JSON object, not {}", object.type_name());
  }

  template <typename T>
  void read(const char *key, T &field) {
    known.emplace_back(key);
    if (auto found = object.find(key); found != object.end() && !found->is_null())
      convert(*found, key, field);
  }

  /// `user` names what the options are for in the error.
  void rejectUnknownKeys(std::string_view user) const {
    for (const auto &[key, value] : object.items())
      if (std::ranges::count(known, key) == 0)
        throw badInput("'{:.80}' is not an option for {}, which has {}", key, user,
                       known.empty() ? "none" : fmt::format("{}", fmt::join(known, ", ")));
  }

private:
  static void convert(const Json &value, const char *key, HubFlags::Token &field) {
    if (value.is_boolean())
      field = value.get<bool>();
    else if (value.is_string())
      field = value.get<std::string>();
    else
      throw badInput("the option '{}' takes a string, true or false", key);
  }

  template <typename T>
  static void convert(const Json &value, const char *key, std::optional<T> &field) {
    convert(value, key, field.emplace());
  }

  template <typename T>
  static void convert(const Json &value, const char *key, T &field) {
    auto require = [&](bool holds, std::string_view wanted) {
      if (!holds)
        throw badInput("the option '{}' takes {}, not {:.80}", key, wanted, value.dump());
    };
    if constexpr (std::is_same_v<T, bool>) {
      require(value.is_boolean(), "true or false");
    } else if constexpr (std::is_integral_v<T>) {
      uint64_t most = std::numeric_limits<T>::max();
      require(value.is_number_unsigned() && value.get<uint64_t>() <= most,
              fmt::format("a whole number from 0 to {}", most));
    } else if constexpr (std::is_floating_point_v<T>) {
      require(value.is_number(), "a number");
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      require(value.is_array() && std::ranges::all_of(value, &Json::is_string),
              "a list of strings");
    } else {
      require(value.is_string(), "a string");
    }
    value.get_to(field);
  }

  const Json &object;
  std::vector<std::string_view> known;
};

void readResources(OptionReader &reader, Resources &resources) {
  reader.read("threads", resources.threads);
  reader.read("device", resources.gpu);
}

void readQuestionOptions(OptionReader &reader, RunOptions &options) {
  reader.read("doc_stride", options.answers.docStride);
  reader.read("n_best_size", options.answers.nBestSize);
  reader.read("max_answer_length", options.answers.maxAnswerLength);
  reader.read("version_2_with_negative", options.answers.version2WithNegative);
  reader.read("pipeline", options.pipeline.isOn);
  if (options.pipeline.isOn)
    reader.read("align_to_words", options.pipeline.alignToWords);
  else
    reader.read("null_score_diff_threshold", options.answers.nullScoreDiffThreshold);
}

void readEntityOptions(OptionReader &reader, RunOptions &options) {
  constexpr std::array<std::string_view, 5> strategies{"none", "simple", "first", "average", "max"};
  reader.read("ignore_labels", options.pipeline.ignoreLabels);
  reader.read("aggregation_strategy", options.aggregationStrategy);
  if (const std::string &name = options.aggregationStrategy;
      !name.empty() && std::ranges::count(strategies, name) == 0)
    throw badInput("the option 'aggregation_strategy' cannot be '{:.80}'; the values are {}", name,
                   fmt::join(strategies, ", "));
}

void readSpeechOptions(OptionReader &reader, RunOptions &options) {
  reader.read("num_beams", options.speech.numBeams);
  reader.read("chunk_length_s", options.speech.chunkLengthS);
  reader.read("pipeline", options.pipeline.isOn);
}

} // namespace

void readLoadOptions(const Json &object, RunOptions &options) {
  OptionReader reader(object);
  readResources(reader, options.resources);
  reader.read("model_name_or_path", options.modelNameOrPath);
  reader.read("tokenizer_name", options.tokenizerName);
  reader.read("revision", options.hub.revision);
  reader.read("subfolder", options.hub.subfolder);
  reader.read("cache_dir", options.hub.cacheDir);
  reader.read("token", options.hub.token);
  reader.read("local_files_only", options.hub.localFilesOnly);
  reader.read("max_seq_length", options.maxSeqLength);
  reader.read("ignore_mismatched_sizes", options.ignoreMismatchedSizes);
  reader.read("seed", options.seed);
  options.hasSeed = object.contains("seed");
  reader.read("sentence_settings", options.sentenceSettings);
  reader.rejectUnknownKeys("loading");
}

Resources readResourceOptions(const Json &object) {
  OptionReader reader(object);
  Resources resources;
  readResources(reader, resources);
  reader.rejectUnknownKeys("`kiln.optimize`");
  return resources;
}

void readAnswerOptions(const Json &object, std::string_view task, RunOptions &options) {
  OptionReader reader(object);
  if (task == "feature-extraction" || task == "text-classification")
    reader.read("prompt", options.prompt);
  if (task == "token-classification")
    readEntityOptions(reader, options);
  else if (task == "automatic-speech-recognition")
    readSpeechOptions(reader, options);
  else if (task == "image-feature-extraction")
    reader.read("pool", options.pool);
  else if (task != "feature-extraction")
    reader.read("top_k", options.topK);
  if (task.starts_with("squad"))
    readQuestionOptions(reader, options);
  if (task == "fill-mask") {
    reader.read("pipeline", options.pipeline.isOn);
    reader.read("targets", options.pipeline.targets);
  }
  reader.rejectUnknownKeys(task);
  if (options.topK == 0U)
    throw badInput("the option 'top_k' must be at least 1");
}

} // namespace kiln
