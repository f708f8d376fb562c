// Samples normal values with the Box-Muller transform of a counter-based generator.
#include "runtime/io/checkpoint/RandomParameters.h"

#include "runtime/base/SplitMix.h"

#include <cmath>
#include <numbers>

namespace kiln {

/// Fills the elements from `begin`, which must be even, to `end`. Each counter yields two elements.
static void fillNormal(uint64_t key, float deviation, float *elements, size_t begin, size_t end) {
  for (size_t i = begin; i < end; i += 2) {
    uint64_t bits = splitMix(key, i / 2);
    // The first is in (0, 1] and the second in [0, 1), both exact in a float.
    float first = static_cast<float>((bits >> 40) + 1) * 0x1p-24f;
    float second = static_cast<float>(bits & 0xffffff) * 0x1p-24f;
    float radius = deviation * std::sqrt(-2 * std::log(first));
    float sine = 0, cosine = 0;
    ::sincosf(2 * std::numbers::pi_v<float> * second, &sine, &cosine);
    elements[i] = radius * cosine;
    if (i + 1 < end)
      elements[i + 1] = radius * sine;
  }
}

/// Draws each element again, from a sequence of its own, until it lies within the limit.
static void truncate(uint64_t key, const pef::ParameterT &parameter, float *elements, size_t begin,
                     size_t end) {
  for (size_t i = begin; i < end; ++i)
    for (uint64_t draw = 0; std::abs(elements[i]) > parameter.cutoff * parameter.deviation; ++draw)
      fillNormal(splitMix(splitMix(~key, i), draw), parameter.deviation, elements + i, 0, 1);
}

static void fillUniform(uint64_t key, float deviation, std::span<float> elements) {
  float limit = deviation * std::numbers::sqrt3_v<float>;
  for (size_t i = 0; i < elements.size(); ++i)
    elements[i] = limit * (static_cast<float>(splitMix(key, i) >> 40) * 0x1p-23f - 1);
}

static void fillSinusoids(std::span<float> elements, size_t width) {
  for (size_t i = 0; i < elements.size(); ++i) {
    size_t row = i / width, column = i % width;
    double angle = row / std::pow(10000.0, static_cast<double>(column - column % 2) / width);
    elements[i] = static_cast<float>(column % 2 == 0 ? std::sin(angle) : std::cos(angle));
  }
}

void RandomParameters::read(const pef::ParameterT &parameter, std::span<float> elements,
                            ThreadPool &pool) {
  if (parameter.initializer == pef::Initializer::Sinusoids)
    return fillSinusoids(elements, parameter.shape.back());
  if (parameter.initializer == pef::Initializer::Zeros ||
      parameter.initializer == pef::Initializer::Ones) {
    std::ranges::fill(elements, parameter.initializer == pef::Initializer::Ones ? 1.0f : 0.0f);
    return;
  }
  uint64_t key = splitMix(seed, 0);
  for (unsigned char letter : parameter.name)
    key = splitMix(key, letter);
  if (parameter.initializer == pef::Initializer::Uniform)
    return fillUniform(key, parameter.deviation, elements);
  pool.forRanges(elements.size(), size_t{1} << 14, [&](size_t begin, size_t end) {
    fillNormal(key, parameter.deviation, elements.data(), begin, end);
    // The verifier bounds the cutoff from below, and so the number of draws.
    if (parameter.cutoff > 0)
      truncate(key, parameter, elements.data(), begin, end);
  });
  if (parameter.zero_row >= 0) {
    size_t rowSize = elements.size() / parameter.shape.front();
    std::ranges::fill(elements.subspan(parameter.zero_row * rowSize, rowSize), 0.0f);
  }
}

} // namespace kiln
