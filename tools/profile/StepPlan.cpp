// Runs the runtime's own batching code on placeholder sequences that have only a length.
#include "tools/profile/StepPlan.h"

#include "runtime/base/Error.h"
#include "runtime/device/Backend.h"
#include "runtime/engine/Decoder.h"
#include "runtime/engine/Packing.h"
#include "runtime/engine/Scheduler.h"

#include <map>
#include <mutex>

namespace kiln {

size_t decodedTokens(const pef::ProgramT &program) {
  // This is roughly the token count of 30 seconds of speech.
  constexpr size_t typical = 64;
  return std::min(typical, size_t{requireCache(program, pef::CacheKind::SelfAttention).positions});
}

size_t mainEntryOf(const pef::ProgramT &program) {
  if (pef::isTraining(program))
    return pef::requireEntry(program, pef::EntryRole::Accumulate);
  std::optional<size_t> predict = pef::indexOf(program.entry_points, pef::EntryRole::Predict);
  return predict ? *predict : pef::requireEntry(program, pef::EntryRole::Forward);
}

BatchLimits limitsOf(const pef::ProgramT &program) {
  return Feed(program, program.entry_points[mainEntryOf(program)]->role).limits();
}

/// If the rows exceed the parent's bound, each window is scaled up. This models the additional
/// windows that a larger token budget would have.
static void fillWindows(const pef::ProgramT &program, std::vector<int64_t> &rows) {
  for (size_t i = 0; i < rows.size(); ++i) {
    const pef::RowSpaceT &window = *program.spaces[i];
    if (window.parent < 0)
      continue;
    int64_t all = rows[window.parent], bound = std::max(program.spaces[window.parent]->bound, 1U);
    rows[i] = std::clamp<int64_t>(std::min(all, bound) - window.first_row, 0, window.bound) *
              std::max(all, bound) / bound;
  }
}

CallShape shapeOfCall(const pef::ProgramT &program, std::span<const SampleShape> samples) {
  bool isPadded = pef::isPadded(program);
  int64_t longest = std::ranges::max(samples, {}, &SampleShape::tokens).tokens;
  int64_t tokens = 0, labelled = 0;
  CallShape call{.entry = mainEntryOf(program)};
  for (const SampleShape &sample : samples) {
    int64_t length = isPadded ? longest : static_cast<int64_t>(sample.tokens);
    tokens += length;
    labelled += static_cast<int64_t>(sample.labelled);
    call.pairs += length * length;
  }
  using enum pef::InputSize;
  std::map<pef::InputSize, int64_t> sizes{{Sequences, std::ssize(samples)},
                                          {DecoderSteps, std::ssize(samples)},
                                          {Tokens, tokens},
                                          {PaddedTokens, tokens},
                                          {LabelledTokens, labelled}};
  if (const pef::SignalInputT *signal = program.model->signal.get())
    sizes[SignalFrames] = pef::framesFor(*signal, tokens);
  for (const auto &space : program.spaces)
    call.rows.push_back(space->count ? pef::evaluate(*space->count, sizes[space->count->input()])
                                     : 0);
  for (size_t space = 0; space < program.spaces.size(); ++space)
    if (const pef::SequenceRows *rows = program.spaces[space]->per_sequence.get())
      for (const SampleShape &sample : samples)
        call.rows[space] += pef::evaluate(*rows, static_cast<int64_t>(sample.tokens));
  fillWindows(program, call.rows);
  return call;
}

static Sequence placeholderFor(const SampleShape &sample) {
  return {.ids = std::vector<int32_t>(sample.tokens)};
}

static std::vector<CallShape> planTraining(const pef::ProgramT &program,
                                           std::span<const SampleShape> samples,
                                           const BatchLimits &limits) {
  std::vector<Sequence> placeholders(samples.size());
  std::vector<const Sequence *> batch;
  std::ranges::transform(samples, placeholders.begin(), placeholderFor);
  std::ranges::transform(placeholders, std::back_inserter(batch),
                         [](auto &placeholder) { return &placeholder; });
  std::vector<CallShape> calls;
  std::vector<Packing> packings = packBatch(batch, limits, /*replicas=*/1);
  for (const std::vector<size_t> &members : packings.front()) {
    std::vector<SampleShape> own;
    std::ranges::transform(members, std::back_inserter(own), [&](size_t i) { return samples[i]; });
    calls.push_back(shapeOfCall(program, own));
  }
  for (size_t space = 0; space < program.spaces.size(); ++space)
    if (pef::inputSizeOf(*program.spaces[space]) == pef::InputSize::IsLastMicroBatch)
      calls.back().rows[space] = 1;
  calls.push_back({pef::requireEntry(program, pef::EntryRole::Update), calls.back().rows});
  return calls;
}

static std::vector<CallShape> planInference(const pef::ProgramT &program,
                                            std::span<const SampleShape> samples,
                                            const BatchLimits &limits, size_t streams) {
  // Threads claim sequences in order but may finish in any order, so each sequence carries its
  // index as its first token id.
  int32_t next = 0;
  auto source = [&](bool) -> std::optional<Job> {
    if (next == std::ssize(samples))
      return std::nullopt;
    Sequence placeholder = placeholderFor(samples[next]);
    placeholder.ids.front() = next++;
    return Job{{std::move(placeholder)}, [](Outputs) {}};
  };
  std::mutex mutex;
  std::map<size_t, CallShape> byFirst;
  auto record = [&](const MicroBatch &batch, size_t, Parallelism parallelism, const auto &) {
    size_t first = batch.sequences.front()->ids.front(), count = batch.sequences.size();
    std::scoped_lock lock(mutex);
    byFirst[first] = shapeOfCall(program, samples.subspan(first, count));
    byFirst[first].usesAllThreads = parallelism == Parallelism::Pool;
    return std::vector<std::vector<float>>(count);
  };
  ThreadPool pool(static_cast<int>(streams));
  scheduleJobs(source, record, limits, pool);

  std::vector<CallShape> calls;
  calls.reserve(byFirst.size());
  for (auto &[first, call] : byFirst)
    calls.push_back(std::move(call));
  return calls;
}

static std::vector<CallShape> planDecoding(const pef::ProgramT &program,
                                           std::span<const SampleShape> samples,
                                           const BatchLimits &limits, size_t streams) {
  std::vector<CallShape> calls;
  size_t slots = requireCache(program, pef::CacheKind::SelfAttention).slots;
  for (size_t first = 0; first < samples.size(); first += slots) {
    std::span round = samples.subspan(first, std::min(slots, samples.size() - first));
    std::ranges::move(planInference(program, round, limits, streams), std::back_inserter(calls));
    calls.insert(calls.end(), round.size(),
                 {pef::requireEntry(program, pef::EntryRole::FillCaches),
                  shapeOfCall(program, round.first(1)).rows});
    calls.insert(
        calls.end(), decodedTokens(program),
        {pef::requireEntry(program, pef::EntryRole::DecodeStep), shapeOfCall(program, round).rows});
  }
  return calls;
}

std::vector<CallShape> planStep(const pef::ProgramT &program, std::span<const SampleShape> samples,
                                size_t streams, size_t tokenBudget) {
  BatchLimits limits = limitsOf(program);
  for (BatchLimits::Space &space : limits.spaces)
    space.bound = static_cast<int64_t>(space.bound * tokenBudget / limits.rows);
  limits.rows = tokenBudget;
  if (pef::isTraining(program))
    return planTraining(program, samples, limits);
  return (hasDecoder(program) ? planDecoding : planInference)(program, samples, limits, streams);
}

} // namespace kiln
