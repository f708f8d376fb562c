// Normalizes answers with Python's definitions of case, word and whitespace, and scores them.
#include "runtime/tasks/qa/SquadMetrics.h"

#include "runtime/io/tokenizer/Unicode.h"
#include "runtime/io/tokenizer/Utf8.h"

namespace kiln {
namespace {

using AnswerWords = std::vector<std::u32string>;

struct AnswerScore {
  double exact = 0, f1 = 0;
};

std::u32string lowerCaseWithoutPunctuation(std::string_view text) {
  std::u32string codes, lowered;
  for (size_t position = 0; position < text.size();)
    codes += readCodePoint(text, position);
  for (size_t i = 0; i < codes.size(); ++i) {
    if (codes[i] == U'Σ' && i > 0 && isCased(codes[i - 1]) && !isCased(codes[i + 1]))
      lowered += U'ς';
    else if (codes[i] >= 0x80 || !isPunctuation(codes[i]))
      lowered += lowerCase(codes[i]);
  }
  return lowered;
}

void blankArticles(std::u32string &text) {
  for (size_t begin = 0, end = 0; begin < text.size(); begin = ++end) {
    while (end < text.size() && isLetterOrNumber(text[end]))
      ++end;
    std::u32string_view word(text.data() + begin, end - begin);
    if (word == U"a" || word == U"an" || word == U"the")
      text.replace(begin, word.size(), word.size(), U' ');
  }
}

double wordF1(AnswerWords predicted, AnswerWords gold) {
  std::ranges::sort(predicted);
  std::ranges::sort(gold);
  AnswerWords shared;
  std::ranges::set_intersection(predicted, gold, std::back_inserter(shared));
  return shared.empty() ? 0 : 2.0 * shared.size() / (predicted.size() + gold.size());
}

/// The best score over the gold answers. Version 2 drops gold answers that have no words, and if
/// none is left, counts an empty prediction as correct.
AnswerScore scoreOf(const PredictedAnswer &prediction, bool version2) {
  AnswerWords predicted = normalizeAnswer(prediction.text);
  std::optional<AnswerScore> best;
  for (const GoldAnswer &answer : prediction.gold) {
    AnswerWords gold = normalizeAnswer(answer.text);
    if (version2 && gold.empty())
      continue;
    AnswerScore before = best.value_or(AnswerScore());
    best = {std::max<double>(before.exact, predicted == gold),
            std::max(before.f1, wordF1(predicted, gold))};
  }
  double isEmpty = predicted.empty();
  return best.value_or(AnswerScore{isEmpty, isEmpty});
}

struct ScoreSum {
  AnswerScore sum;
  double count = 0;

  void add(const AnswerScore &score) {
    sum = {sum.exact + score.exact, sum.f1 + score.f1};
    ++count;
  }
  double exact() const { return 100 * sum.exact / count; }
  double f1() const { return 100 * sum.f1 / count; }
};

struct ScoredAnswer {
  const PredictedAnswer *prediction;
  AnswerScore score;
};

/// Starts by predicting "no answer" everywhere, and adds the answers in order of their null odds.
void addBestThreshold(std::vector<Metric> &metrics, const std::string &name,
                      std::span<const ScoredAnswer> byOdds, double AnswerScore::*measure,
                      double unanswerable) {
  double total = unanswerable, best = total, threshold = 0;
  for (auto [prediction, score] : byOdds) {
    if (!prediction->gold.empty())
      total += score.*measure;
    else if (!prediction->text.empty())
      total -= 1;
    if (total > best) {
      best = total;
      threshold = prediction->nullOdds;
    }
  }
  metrics.push_back({name, 100 * best / byOdds.size()});
  metrics.push_back({name + "_thresh", threshold});
}

} // namespace

std::vector<std::u32string> normalizeAnswer(std::string_view answer) {
  std::u32string text = lowerCaseWithoutPunctuation(answer);
  blankArticles(text);
  AnswerWords words(1);
  for (char32_t code : text) {
    if (isWhitespace(code) || (code >= 0x1C && code <= 0x1F))
      words.emplace_back();
    else
      words.back() += code;
  }
  std::erase(words, U"");
  return words;
}

std::vector<Metric> squadMetrics(std::span<const PredictedAnswer> predictions) {
  ScoreSum all;
  for (const PredictedAnswer &prediction : predictions)
    all.add(scoreOf(prediction, /*version2=*/false));
  return {{"exact_match", all.exact()}, {"f1", all.f1()}};
}

std::vector<Metric> squadV2Metrics(std::span<const PredictedAnswer> predictions) {
  ScoreSum all, answerable, unanswerable;
  std::vector<ScoredAnswer> scored;
  for (const PredictedAnswer &prediction : predictions) {
    scored.push_back({&prediction, scoreOf(prediction, /*version2=*/true)});
    all.add(scored.back().score);
    (prediction.gold.empty() ? unanswerable : answerable).add(scored.back().score);
  }
  std::vector<Metric> metrics = {{"exact_match", all.exact()}};
  auto addPart = [&](const std::string &prefix, const ScoreSum &part) {
    if (part.count > 0)
      metrics.insert(metrics.end(), {{prefix + "exact", part.exact()},
                                     {prefix + "f1", part.f1()},
                                     {prefix + "total", part.count}});
  };
  addPart("", all);
  addPart("HasAns_", answerable);
  addPart("NoAns_", unanswerable);
  std::ranges::sort(scored, {}, [](const ScoredAnswer &answer) {
    return std::pair(answer.prediction->nullOdds, answer.prediction);
  });
  addBestThreshold(metrics, "best_exact", scored, &AnswerScore::exact, unanswerable.count);
  addBestThreshold(metrics, "best_f1", scored, &AnswerScore::f1, unanswerable.count);
  return metrics;
}

} // namespace kiln
