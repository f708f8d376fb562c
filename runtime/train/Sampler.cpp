// As with sentence-transformers' NoDuplicatesBatchSampler, an example that repeats a text of its
// batch waits for a later one, and an epoch has no more steps for that.
#include "runtime/train/Sampler.h"

#include "runtime/engine/Examples.h"

#include <numeric>
#include <random>
#include <unordered_map>

namespace kiln {

std::vector<size_t> Sampler::shuffle(uint64_t epoch) const {
  std::vector<size_t> order(schedule.examples);
  std::iota(order.begin(), order.end(), 0);
  if (!seed)
    return order;
  // Unlike std::shuffle, these give the same order with every standard library.
  std::seed_seq key{*seed, *seed >> 32, epoch, epoch >> 32};
  std::mt19937_64 random(key);
  for (size_t left = order.size(); left > 1; --left)
    std::swap(order[left - 1], order[random() % left]);
  return order;
}

void Sampler::fillBatches(std::span<const size_t> order) {
  batches.assign(schedule.stepsPerEpoch, {});
  auto skipFull = [&](size_t step) {
    while (step < batches.size() && batches[step].size() == schedule.globalBatchSize)
      ++step;
    return step;
  };
  // For each text, the step after the last one that has it.
  std::unordered_map<uint32_t, size_t> firstFree;
  size_t firstOpen = 0;
  for (size_t index : order) {
    size_t step = firstOpen = skipFull(firstOpen);
    for (uint32_t text : examples.exclusiveTexts(index))
      step = std::max(step, firstFree[text]);
    if (step = skipFull(step); step == batches.size())
      continue;
    batches[step].push_back(index);
    for (uint32_t text : examples.exclusiveTexts(index))
      firstFree[text] = step + 1;
  }
}

std::span<const size_t> Sampler::batchAfter(uint64_t steps) {
  if (uint64_t epoch = steps / schedule.stepsPerEpoch; currentEpoch != epoch) {
    fillBatches(shuffle(epoch));
    currentEpoch = epoch;
  }
  return batches[steps % schedule.stepsPerEpoch];
}

size_t Sampler::countLeftOut() const {
  size_t count = schedule.examples;
  for (const std::vector<size_t> &batch : batches)
    count -= batch.size();
  return count;
}

} // namespace kiln
