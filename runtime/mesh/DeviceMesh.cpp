// A replica receives all its calls in one message and replies in one, so that it never waits for
// rank 0 between calls.
#include "runtime/mesh/DeviceMesh.h"

#include "runtime/mesh/RankWorker.h"
#include "runtime/mesh/World.h"

#include <csignal>

namespace kiln {

CallOutputs::CallOutputs(const pef::EntryPointT &entry, const Stream &stream) : entry(entry) {
  for (const auto &port : entry.outputs)
    ports.push_back(stream.output<float>(*port));
}

CallOutputs::CallOutputs(const pef::EntryPointT &entry, Message &reply)
    : entry(entry), ports(entry.outputs.size()) {
  for (std::span<const float> &port : ports)
    port = reply.takeAll<float>();
}

std::span<const float> CallOutputs::operator()(pef::PortRole port) const {
  if (std::optional<size_t> found = pef::indexOf(entry.outputs, port))
    return ports[*found];
  throw badInput("the artifact's entry point '{}' has no output '{}'", entry.name,
                 pef::nameOf(port));
}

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

static Message makeCallCommand(size_t entry, CallPart part, bool wantsReply,
                               const Message &inputs) {
  Message command;
  command.put(CallCommand).put(entry).put(static_cast<uint64_t>(part)).put(wantsReply);
  return std::move(command.append(inputs.bytes()));
}

void DeviceMesh::sendCalls(size_t replica, size_t entry, CallPart part, const Message &inputs) {
  for (size_t tensorRank = 0; tensorRank < program().tensor_ranks; ++tensorRank)
    if (auto rank = static_cast<int>(replica * program().tensor_ranks + tensorRank); rank > 0)
      world->allRanks().send(rank, makeCallCommand(entry, part, tensorRank == 0, inputs).bytes());
}

void DeviceMesh::mirror(pef::EntryRole entry) {
  size_t index = pef::requireEntry(program(), entry);
  Message inputs;
  worker.putInputs(*program().entry_points[index], CallPart::Whole, inputs);
  sendCalls(0, index, CallPart::Whole, inputs);
}

void DeviceMesh::call(pef::EntryRole entry, std::span<const MeshCall> calls, CallPart part) {
  size_t index = pef::requireEntry(program(), entry);
  const pef::EntryPointT &point = *program().entry_points[index];
  if (isSingleRank()) {
    for (const MeshCall &one : calls) {
      one.write(stream());
      stream().call(index, part, Parallelism::Pool);
      one.read(CallOutputs(point, stream()));
    }
    return;
  }

  if (world->allRanks().isSignalled())
    std::raise(SIGUSR1);
  // All inputs are written before any command is sent, because writing may throw.
  std::vector<Message> messages(replicas());
  for (const MeshCall &one : calls) {
    one.write(stream());
    worker.putInputs(point, part, messages[one.replica]);
  }
  for (size_t replica = 0; replica < replicas(); ++replica)
    sendCalls(replica, index, part, messages[replica]);
  messages[0] = *worker.execute(makeCallCommand(index, part, /*wantsReply=*/true, messages[0]));
  for (size_t replica = 1; replica < replicas(); ++replica)
    messages[replica] = Message(world->allRanks().receive(replica * program().tensor_ranks));

  for (const MeshCall &one : calls)
    one.read(CallOutputs(point, messages[one.replica]));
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
