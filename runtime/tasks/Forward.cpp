// Joins the scheduler, the feed and the streams.
#include "runtime/tasks/Forward.h"

#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"
#include "runtime/device/Stream.h"
#include "runtime/pef/MemoryUse.h"
#include "runtime/tasks/Scheduler.h"

namespace kiln {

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

Forward::Forward(Device &device, std::string entryName)
    : device(device), entry(std::move(entryName)), inputs(device.program(), entry),
      streams(streamCount(device.program(), device.pool().size())) {
  const pef::ProgramT &program = device.program();
  const auto &outputs = pef::findNamed(program.entry_points, entry)->outputs;
  if (outputs.empty())
    throw badInput("the artifact's entry point '{}' has no output; compile it again", entry);
  outputPort = outputs.front()->name;
  const pef::BufferT &output = *program.buffers[outputs.front()->buffer];
  width = pef::elementCount(output.shape).value_or(0);
  pooled = output.space >= 0 && program.spaces[output.space]->name == "sequences";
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
    stream.call(entry, parallelism);

    std::span<const float> rows = stream.output<float>(entry, outputPort);
    std::vector<std::vector<float>> outputs;
    for (size_t i = 0, next = 0; i < firstRows.size(); ++i) {
      const Sequence &sequence = *batch.sequences[i];
      size_t count = pooled ? 1 : (inputs.listsRows() ? sequence.wanted : sequence.ids).size();
      size_t first = pooled || inputs.listsRows() ? next : firstRows[i];
      auto own = rows.subspan(first * width, count * width);
      outputs.emplace_back(own.begin(), own.end());
      next += count;
    }
    return outputs;
  };
  scheduleJobs(source, runBatch, inputs.limits(), device.pool(), streams.size() > 1);
}

} // namespace kiln
