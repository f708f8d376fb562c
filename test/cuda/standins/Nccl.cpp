// The stand-in for NCCL, between the processes of one machine. They communicate through a mapped
// file, whose name is the unique id.
#include "test/cuda/interpreter/Types.h"
#include "test/cuda/standins/Machine.h"

#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <span>
#include <thread>

using namespace kiln::standin;

namespace {

constexpr int maxRanks = 8;
constexpr size_t chunkElements = 1 << 16;

enum class Collective { AllReduce, AllGather, ReduceScatter };

struct RankSlot {
  std::atomic<uint64_t> arrivals;
  std::atomic<pid_t> process;
  int device;
  Collective kind;
  ncclDataType_t type;
  size_t count;
  float chunk[chunkElements];
};

struct Status {
  int pending = 0;
  bool hasNetworkFault = false, isAborted = false;
};

using SharedSlots = std::array<RankSlot, maxRanks>;

/// Device memory that holds elements of one of NCCL's types.
struct Elements {
  std::byte *bytes;
  ncclDataType_t type;

  float load(size_t index) const {
    if (type == ncclFloat32)
      return reinterpret_cast<float *>(bytes)[index];
    uint16_t bits = reinterpret_cast<uint16_t *>(bytes)[index];
    return type == ncclFloat16 ? kiln::ptx::Half::widen(bits) : kiln::ptx::BFloat::widen(bits);
  }

  void store(size_t index, float value) const {
    if (type == ncclFloat32)
      reinterpret_cast<float *>(bytes)[index] = value;
    else
      reinterpret_cast<uint16_t *>(bytes)[index] =
          type == ncclFloat16 ? kiln::ptx::Half::narrow(value) : kiln::ptx::BFloat::narrow(value);
  }
};

ncclResult_t runNcclCall(const char *function, const std::function<void(Machine &)> &body) {
  return runApiCall(function, body) ? ncclSuccess : ncclInvalidUsage;
}

} // namespace

struct ncclComm {
  void barrier() const {
    uint64_t round = ++slots[rank].arrivals;
    auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(5);
    for (const RankSlot &slot : slots) {
      while (slot.arrivals < round) {
        require(slot.process == 0 || ::kill(slot.process, 0) == 0 || slot.arrivals >= round,
                "another rank has ended");
        require(std::chrono::steady_clock::now() < deadline, "another rank never came");
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      }
    }
  }

  /// Publishes `count` elements to all ranks, and calls `take(rank, index, element)` for every
  /// rank's elements.
  void exchange(Collective kind, Elements own, size_t count, auto take) const {
    slots[rank].kind = kind;
    slots[rank].type = own.type;
    slots[rank].count = count;
    for (size_t first = 0; first < count; first += chunkElements) {
      size_t size = std::min(chunkElements, count - first);
      for (size_t i = 0; i < size; ++i)
        slots[rank].chunk[i] = own.load(first + i);
      barrier();
      for (size_t other = 0; other < slots.size(); ++other) {
        require(slots[other].kind == kind && slots[other].type == own.type &&
                    slots[other].count == count,
                "the ranks have started different collectives");
        for (size_t i = 0; i < size; ++i)
          take(other, first + i, slots[other].chunk[i]);
      }
      barrier();
    }
  }

  /// As in a ring, each partial sum is rounded to the elements' type.
  void run(Collective kind, Elements from, Elements to, size_t count) const {
    if (kind == Collective::AllGather)
      return exchange(kind, from, count, [&](size_t other, size_t i, float value) {
        to.store(other * count + i, value);
      });
    bool scatters = kind == Collective::ReduceScatter;
    size_t first = scatters ? rank * count : 0;
    exchange(kind, from, scatters ? count * slots.size() : count,
             [&](size_t other, size_t i, float value) {
               if (i - first < count)
                 to.store(i - first, other == 0 ? value : to.load(i - first) + value);
             });
  }

  std::span<RankSlot> slots;
  int rank;
  int64_t started = 0;
  /// Shared with the pending collectives, which may outlive an aborted communicator.
  std::shared_ptr<Status> status = std::make_shared<Status>();
};

static ncclResult_t startCollective(const char *name, Collective kind, const void *send,
                                    void *receive, size_t count, ncclDataType_t type,
                                    ncclRedOp_t reduction, ncclComm_t group, cudaStream_t stream) {
  return runNcclCall(name, [&](Machine &machine) {
    require((type == ncclFloat32 || type == ncclFloat16 || type == ncclBfloat16) &&
                reduction == ncclSum,
            "only sums of fp32, fp16 and bf16 are supported");
    auto from = reinterpret_cast<uint64_t>(send), to = reinterpret_cast<uint64_t>(receive);
    uint64_t shardBytes = count * (type == ncclFloat32 ? 4 : 2),
             whole = shardBytes * group->slots.size();
    uint64_t sent = kind == Collective::ReduceScatter ? whole : shardBytes;
    uint64_t received = kind == Collective::AllGather ? whole : shardBytes;
    bool isInPlace = (received > sent ? from - to : to - from) ==
                     (kind == Collective::AllReduce ? 0 : group->rank * shardBytes);
    require(isInPlace || from + sent <= to || to + received <= from, "the buffers overlap");
    bool faults = ++group->started == setting("NETWORK_FAULT_AT", 0);
    ++group->status->pending;
    machine.enqueue(stream, [=, status = group->status, &machine] {
      if (status->isAborted)
        return;
      status->hasNetworkFault |= faults;
      if (status->hasNetworkFault)
        throw Stalled();
      --status->pending;
      group->run(kind, {machine.memory.at(from, sent), type},
                 {machine.memory.at(to, received), type}, count);
      machine.log(fmt::format(R"("kind": "collective", "name": "{}", "count": {}, "bytes": {})",
                              name, count, shardBytes));
    });
    // Alternate between running early, which exposes a collective that does not wait for its
    // operand, and running late, which exposes a missing wait for its result.
    if (group->started % 2 == 1)
      machine.queueOf(stream).tryUntil(machine.queueOf(stream).end());
  });
}

const char *ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "the network failed" : "the stand-in refused the call";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  return runNcclCall(__func__, [&](Machine &) {
    std::string path = std::filesystem::temp_directory_path() / "kiln-nccl-XXXXXX";
    *id = {};
    path.copy(id->internal, sizeof(id->internal) - 1);
    int file = ::mkstemp(id->internal);
    require(file >= 0 && ::ftruncate(file, sizeof(SharedSlots)) == 0, "cannot make {}", path);
    ::close(file);
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t *group, int ranks, ncclUniqueId id, int rank) {
  return runNcclCall(__func__, [&](Machine &machine) {
    require(rank >= 0 && rank < ranks && ranks <= maxRanks, "no rank {} of {}", rank, ranks);
    int file = ::open(id.internal, O_RDWR | O_CLOEXEC);
    void *mapping =
        ::mmap(nullptr, sizeof(SharedSlots), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(mapping != MAP_FAILED, "the id is not one that ncclGetUniqueId made");
    ::close(file);
    ncclComm joined = {std::span(*static_cast<SharedSlots *>(mapping)).first(ranks), rank};
    joined.slots[rank].device = machine.device;
    require(joined.slots[rank].process.exchange(::getpid()) == 0, "two ranks are number {}", rank);
    joined.barrier();
    ::unlink(id.internal);
    require(std::ranges::count(joined.slots, machine.device, &RankSlot::device) == 1,
            "two ranks share a GPU");
    *group = new ncclComm(joined);
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t group, ncclResult_t *error) {
  return runNcclCall(__func__, [&](Machine &) {
    *error = group->status->hasNetworkFault ? ncclRemoteError : ncclSuccess;
  });
}

static void release(ncclComm_t group, Machine &machine, const char *how) {
  machine.log(fmt::format(R"("kind": "{}")", how));
  ::munmap(group->slots.data(), sizeof(SharedSlots));
  delete group;
}

ncclResult_t ncclCommDestroy(ncclComm_t group) {
  return runNcclCall(__func__, [&](Machine &machine) {
    // It waits for the pending collectives.
    if (group->status->pending > 0)
      for (auto &[handle, queue] : machine.streams)
        queue->finish();
    release(group, machine, "destroy");
  });
}

ncclResult_t ncclCommAbort(ncclComm_t group) {
  return runNcclCall(__func__, [&](Machine &machine) {
    group->status->isAborted = true;
    release(group, machine, "abort");
  });
}

ncclResult_t ncclAllReduce(const void *send, void *receive, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t group, cudaStream_t stream) {
  return startCollective(__func__, Collective::AllReduce, send, receive, count, type, reduction,
                         group, stream);
}

ncclResult_t ncclReduceScatter(const void *send, void *receive, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t group, cudaStream_t stream) {
  return startCollective(__func__, Collective::ReduceScatter, send, receive, count, type, reduction,
                         group, stream);
}

ncclResult_t ncclAllGather(const void *send, void *receive, size_t count, ncclDataType_t type,
                           ncclComm_t group, cudaStream_t stream) {
  return startCollective(__func__, Collective::AllGather, send, receive, count, type, ncclSum,
                         group, stream);
}
