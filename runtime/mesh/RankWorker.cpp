// Ports are sent as raw bytes, so a new kind of input needs no change here.
#include "runtime/mesh/RankWorker.h"

#include "runtime/mesh/ShardDistribution.h"
#include "runtime/mesh/World.h"

#include <csignal>

namespace kiln {

RankWorker::RankWorker(const Artifact &artifact, const Resources &resources, World *world)
    : artifact(artifact), world(world),
      ownDevice(artifact, resources.threads == 0 && world ? world->cores() : resources.threads,
                world ? &world->peers() : nullptr, resources.gpu) {}

Stream &RankWorker::stream() { return ownStream ? *ownStream : ownStream.emplace(ownDevice); }

void RankWorker::putInputs(const pef::EntryPointT &entry, Message &order) {
  const pef::ProgramT &program = artifact.program();
  for (size_t space = 0; space < program.spaces.size(); ++space)
    if (program.spaces[space]->parent < 0)
      order.put(stream().rows()[space]);
  for (const auto &port : entry.inputs)
    order.putAll<std::byte>(stream().bytesOf(*port));
}

std::optional<Message> RankWorker::call(Message &order) {
  const pef::ProgramT &program = artifact.program();
  size_t index = order.take();
  const pef::EntryPointT &entry = *program.entry_points.at(index);
  std::optional<Message> reply;
  if (order.take())
    reply.emplace();
  while (!order.isAtEnd()) {
    for (size_t space = 0; space < program.spaces.size(); ++space)
      if (program.spaces[space]->parent < 0)
        stream().setRows(space, static_cast<int64_t>(order.take()));
    for (const auto &port : entry.inputs)
      std::ranges::copy(order.takeAll<std::byte>(), stream().bytesOf(*port).begin());
    stream().call(index, Parallelism::Pool);
    for (size_t i = 0; reply && i < entry.outputs.size(); ++i)
      reply->putAll(stream().output<float>(*entry.outputs[i]));
  }
  return reply;
}

std::optional<Message> RankWorker::carryOut(Message order) {
  switch (order.take()) {
  case CallOrder:
    return call(order);
  case ReadOrder: {
    uint64_t buffer = order.take(), first = order.take();
    std::vector<float> elements(order.take());
    ownDevice.read(buffer, first, elements);
    return std::move(Message().putAll<float>(elements));
  }
  case WriteOrder: {
    uint64_t buffer = order.take(), first = order.take();
    ownDevice.write(buffer, first, order.takeAll<float>());
    break;
  }
  case MapWeightsOrder:
    ownDevice.mapWeights(artifact);
    break;
  case BindOrder: {
    ShardReceiver shares(*world);
    ownDevice.bind(shares);
    break;
  }
  case CommitMemoryOrder:
    stream().commitMemory();
    break;
  case ReleaseMemoryOrder:
    stream().releaseMemory();
    break;
  case ClearStateOrder:
    ownDevice.clearState();
    break;
  default:
    throw failure("rank 0 sent an unknown order; run the same Kiln on all ranks");
  }
  return std::nullopt;
}

/// Global because a signal handler can reach no other state.
static volatile std::sig_atomic_t followerIsInterrupted = 0;

void follow(const Artifact &artifact, const Resources &resources, World &world) {
  for (int number : {SIGINT, SIGTERM, SIGUSR1})
    std::signal(number, [](int) { followerIsInterrupted = 1; });
  RankWorker member(artifact, resources, &world);
  MpiGroup &everyone = world.everyone();
  const Message leave = Message().put(LeaveOrder);
  for (;;) {
    Message order(everyone.receive(0));
    if (std::ranges::equal(order.bytes(), leave.bytes()))
      return;
    if (std::optional<Message> reply = member.carryOut(std::move(order)))
      everyone.send(0, reply->bytes());
    if (followerIsInterrupted) {
      followerIsInterrupted = 0;
      everyone.signal(0);
    }
  }
}

} // namespace kiln
