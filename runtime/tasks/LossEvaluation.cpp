// Packs examples into calls in order, so that no sum depends on the number of threads.
#include "runtime/tasks/LossEvaluation.h"

#include "runtime/base/Error.h"
#include "runtime/base/Interrupts.h"
#include "runtime/base/Progress.h"
#include "runtime/mesh/DeviceMesh.h"

#include <numeric>

namespace kiln {

LossEvaluation::LossEvaluation(const pef::ProgramT &program, std::unique_ptr<TrainingSet> set,
                               uint64_t seed, std::string_view source)
    : feed(program, pef::EntryRole::Evaluate), examples(std::move(set)), seed(seed) {
  for (size_t i = 0; i < size(); ++i)
    labels += std::ranges::count_if(examples->example(i, 0, seed).labels,
                                    [](int32_t label) { return label != ignoredLabel; });
  if (labels == 0)
    throw badInput("no token of {} was chosen to be predicted; give more text, or a greater "
                   "--mlm_probability",
                   source);
}

std::vector<Example> LossEvaluation::takeMicroBatch(size_t first) const {
  // The micro-batch points into the vector, which must not grow.
  std::vector<Example> batch;
  batch.reserve(feed.limits().sequences);
  for (MicroBatch micro; first + batch.size() < size();) {
    Example example = examples->example(first + batch.size(), 0, seed);
    if (!batch.empty() && !micro.hasRoomFor(example.sequence, feed.limits()))
      break;
    micro.add(batch.emplace_back(std::move(example)).sequence);
  }
  return batch;
}

std::vector<Metric> LossEvaluation::run(DeviceMesh &mesh) const {
  Progress progress("examples", size());
  double loss = 0, correct = 0;
  auto addUp = [&](const CallOutputs &output) {
    loss += output(pef::PortRole::Loss).front();
    correct += output(pef::PortRole::Correct).front();
  };
  for (size_t next = 0; next < size();) {
    InterruptDelay::throwIfInterrupted();
    size_t first = next;
    std::vector<MeshCall> calls;
    while (calls.size() < mesh.replicas() && next < size()) {
      std::vector<Example> batch = takeMicroBatch(next);
      next += batch.size();
      auto write = [this, batch = std::move(batch)](Stream &stream) {
        std::vector<size_t> members(batch.size());
        std::iota(members.begin(), members.end(), 0);
        feed.write(batch, members, {1, 1}, {}, stream);
      };
      calls.push_back({calls.size(), std::move(write), addUp});
    }
    mesh.call(pef::EntryRole::Evaluate, calls);
    progress.advance(next - first);
  }
  auto count = static_cast<double>(labels);
  return {{"loss", loss / count}, {"accuracy", correct / count}};
}

} // namespace kiln
