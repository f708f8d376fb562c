// A short sequence is checked pair by pair. A long one is checked along whole rows and columns,
// which cross every band, block and special position that a mask can have.

#include "compiler/import/Masks.h"

namespace kiln::aten {
namespace {

enum Question { Reach, Distance, Constant };

/// A term with standard axes, so that the same mask in another layer is the same term.
class Mask {
public:
  Mask(Term given, Pairs pairs) : count(pairs.key.extent.at(given->terms->maxLength)) {
    Terms &terms = *given->terms;
    llvm::SmallDenseMap<int, Term> renamed;
    renamed[pairs.query.id] = terms.index({queryId, pairs.query.extent});
    renamed[pairs.key.id] = terms.index({keyId, pairs.key.extent});
    for (Axis axis : without(given->axes, {pairs.query, pairs.key})) {
      heads.push_back({keyId - 1 - static_cast<int>(heads.size()), axis.extent});
      renamed[axis.id] = terms.index(heads.back());
    }
    term = substitute(given, renamed);
    point.length = terms.maxLength;
  }

  Range getRangeAt(int64_t query, int64_t key, int64_t head) {
    point.coordinates[queryId] = static_cast<double>(query);
    point.coordinates[keyId] = static_cast<double>(key);
    for (Axis axis : heads)
      point.coordinates[axis.id] = std::exchange(head, head / axis.extent.size) % axis.extent.size;
    return getRange(term, point);
  }

  /// The greatest value that the term can have.
  double at(int64_t query, int64_t key, int64_t head = 0) {
    return getRangeAt(query, key, head).high;
  }

  /// Whether each query is sure to see its own key.
  bool showsDiagonal() {
    for (int64_t head = 0; head < countElements(heads); ++head)
      for (int64_t position = 0; position < count; ++position)
        if (getRangeAt(position, position, head).low <= hiddenScore)
          return false;
    return true;
  }

  /// Whether `test` accepts the query, the key and the value of every pair.
  bool holds(llvm::function_ref<bool(int64_t, int64_t, double)> test) {
    constexpr int64_t lines = 64;
    for (int64_t head = 0; head < countElements(heads); ++head)
      for (int64_t line = 0; line < std::min(count, lines); ++line) {
        int64_t fixed = count <= lines ? line : line * (count - 1) / (lines - 1);
        for (int64_t other = 0; other < count; ++other)
          if (!test(fixed, other, at(fixed, other, head)) ||
              (count > lines && !test(other, fixed, at(other, fixed, head))))
            return false;
      }
    return true;
  }

  SmallVector<double, 2> ask(Emitter &e, int question,
                             llvm::function_ref<SmallVector<double, 2>()> answer) const {
    auto found = e.maskFacts.find({question, term});
    return found != e.maskFacts.end() ? found->second : e.maskFacts[{question, term}] = answer();
  }

  Point point;
  const int64_t count;

private:
  static constexpr int queryId = -1, keyId = -2;
  Term term;
  Axes heads;
};

/// The formula without the coordinates of the tensors that it loads.
Term generalize(Term scores) {
  return rewrite(scores, [&](Term part) {
    return part->isKnown ? part : part->op == Op::Load ? part->terms->anyElementOf(part) : nullptr;
  });
}

void checkPadding(Emitter &e, Term scores, Pairs pairs) {
  Extent length = pairs.key.extent;
  Mask mask(scores, pairs);
  bool seesFirstKey = mask.at(0, 0) > hiddenScore;
  mask.point.real = 0;
  e.findings.usesMask |= seesFirstKey && mask.at(0, 0) <= hiddenScore;
  e.findings.isMaskInverted |= !seesFirstKey && mask.at(0, 0) > hiddenScore;
  constexpr int64_t real = 3, padded = 6;
  mask.point.real = real * length.divisor - length.offset;
  mask.point.length = padded * length.divisor - length.offset;
  for (int64_t query = 0; query < real; ++query)
    for (int64_t key = real; key < padded; ++key)
      if (mask.at(query, key) > hiddenScore)
        return e.notePadding("attends to the padding");
}

} // namespace

Visibility findVisibility(Emitter &e, Term scores, Pairs pairs) {
  scores = generalize(scores);
  if (pairs.key.isLength())
    checkPadding(e, scores, pairs);
  if (scores->hasSize)
    return {};
  Mask mask(withoutPadding(scores), pairs);
  SmallVector<double, 2> reach = mask.ask(e, Reach, [&] {
    // If all of a query's keys are hidden, those with a finite score have a weight after all.
    double threshold = mask.showsDiagonal() ? hiddenScore : -infinity;
    double behind = 0, ahead = 0;
    mask.holds([&](int64_t query, int64_t key, double score) {
      if (score > threshold) {
        behind = std::max<double>(behind, query - key);
        ahead = std::max<double>(ahead, key - query);
      }
      return true;
    });
    return SmallVector<double, 2>{behind, ahead};
  });
  auto window = static_cast<int64_t>(std::max(reach[0], reach[1]));
  return {reach[1] == 0 && mask.count > 1,
          window < mask.count - 1 ? std::optional(window) : std::nullopt};
}

bool showsEachQueryAKey(Term isVisible, Pairs pairs) {
  Term scores = where(generalize(withoutPadding(isVisible)), 0, -infinity);
  return !scores->hasSize && Mask(scores, pairs).showsDiagonal();
}

Term simplifyWithin(Emitter &e, Term scores, Pairs pairs, Visibility visibility) {
  int64_t window = visibility.window.value_or(INT64_MAX);
  auto question =
      static_cast<int>(Constant + 2 * (visibility.window.value_or(-1) + 1) + visibility.isCausal);
  return rewrite(scores, [&](Term part) -> Term {
    if (!part->isKnown || part->hasSize)
      return part->op == Op::Load ? part : nullptr;
    if (!part->uses(pairs.query) && !part->uses(pairs.key))
      return part;
    Mask mask(part, pairs);
    SmallVector<double, 2> value = mask.ask(e, question, [&] {
      double first = mask.at(0, 0);
      bool isConstant = mask.holds([&](int64_t query, int64_t key, double own) {
        return own == first || std::abs(query - key) > window ||
               (visibility.isCausal && key > query);
      });
      return SmallVector<double, 2>(isConstant ? 1 : 0, first);
    });
    if (!value.empty())
      return e.terms.literal(value[0]);
    return part->op == Op::Load ? part : nullptr;
  });
}

bool dependsOnDistance(Emitter &e, Term term, Pairs pairs) {
  if (!term->isKnown || term->hasSize || !without(term->axes, {pairs.query, pairs.key}).empty())
    return false;
  Mask mask(term, pairs);
  return !mask.ask(e, Distance,
                   [&] {
                     bool isSame = mask.holds([&](int64_t query, int64_t key, double own) {
                       int64_t shift = std::min(query, key);
                       return own == mask.at(query - shift, key - shift);
                     });
                     return SmallVector<double, 2>(isSame ? 1 : 0);
                   })
              .empty();
}

Term atDistance(Term term, Pairs pairs, Term distance) {
  return substitute(
      term, {{pairs.query.id, maximum(distance, 0)}, {pairs.key.id, maximum(distance * -1, 0)}});
}

} // namespace kiln::aten
