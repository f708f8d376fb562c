// Ports are sent as raw bytes, so a new kind of input needs no change here.
#include "runtime/mesh/RankWorker.h"

#include "runtime/device/Shards.h"
#include "runtime/mesh/World.h"

#include <algorithm>
#include <csignal>

namespace kiln {

void ShardSender::read(const pef::ParameterT &parameter, std::span<float> shard, ThreadPool &pool) {
  FullParameter all(full, parameter, pool);
  for (int rank = world.peers().tensor.size() - 1; rank >= 0; --rank) {
    all.copyShard(rank, shard);
    if (rank > 0)
      world.allRanks().send(rank, std::as_bytes(shard));
  }
  world.peers().data.broadcast(std::as_writable_bytes(shard));
}

void ShardReceiver::read(const pef::ParameterT &, std::span<float> shard, ThreadPool &) {
  std::span<std::byte> bytes = std::as_writable_bytes(shard);
  if (world.peers().data.rank() == 0)
    std::ranges::copy(world.allRanks().receive(0), bytes.begin());
  world.peers().data.broadcast(bytes);
}

RankWorker::RankWorker(const Artifact &artifact, const Resources &resources, World *world)
    : artifact(artifact), world(world),
      ownDevice(artifact, resources.threads == 0 && world ? world->cores() : resources.threads,
                world ? &world->peers() : nullptr, resources.gpu) {}

Stream &RankWorker::stream() { return ownStream ? *ownStream : ownStream.emplace(ownDevice); }

void RankWorker::putInputs(const pef::EntryPointT &entry, CallPart part, Message &command) {
  const pef::ProgramT &program = artifact.program();
  for (size_t space = 0; space < program.spaces.size(); ++space)
    if (program.spaces[space]->parent < 0)
      command.put(stream().rows()[space]);
  for (const auto &port : entry.inputs)
    if (isPortOf(part, *port))
      command.putAll<std::byte>(stream().bytesOf(*port));
}

std::optional<Message> RankWorker::call(Message &command) {
  const pef::ProgramT &program = artifact.program();
  size_t index = command.take();
  const pef::EntryPointT &entry = *program.entry_points.at(index);
  auto part = static_cast<CallPart>(command.take());
  std::optional<Message> reply;
  if (command.take())
    reply.emplace();
  while (!command.isAtEnd()) {
    for (size_t space = 0; space < program.spaces.size(); ++space)
      if (program.spaces[space]->parent < 0)
        stream().setRows(space, static_cast<int64_t>(command.take()));
    for (const auto &port : entry.inputs)
      if (isPortOf(part, *port))
        std::ranges::copy(command.takeAll<std::byte>(), stream().bytesOf(*port).begin());
    stream().call(index, part, Parallelism::Pool);
    for (size_t i = 0; reply && i < entry.outputs.size(); ++i)
      reply->putAll(stream().output<float>(*entry.outputs[i]));
  }
  return reply;
}

std::optional<Message> RankWorker::execute(Message command) {
  switch (command.take()) {
  case CallCommand:
    return call(command);
  case ReadCommand: {
    uint64_t buffer = command.take(), first = command.take();
    std::vector<float> elements(command.take());
    ownDevice.read(buffer, first, elements);
    return std::move(Message().putAll<float>(elements));
  }
  case WriteCommand: {
    uint64_t buffer = command.take(), first = command.take();
    ownDevice.write(buffer, first, command.takeAll<float>());
    break;
  }
  case MapWeightsCommand:
    ownDevice.mapWeights(artifact);
    break;
  case BindCommand: {
    ShardReceiver shards(*world);
    ownDevice.bind(shards);
    break;
  }
  case CommitMemoryCommand:
    stream().commitMemory();
    break;
  case ReleaseMemoryCommand:
    stream().releaseMemory();
    break;
  case ClearStateCommand:
    ownDevice.clearState();
    break;
  default:
    throw failure("rank 0 sent an unknown command; run the same Kiln on all ranks");
  }
  return std::nullopt;
}

/// Global because a signal handler can reach no other state.
static volatile std::sig_atomic_t workerIsInterrupted = 0;

void runWorker(const Artifact &artifact, const Resources &resources, World &world) {
  for (int number : {SIGINT, SIGTERM, SIGUSR1})
    std::signal(number, [](int) { workerIsInterrupted = 1; });
  RankWorker worker(artifact, resources, &world);
  MpiGroup &allRanks = world.allRanks();
  const Message exitCommand = Message().put(ExitCommand);
  for (;;) {
    Message command(allRanks.receive(0));
    if (std::ranges::equal(command.bytes(), exitCommand.bytes()))
      return;
    if (std::optional<Message> reply = worker.execute(std::move(command)))
      allRanks.send(0, reply->bytes());
    if (workerIsInterrupted) {
      workerIsInterrupted = 0;
      allRanks.signal(0);
    }
  }
}

} // namespace kiln
