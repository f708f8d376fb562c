// Connects the scheduler, the feed and the streams.
#include "runtime/engine/Forward.h"

#include "runtime/base/Error.h"
#include "runtime/engine/OperandLayout.h"
#include "runtime/engine/Packing.h"
#include "runtime/engine/Scheduler.h"
#include "runtime/mesh/DeviceMesh.h"
#include "runtime/pef/Format.h"
#include "runtime/pef/Sharding.h"

namespace kiln {

size_t streamCount(const pef::ProgramT &program, size_t threads) {
  if (pef::rankCount(program) > 1 || pef::isTraining(program))
    return 1;
  bool fits =
      program.memory_budget == 0 || pef::memoryUse(program, threads) <= program.memory_budget;
  return fits ? threads : 1;
}

/// A call on a GPU is one graph, which cannot be suspended.
static bool allowsSpareStreams(const pef::ProgramT &program, size_t threads) {
  return !pef::isCuda(program) && streamCount(program, 2 * threads) == 2 * threads;
}

Forward::Forward(DeviceMesh &mesh, pef::EntryRole entry)
    : mesh(mesh), entry(entry), inputs(mesh.program(), entry),
      point(*pef::findRole(mesh.program().entry_points, entry)),
      threads(streamCount(mesh.program(), mesh.device().pool().size())),
      streams(allowsSpareStreams(mesh.program(), threads) ? 2 * threads : threads) {
  findParts();
  if (outputParts.empty())
    throw badInput("the artifact's entry point '{}' has no output; compile it again",
                   pef::nameOf(entry));
  const pef::SequenceRows &rows = outputParts.front().rows;
  pooled = rows.divisor() == 0 && rows.multiplier() == 1;
}

Forward::~Forward() = default;

/// The port of an operand is flat, so the signature gives its rows.
static Forward::Part describeOperand(const pef::OperandT &operand, size_t port) {
  const pef::Axis *length = pef::findAxis(operand, pef::AxisKind::Length);
  return {port, pef::PortRole::ModuleOutput, OperandLayout(operand, {}).width(),
          length ? pef::SequenceRows(length->offset(), length->divisor(), 1)
                 : pef::SequenceRows(0, 0, 1)};
}

void Forward::findParts() {
  const pef::ProgramT &program = mesh.program();
  bool isBare = pef::isBareModule(*program.model);
  for (size_t i = 0; i < point.outputs.size(); ++i) {
    const pef::PortT &port = *point.outputs[i];
    const pef::BufferT &buffer = *program.buffers[port.buffer];
    if (port.role == pef::PortRole::ModuleOutput)
      outputParts.push_back(describeOperand(*program.model->signature->outputs[port.operand], i));
    if (isBare || (i > 0 && port.role != pef::PortRole::Embedding &&
                   port.role != pef::PortRole::UnnormalizedEmbedding))
      continue;
    if (buffer.type != pef::ElementType::F32)
      throw badInput("the artifact's port '{}' does not hold fp32; compile it again", port.name);
    std::optional<pef::SequenceRows> rows =
        buffer.space < 0 ? std::nullopt : pef::findSequenceRows(*program.spaces[buffer.space]);
    outputParts.push_back({i, port.role, *pef::elementCount(buffer.shape),
                           rows.value_or(pef::SequenceRows(0, 1, 1)),
                           buffer.shape.empty() ? 1 : std::max<size_t>(buffer.shape.back(), 1)});
  }
  std::ranges::sort(outputParts, {}, [&](const Part &part) {
    return std::pair(point.outputs[part.port]->operand, part.port);
  });
}

Forward::Rows Forward::splitOutput(const MicroBatch &batch, std::span<const size_t> firstRows,
                                   const CallOutputs &ports) const {
  Rows outputs(firstRows.size());
  bool isChoice = hasPart(pef::PortRole::UnnormalizedEmbedding);
  for (const Part &part : outputParts) {
    std::span<const float> port = ports[part.port];
    bool hasTokens = part.rows.divisor() > 0, isListed = hasTokens && inputs.listsRows();
    for (size_t i = 0, next = 0; i < outputs.size(); ++i) {
      const Sequence &sequence = *batch.sequences[i];
      size_t size = part.sizeFor((isListed ? sequence.wanted : sequence.ids).size());
      if (hasTokens && !isListed && inputs.limits().padded)
        next = firstRows[i] * part.width;
      if (!pef::fitsWithin(next, size, port.size()))
        throw badInput("the artifact's port '{}' does not match its model; compile it again",
                       point.outputs[part.port]->name);
      if (!isChoice || sequence.wantsUnnormalized != (part.role == pef::PortRole::Embedding))
        outputs[i].insert(outputs[i].end(), port.begin() + next, port.begin() + next + size);
      next += size;
    }
  }
  return outputs;
}

Forward::Rows Forward::runInArena(const MicroBatch &batch, size_t arena, Parallelism parallelism,
                                  const std::function<void()> &afterLaunch) {
  if (arena > 0 && !streams[arena])
    streams[arena] = std::make_unique<Stream>(mesh.device());
  Stream &stream = arena > 0 ? *streams[arena] : mesh.stream();
  std::vector<size_t> firstRows = inputs.write(batch, stream);
  if (afterLaunch)
    stream.call(entry, parallelism, [&](size_t) { afterLaunch(); });
  else
    stream.call(entry, parallelism);
  ++batches;
  return splitOutput(batch, firstRows, CallOutputs(point, stream));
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
                         Rows rows = splitOutput(part, *firstRows, output);
                         for (size_t i = 0; i < members.size(); ++i)
                           outputs[members[i]] = std::move(rows[i]);
                       }});
    }
  mesh.call(entry, calls);
  return outputs;
}

void Forward::run(const JobSource &source, const UrgentJobs &urgent) {
  ThreadPool &pool = mesh.device().pool();
  if (mesh.isSingleRank())
    return scheduleJobs(source, std::bind_front(&Forward::runInArena, this), inputs.limits(), pool,
                        {threads > 1, streams.size() > threads}, urgent);
  // Each batch from the scheduler holds enough for one call on every replica.
  BatchLimits round = inputs.limits();
  round.sequences *= mesh.replicas();
  round.rows *= mesh.replicas();
  for (BatchLimits::Space &space : round.spaces)
    space.bound *= static_cast<int64_t>(mesh.replicas());
  scheduleJobs(
      source, [this](const MicroBatch &batch, auto &&...) { return runOnReplicas(batch); }, round,
      pool, {.arePerThread = false}, urgent);
}

} // namespace kiln
