// One rank's device, and the orders that it takes.
//
// Rank 0 runs all of a command: it reads the data, decides, and writes the files. The other ranks
// know nothing of tasks. They carry out the orders that rank 0 sends, as rank 0 does itself.
#pragma once

#include "runtime/device/Stream.h"
#include "runtime/mesh/Message.h"
#include "runtime/mesh/Resources.h"

namespace kiln {

class World;

/// The first value of a message from rank 0, and what follows it.
enum Order : uint64_t {
  /// The entry point, whether to reply, and each call's inputs. The reply has their outputs.
  CallOrder,
  /// The buffer, the first element and the count. The reply has the elements.
  ReadOrder,
  /// The buffer, the first element and the elements.
  WriteOrder,
  MapWeightsOrder,
  /// The shares of the parameters follow, as `bind` asks for them.
  BindOrder,
  CommitMemoryOrder,
  ReleaseMemoryOrder,
  ClearStateOrder,
  LeaveOrder,
};

class RankWorker {
public:
  /// `world` is null in a job of one rank. It and the artifact must outlive this.
  RankWorker(const Artifact &artifact, const Resources &resources, World *world);

  Device &device() { return ownDevice; }
  /// Made when first used, for which the device must have its weights.
  Stream &stream();

  /// Adds the stream's row counts and the entry point's inputs to a CallOrder.
  void putInputs(const pef::EntryPointT &entry, Message &order);

  /// Returns the reply, if the order has one.
  std::optional<Message> carryOut(Message order);

private:
  std::optional<Message> call(Message &order);

  const Artifact &artifact;
  World *world;
  Device ownDevice;
  std::optional<Stream> ownStream;
};

/// The life of every rank but the first: carries out orders until it is told to leave. It passes an
/// interrupt on to rank 0, which has the checkpoint to save.
void follow(const Artifact &artifact, const Resources &resources, World &world);

} // namespace kiln
