// The patterns with which a rule names modules.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

constexpr size_t maxPatternLength = 512;

/// A module path with `*` (one part), `**` (any parts), `{0..5}` and `{a,b}`.
class Pattern {
public:
  /// Throws an Error that says what is wrong, but not where.
  explicit Pattern(std::string_view text);

  const std::string &text() const { return source; }

  /// Whether `path` is a module that the pattern names, or lies beneath one.
  bool covers(std::string_view path) const;

  /// The pattern most like this one that covers one of `paths`.
  std::string nearestCovering(std::span<const std::string> paths) const;

private:
  struct NumberRange {
    uint64_t first;
    uint64_t last;
  };

  /// Matches a span of a path. Every part of that path, including the last, ends with a dot.
  struct Step {
    enum { Alternatives, OnePart, AnyParts } kind = Alternatives;
    std::vector<std::string> words;
    std::vector<NumberRange> numbers;

    void markEnds(std::string_view path, size_t start, std::vector<bool> &ends) const;
  };

  void addPart(std::string_view part);
  void addAlternatives(std::string_view list);

  std::string source;
  std::vector<Step> steps;
};

} // namespace kiln
