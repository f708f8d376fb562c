// Slot s owns the rows starting at s · frames in the cross-attention caches, and at s · positions
// in the self-attention caches. Branches own no rows: each call lays out its branches
// consecutively.
#include "runtime/engine/Decoder.h"

#include "runtime/base/Error.h"
#include "runtime/device/Stream.h"
#include "runtime/engine/LoadedModel.h"

#include <numeric>
#include <utility>

namespace kiln {

static constexpr pef::EntryRole fillEntry = pef::EntryRole::FillCaches;
static constexpr pef::EntryRole stepEntry = pef::EntryRole::DecodeStep;

bool hasDecoder(const pef::ProgramT &program) {
  return pef::findRole(program.entry_points, stepEntry) != nullptr;
}

const pef::CacheT &requireCache(const pef::ProgramT &program, pef::CacheKind kind) {
  if (const pef::CacheT *cache = pef::findCache(program, kind))
    return *cache;
  throw badInput("the artifact's decoder has no caches; compile it again");
}

SelfAttentionCaches::SelfAttentionCaches(DeviceMesh &mesh) : mesh(mesh) {
  const pef::ProgramT &program = mesh.program();
  for (const auto &cache : program.caches) {
    if (cache->kind != pef::CacheKind::SelfAttention)
      continue;
    for (uint32_t buffer : {cache->keys, cache->values})
      for (uint32_t rank = 0; rank < program.tensor_ranks; ++rank) {
        auto width = static_cast<size_t>(program.buffers[buffer]->shape.back());
        caches.push_back({static_cast<int>(rank), buffer, rowWidth, width});
        rowWidth += width;
      }
  }
}

SelfAttentionCaches::Row SelfAttentionCaches::read(size_t index) const {
  auto row = std::make_shared<std::vector<float>>(rowWidth);
  for (auto [rank, buffer, offset, width] : caches)
    mesh.read(rank, buffer, index * width, std::span(*row).subspan(offset, width));
  return row;
}

void SelfAttentionCaches::write(std::span<const Row> rows) {
  std::vector<float> matrix;
  for (auto [rank, buffer, offset, width] : caches) {
    matrix.assign(rows.size() * width, 0);
    for (size_t i = 0; i < rows.size(); ++i)
      if (rows[i])
        std::copy_n(rows[i]->data() + offset, width, matrix.data() + i * width);
    mesh.write(rank, buffer, 0, matrix);
  }
}

Decoder::Decoder(LoadedModel &model) : model(model), caches(model.mesh()) {
  const pef::ProgramT &program = model.program();
  const pef::CacheT &tokens = requireCache(program, pef::CacheKind::SelfAttention);
  maxSlots = tokens.slots;
  maxTokens = tokens.positions;
  frames = requireCache(program, pef::CacheKind::CrossAttention).positions;
  std::optional<size_t> steps = pef::findSpace(program, pef::InputSize::DecoderSteps);
  maxSteps = steps ? program.spaces[*steps]->bound : 0;
  if (maxSteps == 0)
    throw badInput("the artifact's decoder has no rows for new tokens; compile it again");
}

std::vector<std::vector<float>> Decoder::start(std::vector<Sequence> inputs) {
  std::vector<std::vector<float>> states;
  std::optional<Job> job = Job{
      std::move(inputs), [&](Outputs outputs) { states.assign(outputs.begin(), outputs.end()); }};
  model.forward().run([&](bool) { return std::exchange(job, std::nullopt); });
  model.mesh().clearState();
  lengths.assign(states.size(), 0);
  for (size_t slot = 0; slot < states.size(); ++slot)
    fillCaches(slot, states[slot]);
  return states;
}

void Decoder::fillCaches(size_t slot, std::span<const float> states) {
  Stream &stream = model.mesh().stream();
  for (pef::InputSize input : {pef::InputSize::Tokens, pef::InputSize::PaddedTokens})
    stream.setSize(input, static_cast<int64_t>(frames));
  std::span<float> port = stream.input<float>(fillEntry, pef::PortRole::EncoderStates);
  std::copy_n(states.begin(), std::min(states.size(), port.size()), port.begin());
  std::span<int32_t> rows = stream.input<int32_t>(fillEntry, pef::PortRole::CacheRows);
  std::iota(rows.begin(), rows.end(), slot * frames);
  model.mesh().mirror(fillEntry);
  stream.call(fillEntry, Parallelism::Pool);
}

std::span<const float> Decoder::call(std::span<const Step> steps) {
  Stream &stream = model.mesh().stream();
  stream.setSize(pef::InputSize::DecoderSteps, std::ssize(steps));
  auto fill = [&](pef::PortRole role, size_t width, auto valueOf) {
    std::span<int32_t> port = stream.input<int32_t>(stepEntry, role);
    for (size_t i = 0; i < std::min(port.size(), steps.size() * width); ++i)
      port[i] = static_cast<int32_t>(valueOf(steps[i / width], i % width));
  };
  fill(pef::PortRole::InputIds, 1, [](Step step, size_t) { return step.token; });
  fill(pef::PortRole::PositionIds, 1, [](Step step, size_t) { return step.position; });
  fill(pef::PortRole::CacheRows, 1,
       [](Step step, size_t) { return step.firstRow + step.position; });
  fill(pef::PortRole::TokenSpans, 2,
       [](Step step, size_t end) { return step.firstRow + end * (step.position + 1); });
  fill(pef::PortRole::FrameSpans, 2,
       [&](Step step, size_t end) { return (step.slot + end) * frames; });
  model.mesh().mirror(stepEntry);
  stream.call(stepEntry, Parallelism::Pool);
  std::span<const float> logits = stream.output<float>(stepEntry, pef::PortRole::Logits);
  if (logits.size() != steps.size() * model.program().model->vocabulary_size)
    throw badInput("the artifact's decoder does not match its vocabulary; compile it again");
  return logits;
}

void Decoder::checkStep(size_t length, int32_t token) const {
  uint32_t vocabulary = model.program().model->vocabulary_size;
  if (static_cast<uint32_t>(token) >= vocabulary)
    throw badInput("the decoder is given the token {}, but knows only 0 to {}", token,
                   vocabulary - 1);
  if (length == maxTokens)
    throw badInput("the decoder is given more than its {} positions", maxTokens);
}

std::vector<std::vector<float>> Decoder::extend(std::span<const std::vector<int32_t>> tokens) {
  uint32_t vocabulary = model.program().model->vocabulary_size;
  std::vector<Step> steps;
  for (size_t slot = 0; slot < tokens.size(); ++slot) {
    for (int32_t token : tokens[slot]) {
      checkStep(lengths.at(slot), token);
      steps.push_back({slot, slot * maxTokens, token, static_cast<int32_t>(lengths[slot]++)});
    }
  }
  std::vector<std::vector<float>> logits(tokens.size());
  for (size_t first = 0; first < steps.size(); first += maxSteps) {
    std::span part = std::span(steps).subspan(first, std::min(maxSteps, steps.size() - first));
    std::span<const float> rows = call(part);
    for (size_t i = 0; i < part.size(); ++i)
      logits[part[i].slot].assign(rows.begin() + i * vocabulary,
                                  rows.begin() + (i + 1) * vocabulary);
  }
  return logits;
}

Decoder::Branch Decoder::branchOf(size_t slot) const {
  Branch branch{slot};
  for (size_t position = 0; position < lengths.at(slot); ++position)
    branch.rows.push_back(caches.read(slot * maxTokens + position));
  return branch;
}

void Decoder::extendBranches(std::span<const Continuation> continuations) {
  uint32_t vocabulary = model.program().model->vocabulary_size;
  lengths.clear();
  while (!continuations.empty()) {
    std::vector<Step> steps;
    std::vector<SelfAttentionCaches::Row> rows;
    for (const Continuation &next : continuations) {
      size_t length = next.branch.rows.size();
      checkStep(length, next.token);
      if (steps.size() == maxSteps || rows.size() + length >= maxSlots * maxTokens)
        break;
      steps.push_back({next.branch.slot, rows.size(), next.token, static_cast<int32_t>(length)});
      rows.insert(rows.end(), next.branch.rows.begin(), next.branch.rows.end());
      // A step adds its keys and values to the contents of their row, so the row must start as
      // zeros.
      rows.push_back(nullptr);
    }
    caches.write(rows);
    std::span<const float> logits = call(steps);
    for (size_t i = 0; i < steps.size(); ++i) {
      std::span own = logits.subspan(i * vocabulary, vocabulary);
      continuations[i].logits.assign(own.begin(), own.end());
      continuations[i].branch.rows.push_back(caches.read(steps[i].firstRow + steps[i].position));
    }
    continuations = continuations.subspan(steps.size());
  }
}

} // namespace kiln
