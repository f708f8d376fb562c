// Connects the scheduler, the feed and the streams.
#include "runtime/engine/Forward.h"

#include "runtime/base/Error.h"
#include "runtime/engine/Packing.h"
#include "runtime/engine/Scheduler.h"
#include "runtime/mesh/DeviceMesh.h"
#include "runtime/pef/Sharding.h"

namespace kiln {

size_t streamCount(const pef::ProgramT &program, size_t threads) {
  if (pef::rankCount(program) > 1 || pef::isTraining(program))
    return 1;
  bool fits =
      program.memory_budget == 0 || pef::memoryUse(program, threads) <= program.memory_budget;
  return fits ? threads : 1;
}

Forward::Forward(DeviceMesh &mesh, pef::EntryRole entry)
    : mesh(mesh), entry(entry), inputs(mesh.program(), entry),
      streams(streamCount(mesh.program(), mesh.device().pool().size())) {
  const pef::ProgramT &program = mesh.program();
  const auto &outputs = pef::findRole(program.entry_points, entry)->outputs;
  if (outputs.empty())
    throw badInput("the artifact's entry point '{}' has no output; compile it again",
                   pef::nameOf(entry));
  outputPort = outputs.front()->role;
  const pef::BufferT &output = *program.buffers[outputs.front()->buffer];
  width = pef::elementCount(output.shape).value_or(0);
  pooled = output.space >= 0 &&
           pef::inputSizeOf(*program.spaces[output.space]) == pef::InputSize::Sequences;
}

Forward::~Forward() = default;

Forward::Rows Forward::splitOutput(const MicroBatch &batch, std::span<const size_t> firstRows,
                                   std::span<const float> output) const {
  Rows outputs;
  for (size_t i = 0, next = 0; i < firstRows.size(); ++i) {
    const Sequence &sequence = *batch.sequences[i];
    size_t count = pooled ? 1 : (inputs.listsRows() ? sequence.wanted : sequence.ids).size();
    size_t first = pooled || inputs.listsRows() ? next : firstRows[i];
    auto own = output.subspan(first * width, count * width);
    outputs.emplace_back(own.begin(), own.end());
    next += count;
  }
  return outputs;
}

Forward::Rows Forward::runOnThread(const MicroBatch &batch, int thread, Parallelism parallelism) {
  if (thread > 0 && !streams[thread])
    streams[thread] = std::make_unique<Stream>(mesh.device());
  Stream &stream = thread > 0 ? *streams[thread] : mesh.stream();
  std::vector<size_t> firstRows = inputs.write(batch, stream);
  stream.call(entry, parallelism);
  ++batches;
  return splitOutput(batch, firstRows, stream.output<float>(entry, outputPort));
}

Forward::Rows Forward::runOnReplicas(const MicroBatch &batch) {
  Rows outputs(batch.sequences.size());
  std::vector<Packing> packings = packBatch(batch.sequences, inputs.limits(), mesh.replicas());
  std::vector<MeshCall> calls;
  for (size_t replica = 0; replica < packings.size(); ++replica)
    for (const std::vector<size_t> &members : packings[replica]) {
      MicroBatch part;
      for (size_t member : members)
        part.add(*batch.sequences[member]);
      auto firstRows = std::make_shared<std::vector<size_t>>();
      calls.push_back({replica,
                       [=, this](Stream &stream) { *firstRows = inputs.write(part, stream); },
                       [=, this, &outputs](const CallOutputs &output) {
                         Rows rows = splitOutput(part, *firstRows, output(outputPort));
                         for (size_t i = 0; i < members.size(); ++i)
                           outputs[members[i]] = std::move(rows[i]);
                       }});
    }
  mesh.call(entry, calls);
  return outputs;
}

void Forward::run(const JobSource &source) {
  ThreadPool &pool = mesh.device().pool();
  if (mesh.isSingleRank())
    return scheduleJobs(source, std::bind_front(&Forward::runOnThread, this), inputs.limits(), pool,
                        streams.size() > 1);
  // Each batch from the scheduler holds enough for one call on every replica.
  BatchLimits round = inputs.limits();
  round.sequences *= mesh.replicas();
  round.rows *= mesh.replicas();
  scheduleJobs(
      source, [this](const MicroBatch &batch, int, Parallelism) { return runOnReplicas(batch); },
      round, pool, /*memoryPerThread=*/false);
}

} // namespace kiln
