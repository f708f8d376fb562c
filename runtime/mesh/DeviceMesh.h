// Presents all the ranks of a job as one device to the code on rank 0. A single process is a mesh
// of size one.
#pragma once

#include "runtime/mesh/RankWorker.h"

namespace kiln {

/// The current rows of the output ports of a finished call.
class CallOutputs {
public:
  CallOutputs(const pef::EntryPointT &entry, const Stream &stream);
  /// Takes the outputs from a replica's reply.
  CallOutputs(const pef::EntryPointT &entry, Message &reply);

  /// The port with this role, which must exist.
  std::span<const float> operator()(pef::PortRole port) const;
  /// The port EntryPoint.outputs[index].
  std::span<const float> operator[](size_t index) const { return ports[index]; }

private:
  const pef::EntryPointT &entry;
  std::vector<std::span<const float>> ports;
};

/// One call of an entry point.
struct MeshCall {
  /// A replica is the group of tensor-parallel ranks at one index of the data axis. They make the
  /// call together.
  size_t replica;
  /// Sets the row counts and the inputs.
  std::function<void(Stream &)> write;
  std::function<void(const CallOutputs &)> read;
};

class DeviceMesh {
public:
  /// `world` is null in a single-rank job. It and the artifact must outlive the mesh.
  DeviceMesh(const Artifact &artifact, const Resources &resources, World *world)
      : world(world), worker(artifact, resources, world), loadedProgram(artifact.program()) {}

  const pef::ProgramT &program() const { return loadedProgram; }
  size_t replicas() const { return loadedProgram.data_ranks; }
  bool isSingleRank() const { return world == nullptr; }

  /// The device and the stream of this rank.
  Device &device() { return worker.device(); }
  Stream &stream() { return worker.stream(); }

  // These run the Device or Stream method of the same name on every rank.
  void mapWeights() { executeOnAll(Message().put(MapWeightsCommand)); }
  void bind(ParameterSource &source);
  void commitMemory() { executeOnAll(Message().put(CommitMemoryCommand)); }
  void releaseMemory() { executeOnAll(Message().put(ReleaseMemoryCommand)); }
  void clearState() { executeOnAll(Message().put(ClearStateCommand)); }

  /// Runs the calls. Replicas work in parallel, each in the given order, and the outputs are read
  /// in that order too. A Backward part continues its replica's last call, so it must write the
  /// same row counts, and no other input than its own.
  void call(pef::EntryRole entry, std::span<const MeshCall> calls, CallPart part = CallPart::Whole);

  /// Tells the other ranks of replica 0 to call `entry` with the inputs that `stream()` holds. The
  /// caller must then make the same call itself.
  void mirror(pef::EntryRole entry);

  /// Reads or writes elements of a Weights or State buffer on one rank.
  void read(int rank, size_t buffer, size_t first, std::span<float> elements);
  void write(int rank, size_t buffer, size_t first, std::span<const float> elements);

private:
  void executeOnAll(const Message &command);
  void sendToWorkers(const Message &command);
  /// Sends calls to a replica's ranks, except this one. The replica's first rank will reply.
  void sendCalls(size_t replica, size_t entry, CallPart part, const Message &inputs);

  World *world;
  RankWorker worker;
  const pef::ProgramT &loadedProgram;
};

} // namespace kiln
