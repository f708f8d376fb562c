// A replica receives all its calls in one message and replies in one, so that it never waits for
// rank 0 between calls.
#include "runtime/mesh/DeviceMesh.h"

#include "runtime/mesh/RankWorker.h"
#include "runtime/mesh/World.h"

#include <csignal>

namespace kiln {

void DeviceMesh::sendToWorkers(const Message &command) {
  for (int rank = 1; world && rank < world->allRanks().size(); ++rank)
    world->allRanks().send(rank, command.bytes());
}

void DeviceMesh::executeOnAll(const Message &command) {
  sendToWorkers(command);
  worker.execute(command);
}

void DeviceMesh::bind(ParameterSource &source) {
  if (isSingleRank())
    return device().bind(source);
  sendToWorkers(Message().put(BindCommand));
  ShardSender sender(source, *world);
  device().bind(sender);
}

static Message makeCallCommand(size_t entry, bool wantsReply, const Message &inputs) {
  return std::move(Message().put(CallCommand).put(entry).put(wantsReply).append(inputs.bytes()));
}

void DeviceMesh::sendCalls(size_t replica, size_t entry, const Message &inputs) {
  for (size_t tensorRank = 0; tensorRank < program().tensor_ranks; ++tensorRank)
    if (auto rank = static_cast<int>(replica * program().tensor_ranks + tensorRank); rank > 0)
      world->allRanks().send(rank, makeCallCommand(entry, tensorRank == 0, inputs).bytes());
}

void DeviceMesh::mirror(pef::EntryRole entry) {
  size_t index = pef::requireEntry(program(), entry);
  Message inputs;
  worker.putInputs(*program().entry_points[index], inputs);
  sendCalls(0, index, inputs);
}

void DeviceMesh::call(pef::EntryRole entry, std::span<const MeshCall> calls) {
  if (isSingleRank()) {
    for (const MeshCall &one : calls) {
      one.write(stream());
      stream().call(entry, Parallelism::Pool);
      one.read([&](pef::PortRole port) { return stream().output<float>(entry, port); });
    }
    return;
  }

  if (world->allRanks().isSignalled())
    std::raise(SIGUSR1);
  size_t index = pef::requireEntry(program(), entry);
  const pef::EntryPointT &point = *program().entry_points[index];
  // All inputs are written before any command is sent, because writing may throw.
  std::vector<Message> messages(replicas());
  for (const MeshCall &one : calls) {
    one.write(stream());
    worker.putInputs(point, messages[one.replica]);
  }
  for (size_t replica = 0; replica < replicas(); ++replica)
    sendCalls(replica, index, messages[replica]);
  messages[0] = *worker.execute(makeCallCommand(index, /*wantsReply=*/true, messages[0]));
  for (size_t replica = 1; replica < replicas(); ++replica)
    messages[replica] = Message(world->allRanks().receive(replica * program().tensor_ranks));

  std::vector<std::span<const float>> outputs(point.outputs.size());
  for (const MeshCall &one : calls) {
    for (std::span<const float> &output : outputs)
      output = messages[one.replica].takeAll<float>();
    one.read([&](pef::PortRole port) {
      if (std::optional<size_t> found = pef::indexOf(point.outputs, port))
        return outputs[*found];
      throw badInput("the artifact's entry point '{}' has no output '{}'", point.name,
                     pef::nameOf(port));
    });
  }
}

void DeviceMesh::read(int rank, size_t buffer, size_t first, std::span<float> elements) {
  if (rank == 0)
    return device().read(buffer, first, elements);
  world->allRanks().send(
      rank, Message().put(ReadCommand).put(buffer).put(first).put(elements.size()).bytes());
  Message reply(world->allRanks().receive(rank));
  std::ranges::copy(reply.takeAll<float>(), elements.begin());
}

void DeviceMesh::write(int rank, size_t buffer, size_t first, std::span<const float> elements) {
  if (rank == 0)
    return device().write(buffer, first, elements);
  world->allRanks().send(
      rank, Message().put(WriteCommand).put(buffer).put(first).putAll(elements).bytes());
}

} // namespace kiln
