// The driver's streams, events and graphs.
#include "test/cuda/standins/Machine.h"

#include <utility>

using namespace kiln::standin;

struct CUstream_st {
  std::shared_ptr<StreamQueue> queue = std::make_shared<StreamQueue>();
};

struct CUevent_st {
  std::shared_ptr<StreamQueue> queue;
  uint64_t position = 0;
  bool isTimed = false;
};

struct CUgraph_st {
  std::vector<Work> nodes;
};

struct CUgraphExec_st {
  std::shared_ptr<std::vector<Work>> nodes;
};

static StreamQueue &uncaptured(Machine &machine, CUstream stream) {
  StreamQueue &queue = machine.queueOf(stream);
  require(!queue.capture, "the stream is being captured");
  return queue;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return runDriverCall(__func__, [&](Machine &machine) {
    require(flags == CU_STREAM_NON_BLOCKING, "only non-blocking streams are supported");
    *stream = new CUstream_st;
    machine.streams.emplace_back(*stream, (*stream)->queue);
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return runDriverCall(__func__, [&](Machine &machine) {
    uncaptured(machine, stream).finish();
    std::erase(machine.streams, std::pair(stream, stream->queue));
    delete stream;
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return runDriverCall(__func__, [&](Machine &machine) { uncaptured(machine, stream).finish(); });
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  return runDriverCall(__func__, [&](Machine &) {
    require(flags == CU_EVENT_DISABLE_TIMING || flags == CU_EVENT_DEFAULT,
            "the flags are not supported");
    *event = new CUevent_st;
    (*event)->isTimed = flags == CU_EVENT_DEFAULT;
  });
}

CUresult cuEventDestroy(CUevent event) {
  return runDriverCall(__func__, [&](Machine &) { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return runDriverCall(__func__, [&](Machine &machine) {
    event->position = uncaptured(machine, stream).end();
    event->queue = stream->queue;
  });
}

CUresult cuEventQuery(CUevent event) {
  bool isStalled = false;
  CUresult result = runDriverCall(__func__, [&](Machine &) {
    isStalled = event->queue && !event->queue->tryUntil(event->position);
  });
  return isStalled ? CUDA_ERROR_NOT_READY : result;
}

/// Each piece of work in a stream takes a microsecond.
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return runDriverCall(__func__, [&](Machine &) {
    require(start->isTimed && end->isTimed, "an event has no timing");
    require(end->queue && start->queue == end->queue, "the events are not of one stream");
    require(end->queue->done >= end->position, "the stream has not reached the event");
    *milliseconds = 1e-3F * static_cast<float>(end->position - start->position);
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return runDriverCall(__func__, [&](Machine &machine) {
    require(flags == CU_EVENT_WAIT_DEFAULT, "the flags are not supported");
    if (event->queue)
      uncaptured(machine, stream).pending.emplace_back([recorded = *event] {
        recorded.queue->runUntil(recorded.position);
      });
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return runDriverCall(__func__, [&](Machine &machine) {
    require(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, "the mode would hinder other threads");
    uncaptured(machine, stream).capture.emplace();
    isCapturingOnThisThread() = true;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  return runDriverCall(__func__, [&](Machine &machine) {
    StreamQueue &queue = machine.queueOf(stream);
    require(queue.capture && isCapturingOnThisThread(), "this thread is not capturing the stream");
    std::vector<Work> nodes = *std::exchange(queue.capture, std::nullopt);
    isCapturingOnThisThread() = false;
    *graph = nullptr;
    if (std::exchange(queue.isCaptureInvalidated, false))
      throw InvalidatedCapture();
    *graph = new CUgraph_st{std::move(nodes)};
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
  return runDriverCall(__func__, [&](Machine &machine) {
    require(flags == 0, "the flags are not supported");
    *executable = new CUgraphExec_st{std::make_shared<std::vector<Work>>(graph->nodes)};
    machine.log(R"("kind": "capture")");
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return runDriverCall(__func__, [&](Machine &machine) {
    uncaptured(machine, stream).pending.emplace_back([nodes = executable->nodes, &machine] {
      machine.log(fmt::format(R"("kind": "graph", "nodes": {})", nodes->size()));
      for (const Work &node : *nodes)
        node();
    });
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return runDriverCall(__func__, [&](Machine &) { delete graph; });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return runDriverCall(__func__, [&](Machine &) { delete executable; });
}
