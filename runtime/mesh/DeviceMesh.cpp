// A replica receives all its calls in one message and replies in one, so that it never waits for
// rank 0 between calls.
#include "runtime/mesh/DeviceMesh.h"

#include "runtime/mesh/ShardDistribution.h"
#include "runtime/mesh/World.h"

#include <csignal>

namespace kiln {

void DeviceMesh::tellOthers(const Message &order) {
  for (int rank = 1; world && rank < world->everyone().size(); ++rank)
    world->everyone().send(rank, order.bytes());
}

void DeviceMesh::tellAll(const Message &order) {
  tellOthers(order);
  own.carryOut(order);
}

void DeviceMesh::bind(ParameterSource &source) {
  if (isAlone())
    return device().bind(source);
  tellOthers(Message().put(BindOrder));
  ShardSender sender(source, *world);
  device().bind(sender);
}

static Message callOrder(size_t entry, bool wantsReply, const Message &inputs) {
  return std::move(Message().put(CallOrder).put(entry).put(wantsReply).append(inputs.bytes()));
}

void DeviceMesh::sendCalls(size_t replica, size_t entry, const Message &inputs) {
  for (size_t place = 0; place < program().tensor_ranks; ++place)
    if (auto rank = static_cast<int>(replica * program().tensor_ranks + place); rank > 0)
      world->everyone().send(rank, callOrder(entry, place == 0, inputs).bytes());
}

void DeviceMesh::mirror(pef::EntryRole entry) {
  size_t index = pef::requireEntry(program(), entry);
  Message inputs;
  own.putInputs(*program().entry_points[index], inputs);
  sendCalls(0, index, inputs);
}

void DeviceMesh::call(pef::EntryRole entry, std::span<const MeshCall> calls) {
  if (isAlone()) {
    for (const MeshCall &one : calls) {
      one.write(stream());
      stream().call(entry, Parallelism::Pool);
      one.read([&](pef::PortRole port) { return stream().output<float>(entry, port); });
    }
    return;
  }

  if (world->everyone().isSignalled())
    std::raise(SIGUSR1);
  size_t index = pef::requireEntry(program(), entry);
  const pef::EntryPointT &point = *program().entry_points[index];
  // All inputs are written before any command is sent, because writing may throw.
  std::vector<Message> messages(replicas());
  for (const MeshCall &one : calls) {
    one.write(stream());
    own.putInputs(point, messages[one.replica]);
  }
  for (size_t replica = 0; replica < replicas(); ++replica)
    sendCalls(replica, index, messages[replica]);
  messages[0] = *own.carryOut(callOrder(index, /*wantsReply=*/true, messages[0]));
  for (size_t replica = 1; replica < replicas(); ++replica)
    messages[replica] = Message(world->everyone().receive(replica * program().tensor_ranks));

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
  world->everyone().send(
      rank, Message().put(ReadOrder).put(buffer).put(first).put(elements.size()).bytes());
  Message reply(world->everyone().receive(rank));
  std::ranges::copy(reply.takeAll<float>(), elements.begin());
}

void DeviceMesh::write(int rank, size_t buffer, size_t first, std::span<const float> elements) {
  if (rank == 0)
    return device().write(buffer, first, elements);
  world->everyone().send(rank,
                         Message().put(WriteOrder).put(buffer).put(first).putAll(elements).bytes());
}

} // namespace kiln
