// Joins the scheduler, the feed and the streams.
#include "runtime/tasks/Forward.h"

#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"
#include "runtime/device/Stream.h"
#include "runtime/pef/MemoryUse.h"
#include "runtime/tasks/Scheduler.h"

namespace kiln {

static constexpr const char *forwardEntry = "forward";

size_t streamCount(const pef::ProgramT &program, size_t threads) {
  if (pef::isTraining(program))
    return 1;
  const auto *recorded = pef::findSetting(program.provenance->settings, "compiler.memory_budget");
  if (!recorded || !recorded->value.starts_with('"'))
    return threads;
  std::string_view quoted = recorded->value;
  uint64_t budget = parseByteSize(quoted.substr(1, quoted.size() - 2)).value_or(0);
  return pef::memoryUse(program, threads) <= budget ? threads : 1;
}

Forward::Forward(Device &device)
    : device(device), inputs(device.program(), forwardEntry),
      streams(streamCount(device.program(), device.pool().size())) {
  const pef::ProgramT &program = device.program();
  const auto &outputs = pef::findNamed(program.entry_points, forwardEntry)->outputs;
  if (outputs.empty())
    throw badInput("the artifact's entry point '{}' has no output; compile it again", forwardEntry);
  outputPort = outputs.front()->name;
  width = pef::elementCount(program.buffers[outputs.front()->buffer]->shape).value_or(0);
}

Forward::~Forward() = default;

Stream &Forward::firstStream() {
  if (!streams[0])
    streams[0] = std::make_unique<Stream>(device);
  return *streams[0];
}

void Forward::run(const JobSource &source) {
  auto runBatch = [&](const MicroBatch &batch, int thread, Parallelism parallelism) {
    if (!streams[thread])
      streams[thread] = std::make_unique<Stream>(device);
    Stream &stream = *streams[thread];
    std::vector<size_t> firstRows = inputs.write(batch, stream);
    stream.call(forwardEntry, parallelism);

    std::span<const float> rows = stream.output<float>(forwardEntry, outputPort);
    std::vector<std::vector<float>> outputs;
    for (size_t i = 0; i < firstRows.size(); ++i) {
      auto own = rows.subspan(firstRows[i] * width, batch.sequences[i]->ids.size() * width);
      outputs.emplace_back(own.begin(), own.end());
    }
    return outputs;
  };
  scheduleJobs(source, runBatch, inputs.limits(), device.pool(), streams.size() > 1);
}

} // namespace kiln
