// Follows the searches, length limits and logits processors of Whisper's `generate` in
// `transformers`. All slots take each step together, so that a step reads the decoder's weights
// once.
#include "runtime/tasks/speech/Search.h"

#include "runtime/engine/Decoder.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace kiln {

static constexpr float forbidden = -INFINITY;

LogitsProcessor::LogitsProcessor(const GenerationConfig &config, Window window, size_t positions)
    : config(config), hasTimestamps(window.hasTimestamps) {
  size_t prompt = window.promptLength;
  auto afterPrompt = [&](size_t length) { return length - std::min(length, prompt); };
  minText = config.minNewTokens.value_or(afterPrompt(config.minLength));
  // `generate` raises max_length by the prompt's length, and does so again for each window.
  size_t raised = config.maxLength + (window.index + 1) * std::min(prompt, positions / 2 - 1);
  maxText = std::min(config.maxNewTokens.value_or(afterPrompt(raised)), afterPrompt(positions));
}

/// Text starts with a timestamp. After that, timestamps come in pairs (an end and a start) and
/// never decrease.
void LogitsProcessor::applyTimestampRules(std::span<float> scores,
                                          std::span<const int32_t> text) const {
  int32_t firstTime = config.firstTimestamp();
  std::span<float> words = scores.first(firstTime), times = scores.subspan(firstTime);
  auto isTime = [&](int32_t token) { return token >= firstTime; };
  scores[*config.noTimestamps] = forbidden;
  bool followsTime = !text.empty() && isTime(text.back());
  bool endsSegment = followsTime && text.size() > 1 && !isTime(text[text.size() - 2]);
  if (followsTime)
    std::ranges::fill(endsSegment ? scores.first(config.end) : times, forbidden);
  if (auto last = std::find_if(text.rbegin(), text.rend(), isTime); last != text.rend())
    std::ranges::fill(times.first(*last - firstTime + !endsSegment), forbidden);
  if (text.empty()) {
    std::ranges::fill(words, forbidden);
    std::ranges::fill(times.subspan(std::min(config.latestFirstTimestamp + 1, times.size())),
                      forbidden);
  }
  // A timestamp's probability is spread over many adjacent tokens, so a timestamp is forced if
  // their total probability exceeds that of the best text token.
  float bestWord = std::ranges::max(words);
  double odds = 0;
  for (float score : times)
    odds += std::exp(double{score} - bestWord);
  if (odds > 1)
    std::ranges::fill(words, forbidden);
}

void LogitsProcessor::apply(std::span<float> scores, std::span<const int32_t> text) const {
  if (text.size() < minText)
    scores[config.end] = forbidden;
  for (int32_t token : config.suppressed)
    scores[token] = forbidden;
  for (int32_t token : text.empty() ? config.suppressedFirst : std::span<const int32_t>())
    scores[token] = forbidden;
  if (hasTimestamps)
    applyTimestampRules(scores, text);
}

namespace {

/// Inserts into a list sorted by descending score, and keeps its `count` best items.
template <typename Scored>
void keepBest(std::vector<Scored> &best, size_t count, Scored item) {
  best.insert(std::ranges::upper_bound(best, item.score, std::greater(), &Scored::score),
              std::move(item));
  if (best.size() > count)
    best.pop_back();
}

void takeLogSoftmax(std::span<float> logits) {
  float peak = std::ranges::max(logits);
  double total = 0;
  for (float logit : logits)
    total += std::exp(logit - peak);
  auto logTotal = static_cast<float>(std::log(total));
  for (float &logit : logits)
    logit = logit - peak - logTotal;
}

/// The beam search of one slot.
class BeamSearch {
public:
  struct Beam {
    /// The sum of its tokens' log-probabilities.
    float score;
    std::vector<int32_t> text;
    Decoder::Branch branch;
    /// The next-token logits.
    std::vector<float> logits;
  };

  BeamSearch(const BeamSettings &settings, const LogitsProcessor &processor, Beam prompt)
      : settings(settings), processor(processor) {
    if (processor.maxTokens() > 0)
      running.push_back(std::move(prompt));
  }

  /// Extends the beams by one token, and returns them so that the decoder can process that token.
  /// The result is empty once the search is over.
  std::span<Beam> step() {
    std::vector<Candidate> candidates = findCandidates();
    std::vector<Beam> parents = std::exchange(running, {});
    ++length;
    for (size_t rank = 0; rank < candidates.size(); ++rank) {
      auto [score, parent, token] = candidates[rank];
      std::vector<int32_t> text = parents[parent].text;
      if (token != processor.endToken())
        text.push_back(token);
      bool ends = token == processor.endToken() || length == processor.maxTokens();
      if (ends && rank < settings.count)
        keepBest(finished, settings.count, {penalized(score, length), std::move(text)});
      else if (!ends && running.size() < settings.count)
        running.push_back({score, std::move(text), parents[parent].branch});
    }
    if (!running.empty() && !mayImprove())
      running.clear();
    return running;
  }

  std::vector<int32_t> bestText() const {
    return finished.empty() ? std::vector<int32_t>() : finished.front().text;
  }

private:
  struct Candidate {
    float score;
    size_t parent;
    int32_t token;
  };

  struct Hypothesis {
    float score;
    std::vector<int32_t> text;
  };

  /// Returns twice as many candidates as beams, so that enough continue even if every beam ends
  /// here.
  std::vector<Candidate> findCandidates() {
    size_t count = 2 * size_t{settings.count};
    std::vector<Candidate> best;
    float threshold = -INFINITY;
    for (size_t parent = 0; parent < running.size(); ++parent) {
      Beam &beam = running[parent];
      takeLogSoftmax(beam.logits);
      processor.apply(beam.logits, beam.text);
      for (int32_t token = 0; token < std::ssize(beam.logits); ++token) {
        if (float score = beam.score + beam.logits[token]; score > threshold) {
          keepBest(best, count, {score, parent, token});
          threshold = best.size() == count ? best.back().score : threshold;
        }
      }
    }
    return best;
  }

  float penalized(float score, size_t tokens) const {
    return score / static_cast<float>(std::pow(tokens, settings.lengthPenalty));
  }

  bool mayImprove() const {
    using enum BeamSettings::EarlyStopping;
    if (finished.size() < settings.count)
      return true;
    bool gainsByLength = settings.earlyStopping == Never && settings.lengthPenalty > 0;
    float bound = penalized(running.front().score, gainsByLength ? processor.maxTokens() : length);
    return settings.earlyStopping != Always && bound > finished.back().score;
  }

  const BeamSettings &settings;
  const LogitsProcessor &processor;
  /// Both are sorted by descending score.
  std::vector<Beam> running;
  std::vector<Hypothesis> finished;
  size_t length = 0;
};

std::vector<std::vector<int32_t>> searchWithBeams(Decoder &decoder, const BeamSettings &settings,
                                                  std::span<const LogitsProcessor> processors,
                                                  std::vector<std::vector<float>> logits) {
  std::vector<BeamSearch> searches;
  searches.reserve(processors.size());
  for (size_t slot = 0; slot < processors.size(); ++slot)
    searches.emplace_back(settings, processors[slot],
                          BeamSearch::Beam{0, {}, decoder.branchOf(slot), std::move(logits[slot])});
  std::vector<Decoder::Continuation> continuations;
  do {
    continuations.clear();
    for (BeamSearch &search : searches)
      for (BeamSearch::Beam &beam : search.step())
        continuations.push_back({beam.branch, beam.text.back(), beam.logits});
    decoder.extendBranches(continuations);
  } while (!continuations.empty());

  std::vector<std::vector<int32_t>> texts(searches.size());
  std::ranges::transform(searches, texts.begin(), &BeamSearch::bestText);
  return texts;
}

std::vector<std::vector<int32_t>> searchGreedily(Decoder &decoder,
                                                 std::span<const LogitsProcessor> processors,
                                                 std::vector<std::vector<float>> logits) {
  std::vector<std::vector<int32_t>> texts(processors.size());
  for (bool isOpen = true; std::exchange(isOpen, false);) {
    std::vector<std::vector<int32_t>> newTokens(processors.size());
    for (size_t slot = 0; slot < processors.size(); ++slot) {
      // A slot that got no token in the last step has no logits, and is done.
      std::vector<float> &scores = logits[slot];
      if (scores.empty() || processors[slot].maxTokens() == 0)
        continue;
      processors[slot].apply(scores, texts[slot]);
      auto token = static_cast<int32_t>(std::ranges::max_element(scores) - scores.begin());
      if (token == processors[slot].endToken())
        continue;
      texts[slot].push_back(token);
      if (texts[slot].size() < processors[slot].maxTokens()) {
        newTokens[slot] = {token};
        isOpen = true;
      }
    }
    logits = decoder.extend(newTokens);
  }
  return texts;
}

} // namespace

std::vector<std::vector<int32_t>> generateTokens(Decoder &decoder, const BeamSettings &beams,
                                                 std::span<const LogitsProcessor> processors,
                                                 std::vector<std::vector<float>> logits) {
  return beams.count == 1 ? searchGreedily(decoder, processors, std::move(logits))
                          : searchWithBeams(decoder, beams, processors, std::move(logits));
}

} // namespace kiln
