// Matches by carrying the set of positions that the steps so far can reach. Nothing is expanded and
// nothing backtracks, so the time is polynomial in the lengths of pattern and path.
#include "compiler/decisions/Pattern.h"

#include "runtime/base/EditDistance.h"
#include "runtime/base/Error.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>

namespace kiln {

/// Splits at each `separator` outside braces.
static std::vector<std::string_view> splitOutsideBraces(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  bool inBraces = false;
  size_t start = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '{' || text[i] == '}') {
      if (inBraces == (text[i] == '{'))
        throw badInput("braces must come in pairs and cannot nest");
      inBraces = !inBraces;
    } else if (text[i] == separator && !inBraces) {
      pieces.push_back(text.substr(start, i - start));
      start = i + 1;
    }
  }
  if (inBraces)
    throw badInput("a '{{' is not closed");
  pieces.push_back(text.substr(start));
  return pieces;
}

static std::optional<uint64_t> wholeNumber(std::string_view digits) {
  uint64_t number = 0;
  auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size())
    return std::nullopt;
  return number;
}

Pattern::Pattern(std::string_view text) : source(text) {
  if (text.size() > maxPatternLength)
    throw badInput("it is longer than the limit of {} bytes", maxPatternLength);
  if (std::ranges::any_of(text, [](unsigned char letter) { return letter < ' '; }))
    throw badInput("it holds a control character");
  for (std::string_view part : splitOutsideBraces(text, '.'))
    addPart(part);
}

void Pattern::addPart(std::string_view part) {
  if (part.empty())
    throw badInput("it has an empty part; \"**\" names the whole model");
  if (part == "*" || part == "**") {
    steps.push_back({.kind = part == "*" ? Step::OnePart : Step::AnyParts});
    return;
  }
  if (part.find('*') != std::string_view::npos)
    throw badInput("'*' and '**' stand for whole parts between dots; within a part, list the "
                   "choices, as in {{q,k,v}}_lin");
  for (size_t open; (open = part.find('{')) != std::string_view::npos;) {
    size_t close = part.find('}');
    steps.push_back({.words = {std::string(part.substr(0, open))}});
    addAlternatives(part.substr(open + 1, close - open - 1));
    part.remove_prefix(close + 1);
  }
  steps.push_back({.words = {std::string(part) + '.'}});
}

void Pattern::addAlternatives(std::string_view list) {
  Step &step = steps.emplace_back();
  for (std::string_view item : splitOutsideBraces(list, ',')) {
    size_t first = item.find_first_not_of(' ');
    if (first == std::string_view::npos)
      throw badInput("a choice between braces is empty");
    item = item.substr(first, item.find_last_not_of(' ') + 1 - first);
    size_t dots = item.find("..");
    if (dots == std::string_view::npos) {
      step.words.emplace_back(item);
      continue;
    }
    std::optional<uint64_t> low = wholeNumber(item.substr(0, dots));
    std::optional<uint64_t> high = wholeNumber(item.substr(dots + 2));
    if (!low || !high || *low > *high)
      throw badInput("'{}' is not a rising range of numbers, such as 0..5", item);
    step.numbers.push_back({*low, *high});
  }
}

void Pattern::Step::markEnds(std::string_view path, size_t start, std::vector<bool> &ends) const {
  if (kind == AnyParts)
    ends[start] = true;
  for (size_t end = start + 1; kind != Alternatives && end <= path.size(); ++end) {
    if (path[end - 1] != '.')
      continue;
    ends[end] = true;
    if (kind == OnePart)
      break;
  }
  for (const std::string &word : words)
    if (path.substr(start).starts_with(word))
      ends[start + word.size()] = true;
  for (size_t end = start + 1; !numbers.empty() && end <= path.size(); ++end) {
    std::optional<uint64_t> number = wholeNumber(path.substr(start, end - start));
    if (!number)
      break;
    for (NumberRange range : numbers)
      if (range.first <= *number && *number <= range.last)
        ends[end] = true;
  }
}

bool Pattern::covers(std::string_view path) const {
  std::string dotted = path.empty() ? "" : std::string(path) + '.';
  std::vector<bool> reached(dotted.size() + 1);
  reached[0] = true;
  for (const Step &step : steps) {
    std::vector<bool> ends(reached.size());
    for (size_t start = 0; start < reached.size(); ++start)
      if (reached[start])
        step.markEnds(dotted, start, ends);
    if (std::find(ends.begin(), ends.end(), true) == ends.end())
      return false;
    reached = std::move(ends);
  }
  return true;
}

std::string Pattern::nearestCovering(std::span<const std::string> paths) const {
  std::set<std::string> modules;
  std::set<std::string_view> names;
  for (const std::string &path : paths)
    for (std::string_view name : splitOutsideBraces(path, '.')) {
      if (name.empty())
        continue;
      names.insert(name);
      modules.emplace(path.data(), name.data() + name.size());
    }

  std::vector<std::string> candidates(modules.begin(), modules.end());
  auto consider = [&](const std::string &text) {
    if (text.size() > maxPatternLength)
      return;
    Pattern pattern(text);
    if (std::ranges::any_of(paths, [&](const std::string &path) { return pattern.covers(path); }))
      candidates.push_back(text);
  };
  // The usual mistakes are a missing start and one misspelt part.
  consider("**." + source);
  std::vector<std::string_view> parts = splitOutsideBraces(source, '.');
  // No real path has more parts than this, so searching a longer pattern would be slow and futile.
  constexpr size_t maxCorrectedParts = 12;
  for (size_t i = 0; i < parts.size() && parts.size() <= maxCorrectedParts; ++i) {
    std::vector<std::string_view> corrected = parts;
    for (std::string_view name : names) {
      corrected[i] = name;
      consider(fmt::format("{}", fmt::join(corrected, ".")));
    }
  }
  return closestMatch(source, candidates);
}

} // namespace kiln
