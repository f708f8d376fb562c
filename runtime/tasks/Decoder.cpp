// Slot s owns the rows from s · frames on of the encoder's caches, and from s · positions on of the
// tokens' caches.
#include "runtime/tasks/Decoder.h"

#include "runtime/base/Error.h"
#include "runtime/device/Stream.h"
#include "runtime/tasks/LoadedModel.h"

#include <numeric>
#include <utility>

namespace kiln {

static constexpr const char *rememberEntry = "remember", *stepEntry = "decode_step";

bool hasDecoder(const pef::ProgramT &program) {
  return pef::findNamed(program.entry_points, stepEntry) != nullptr;
}

/// The rows of the caches of an attention with this name, or zero.
static size_t rowsOfCache(const pef::ProgramT &program, std::string_view attention) {
  for (const auto &buffer : program.buffers)
    if (buffer->storage == pef::Storage::State && !buffer->shape.empty() &&
        buffer->name.ends_with(fmt::format(".{}.key_cache", attention)))
      return buffer->shape.front();
  return 0;
}

CacheRoom cacheRoomOf(const pef::ProgramT &program) {
  size_t slots = rowsOfCache(program, "encoder_attn") / std::max(program.model->positions, 1U);
  return {slots, rowsOfCache(program, "self_attn") / std::max<size_t>(slots, 1)};
}

Decoder::Decoder(LoadedModel &model) : model(model), frames(model.program().model->positions) {
  const pef::ProgramT &program = model.program();
  const pef::RowSpaceT *steps = pef::findNamed(program.spaces, "steps");
  maxSteps = steps ? steps->bound : 0;
  CacheRoom room = cacheRoomOf(program);
  maxSlots = room.slots;
  maxTokens = room.positions;
  if (maxSteps == 0 || maxSlots == 0 || maxTokens == 0)
    throw badInput("the artifact's decoder has no caches; compile it again");
}

std::vector<std::vector<float>> Decoder::start(std::vector<Sequence> inputs) {
  std::vector<std::vector<float>> states;
  std::optional<Job> job = Job{
      std::move(inputs), [&](Outputs outputs) { states.assign(outputs.begin(), outputs.end()); }};
  model.forward().run([&](bool) { return std::exchange(job, std::nullopt); });
  model.team().clearState();
  lengths.assign(states.size(), 0);
  for (size_t slot = 0; slot < states.size(); ++slot)
    remember(slot, states[slot]);
  return states;
}

void Decoder::remember(size_t slot, std::span<const float> states) {
  Stream &stream = model.team().stream();
  stream.setRows(model.feed().limits().padded ? "positions" : "tokens",
                 static_cast<int64_t>(frames));
  std::span<float> port = stream.input<float>(rememberEntry, "encoder_states");
  std::copy_n(states.begin(), std::min(states.size(), port.size()), port.begin());
  std::span<int32_t> rows = stream.input<int32_t>(rememberEntry, "cache_rows");
  std::iota(rows.begin(), rows.end(), slot * frames);
  model.team().mirror(rememberEntry);
  stream.call(rememberEntry, Parallelism::Pool);
}

std::span<const float> Decoder::call(std::span<const Step> steps) {
  Stream &stream = model.team().stream();
  stream.setRows("steps", std::ssize(steps));
  auto fill = [&](std::string_view name, size_t width, auto valueOf) {
    std::span<int32_t> port = stream.input<int32_t>(stepEntry, name);
    for (size_t i = 0; i < std::min(port.size(), steps.size() * width); ++i)
      port[i] = static_cast<int32_t>(valueOf(steps[i / width], i % width));
  };
  fill("input_ids", 1, [](Step step, size_t) { return step.token; });
  fill("position_ids", 1, [](Step step, size_t) { return step.position; });
  fill("cache_rows", 1, [&](Step step, size_t) { return step.slot * maxTokens + step.position; });
  fill("token_spans", 2,
       [&](Step step, size_t end) { return step.slot * maxTokens + end * (step.position + 1); });
  fill("frame_spans", 2, [&](Step step, size_t end) { return (step.slot + end) * frames; });
  model.team().mirror(stepEntry);
  stream.call(stepEntry, Parallelism::Pool);
  return stream.output<float>(stepEntry, "logits");
}

std::vector<std::vector<float>> Decoder::extend(std::span<const std::vector<int32_t>> tokens) {
  uint32_t vocabulary = model.program().model->vocabulary_size;
  std::vector<Step> steps;
  for (size_t slot = 0; slot < tokens.size(); ++slot) {
    for (int32_t token : tokens[slot]) {
      if (static_cast<uint32_t>(token) >= vocabulary)
        throw badInput("the decoder is given the token {}, but knows only 0 to {}", token,
                       vocabulary - 1);
      if (lengths.at(slot) == maxTokens)
        throw badInput("the decoder is given more than its {} positions", maxTokens);
      steps.push_back({slot, token, static_cast<int32_t>(lengths[slot]++)});
    }
  }
  std::vector<std::vector<float>> logits(tokens.size());
  for (size_t first = 0; first < steps.size(); first += maxSteps) {
    std::span part = std::span(steps).subspan(first, std::min(maxSteps, steps.size() - first));
    std::span<const float> rows = call(part);
    if (rows.size() != part.size() * vocabulary)
      throw badInput("the artifact's decoder does not suit its vocabulary; compile it again");
    for (size_t i = 0; i < part.size(); ++i)
      logits[part[i].slot].assign(rows.begin() + i * vocabulary,
                                  rows.begin() + (i + 1) * vocabulary);
  }
  return logits;
}

} // namespace kiln
