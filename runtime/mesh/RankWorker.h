// One rank's device, and the commands that rank 0 sends to it.
//
// Rank 0 runs the whole job: it reads the data, makes every decision and writes the files. The
// other ranks know nothing about tasks. They execute the commands that rank 0 sends, and rank 0
// executes the same commands itself.
#pragma once

#include "runtime/device/Stream.h"
#include "runtime/mesh/Message.h"
#include "runtime/mesh/Resources.h"

namespace kiln {

class World;

/// The first value of a message from rank 0. The comments give the values that follow it.
enum RankCommand : uint64_t {
  /// The entry point, whether to reply, and each call's inputs. The reply has their outputs.
  CallCommand,
  /// The buffer, the first element and the count. The reply has the elements.
  ReadCommand,
  /// The buffer, the first element and the elements.
  WriteCommand,
  MapWeightsCommand,
  /// The parameters' shards follow in separate messages, as `bind` asks for them.
  BindCommand,
  CommitMemoryCommand,
  ReleaseMemoryCommand,
  ClearStateCommand,
  ExitCommand,
};

class RankWorker {
public:
  /// `world` is null in a single-rank job. It and the artifact must outlive the worker.
  RankWorker(const Artifact &artifact, const Resources &resources, World *world);

  Device &device() { return ownDevice; }
  /// The stream is created on first use. The device must have its weights by then.
  Stream &stream();

  /// Appends the stream's row counts and the entry point's inputs to a CallCommand.
  void putInputs(const pef::EntryPointT &entry, Message &command);

  /// Returns the reply, if the command has one.
  std::optional<Message> execute(Message command);

private:
  std::optional<Message> call(Message &command);

  const Artifact &artifact;
  World *world;
  Device ownDevice;
  std::optional<Stream> ownStream;
};

/// The main loop of every rank but rank 0: executes commands until it is told to exit. Interrupts
/// are forwarded to rank 0, which saves the checkpoint.
void runWorker(const Artifact &artifact, const Resources &resources, World &world);

} // namespace kiln
