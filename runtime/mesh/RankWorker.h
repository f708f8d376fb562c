// One rank's device, and the commands that rank 0 sends to it.
//
// Rank 0 runs the whole job: it reads the data, makes every decision and writes the files. The
// other ranks know nothing about tasks. They execute the commands that rank 0 sends, and rank 0
// executes the same commands itself.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/device/ParameterSource.h"
#include "runtime/device/Stream.h"
#include "runtime/mesh/World.h"

#include <cstring>
#include <span>
#include <vector>

namespace kiln {

/// The bytes that ranks send each other. Both ends run the same program on the same artifact.
/// Values are read back in the order in which they were put, and each is padded to 8 bytes.
class Message {
public:
  Message() = default;
  explicit Message(std::vector<std::byte> bytes) : contents(std::move(bytes)) {}

  std::span<const std::byte> bytes() const { return contents; }
  bool isAtEnd() const { return position == contents.size(); }

  Message &append(std::span<const std::byte> more) {
    contents.insert(contents.end(), more.begin(), more.end());
    contents.resize(inWords(contents.size()));
    return *this;
  }

  Message &put(uint64_t value) { return append(std::as_bytes(std::span(&value, 1))); }

  template <typename T>
  Message &putAll(std::span<const T> values) {
    return put(values.size()).append(std::as_bytes(values));
  }

  uint64_t take() { return next<uint64_t>(1).front(); }

  /// The values live as long as the message does.
  template <typename T>
  std::span<const T> takeAll() {
    return next<T>(take());
  }

private:
  static size_t inWords(size_t size) { return (size + 7) / 8 * 8; }

  template <typename T>
  std::span<const T> next(size_t count) {
    if (count > (contents.size() - position) / sizeof(T))
      throw failure("a message from another rank is truncated; run the same Kiln on all ranks");
    const auto *first = reinterpret_cast<const T *>(contents.data() + position);
    position += inWords(count * sizeof(T));
    return {first, count};
  }

  std::vector<std::byte> contents;
  size_t position = 0;
};

/// The parameter source for `bind` on rank 0, which is the only rank that opens the checkpoint. The
/// other ranks bind a ShardReceiver. Each shard is sent once, to replica 0, and then broadcast
/// along the data axis.
class ShardSender : public ParameterSource {
public:
  ShardSender(ParameterSource &full, World &world) : full(full), world(world) {}

  void read(const pef::ParameterT &parameter, std::span<float> shard, ThreadPool &pool) override;

private:
  ParameterSource &full;
  World &world;
};

class ShardReceiver : public ParameterSource {
public:
  explicit ShardReceiver(World &world) : world(world) {}

  void read(const pef::ParameterT &parameter, std::span<float> shard, ThreadPool &pool) override;

private:
  World &world;
};

/// The first value of a message from rank 0. The comments give the values that follow it.
enum RankCommand : uint64_t {
  /// The entry point, its part, whether to reply, and each call's inputs. The reply has their
  /// outputs.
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
  void putInputs(const pef::EntryPointT &entry, CallPart part, Message &command);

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
