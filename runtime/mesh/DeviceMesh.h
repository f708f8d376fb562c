// All the ranks of a job as one device, for the code on rank 0. A lone process is a mesh of one.
#pragma once

#include "runtime/mesh/RankWorker.h"

namespace kiln {

/// The current rows of each output port of a call that has returned.
using CallOutputs = std::function<std::span<const float>(pef::PortRole port)>;

/// One call of an entry point.
struct MeshCall {
  /// A replica is the tensor ranks at one place on the data axis. They make the call together.
  size_t replica;
  /// Sets the row counts and the inputs.
  std::function<void(Stream &)> write;
  std::function<void(const CallOutputs &)> read;
};

class DeviceMesh {
public:
  /// `world` is null in a job of one rank. It and the artifact must outlive this.
  DeviceMesh(const Artifact &artifact, const Resources &resources, World *world)
      : world(world), own(artifact, resources, world), loadedProgram(artifact.program()) {}

  const pef::ProgramT &program() const { return loadedProgram; }
  size_t replicas() const { return loadedProgram.data_ranks; }
  bool isAlone() const { return world == nullptr; }

  /// This rank's own.
  Device &device() { return own.device(); }
  Stream &stream() { return own.stream(); }

  // As the methods of Device and Stream, on every rank.
  void mapWeights() { tellAll(Message().put(MapWeightsOrder)); }
  void bind(ParameterSource &source);
  void commitMemory() { tellAll(Message().put(CommitMemoryOrder)); }
  void releaseMemory() { tellAll(Message().put(ReleaseMemoryOrder)); }
  void clearState() { tellAll(Message().put(ClearStateOrder)); }

  /// Makes the calls. Replicas work side by side, each in the order given, and the outputs are read
  /// in that order too.
  void call(pef::EntryRole entry, std::span<const MeshCall> calls);

  /// Has the first replica's other ranks make the call whose inputs `stream()` holds. The caller
  /// must then make it too.
  void mirror(pef::EntryRole entry);

  /// Reads or writes elements of a Weights or State buffer on one rank.
  void read(int rank, size_t buffer, size_t first, std::span<float> elements);
  void write(int rank, size_t buffer, size_t first, std::span<const float> elements);

private:
  void tellAll(const Message &order);
  void tellOthers(const Message &order);
  /// Sends calls to a replica's ranks, but not to this one. Its first rank will reply.
  void sendCalls(size_t replica, size_t entry, const Message &inputs);

  World *world;
  RankWorker own;
  const pef::ProgramT &loadedProgram;
};

} // namespace kiln
