// Follows `generate` of WhisperForConditionalGeneration with one beam, and its logits processors.
#include "runtime/tasks/SearchRules.h"

#include "runtime/text/Languages.h"

#include <algorithm>
#include <cmath>

namespace kiln {

static constexpr float forbidden = -INFINITY;

SearchRules::SearchRules(const ProcessorConfig &config, uint32_t vocabulary)
    : languages(config.get("lang_to_id", std::map<std::string, int32_t>())),
      suppressed(config.get("suppress_tokens", std::vector<int32_t>())),
      suppressedFirst(config.get("begin_suppress_tokens", std::vector<int32_t>())),
      maxText(config.get("max_new_tokens", config.get("max_length", SIZE_MAX))),
      latestFirstTimestamp(config.get("max_initial_timestamp_index", vocabulary)),
      alwaysTimed(config.get("return_timestamps", false)) {
  for (const char *key : {"no_speech_threshold", "logprob_threshold", "compression_ratio_threshold",
                          "bad_words_ids", "sequence_bias"})
    config.require(key, nullptr);
  config.require("condition_on_prev_tokens", false);
  config.require("repetition_penalty", 1);
  config.require("no_repeat_ngram_size", 0);
  if (config.get("num_beams", 1) > 1 || config.get("do_sample", false))
    warn("the model's generation config asks for beams or sampling; Kiln searches greedily");

  auto isUnknown = [&](int32_t token) { return static_cast<uint32_t>(token) >= vocabulary; };
  auto check = [&](const char *key, int32_t token) {
    if (isUnknown(token))
      throw config.refusal(key, fmt::format("ids below the vocabulary's size, {}", vocabulary));
    return token;
  };
  auto tokenOf = [&](const char *key) {
    bool isList = config.at(key).is_array() && config.at(key).size() == 1;
    return check(key, isList ? config.get(key, std::vector{-1}).front() : config.get(key, -1));
  };
  start = tokenOf("decoder_start_token_id");
  end = tokenOf("eos_token_id");
  if (!config.at("no_timestamps_token_id").is_null())
    noTimestamps = tokenOf("no_timestamps_token_id");
  for (const auto &entry : languages)
    check("lang_to_id", entry.second);
  std::erase_if(suppressed, isUnknown);
  std::erase_if(suppressedFirst, isUnknown);
  readPrompt(config);
}

void SearchRules::readPrompt(const ProcessorConfig &config) {
  auto tasks = config.get("task_to_id", std::map<std::string, int32_t>());
  if (tasks.contains("transcribe"))
    defaultTask = {tasks["transcribe"]};
  if (!config.at("language").is_null()) {
    language = languageNamed(config.get<std::string>("language", ""));
    task = defaultTask;
  }
  if (auto name = config.get<std::string>("task", ""); !name.empty()) {
    if (!tasks.contains(name))
      throw config.refusal("task", "a key of task_to_id");
    task = {tasks[name]};
  }
  if (language || !task.empty())
    return;
  // The older spelling: each position's token, with null for a language that is to be detected.
  for (const Json &forced : config.get("forced_decoder_ids", std::vector<Json>())) {
    if (!forced.is_array() || forced.size() != 2 ||
        !(forced[1].is_null() || forced[1].is_number_integer()))
      throw config.refusal("forced_decoder_ids", "pairs of a position and an id");
    if (forced[0] == 1 && !forced[1].is_null() && !languages.empty())
      language = forced[1];
    else if (!forced[1].is_null() && forced[1] != noTimestamps.value_or(-1))
      task.push_back(forced[1]);
  }
}

int32_t SearchRules::languageNamed(const std::string &name) const {
  if (languages.empty())
    throw badInput("the model has no choice of language, so it cannot be given '{:.80}'", name);
  std::string code = languageCode(name);
  for (const std::string &token : {code, "<|" + code + "|>"})
    if (languages.contains(token))
      return languages.at(token);
  throw badInput("the model does not know the language '{:.80}'; give a code such as 'en'", name);
}

std::string SearchRules::codeOf(int32_t token) const {
  for (const auto &[spelling, id] : languages)
    if (id == token && spelling.size() > 4)
      return spelling.substr(2, spelling.size() - 4);
  return "";
}

int32_t SearchRules::likeliestLanguage(std::span<const float> logits) const {
  return std::ranges::max_element(languages, {}, [&](auto &entry) { return logits[entry.second]; })
      ->second;
}

std::vector<int32_t> SearchRules::prompt(std::optional<int32_t> spoken, bool isTimed) const {
  std::vector<int32_t> tokens = task.empty() && spoken ? defaultTask : task;
  if (spoken)
    tokens.insert(tokens.begin(), *spoken);
  if (noTimestamps && !isTimed)
    tokens.push_back(*noTimestamps);
  return tokens;
}

/// Text starts with a timestamp. Then they come in pairs, an end and a start, and never go back.
void SearchRules::applyTimestampRules(std::span<float> logits,
                                      std::span<const int32_t> text) const {
  std::span<float> words = logits.first(firstTimestamp()), times = logits.subspan(words.size());
  auto isTime = [&](int32_t token) { return token >= firstTimestamp(); };
  logits[*noTimestamps] = forbidden;
  bool followsTime = !text.empty() && isTime(text.back());
  bool endsSegment = followsTime && text.size() > 1 && !isTime(text[text.size() - 2]);
  if (followsTime)
    std::ranges::fill(endsSegment ? logits.first(end) : times, forbidden);
  if (auto last = std::find_if(text.rbegin(), text.rend(), isTime); last != text.rend())
    std::ranges::fill(times.first(*last - firstTimestamp() + !endsSegment), forbidden);
  if (text.empty()) {
    std::ranges::fill(words, forbidden);
    std::ranges::fill(times.subspan(std::min(latestFirstTimestamp + 1, times.size())), forbidden);
  }
  // Their probability is spread over many neighbours, so they win if together they do.
  float bestWord = std::ranges::max(words);
  double odds = 0;
  for (float logit : times)
    odds += std::exp(double{logit} - bestWord);
  if (odds > 1)
    std::ranges::fill(words, forbidden);
}

int32_t SearchRules::choose(std::span<float> logits, std::span<const int32_t> text,
                            bool isTimed) const {
  for (int32_t token : suppressed)
    logits[token] = forbidden;
  for (int32_t token : text.empty() ? suppressedFirst : std::span<const int32_t>())
    logits[token] = forbidden;
  if (isTimed)
    applyTimestampRules(logits, text);
  return static_cast<int32_t>(std::ranges::max_element(logits) - logits.begin());
}

} // namespace kiln
