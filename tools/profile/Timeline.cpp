// A call takes the lock once, and then writes to a record of its own.
#include "tools/profile/Timeline.h"

#include "runtime/device/Stream.h"
#include "tools/profile/Stopwatch.h"

#include <deque>
#include <map>
#include <mutex>
#include <numeric>

namespace kiln {
namespace {

int64_t pairsInCall(const Stream &stream, const pef::EntryPointT &entry) {
  const pef::PortT *port = pef::findRole(entry.inputs, pef::PortRole::SequenceSpans);
  std::span<std::byte> bytes = port ? stream.bytesOf(*port) : std::span<std::byte>();
  std::span spans(reinterpret_cast<const int32_t *>(bytes.data()), bytes.size() / sizeof(int32_t));
  int64_t pairs = 0;
  for (size_t i = 0; i + 1 < spans.size(); i += 2)
    pairs += int64_t{spans[i + 1] - spans[i]} * (spans[i + 1] - spans[i]);
  return pairs;
}

class CallRecorder {
public:
  explicit CallRecorder(Device &device) : device(device) {
    device.watchCalls(std::bind_front(&CallRecorder::open, this));
  }
  CallRecorder(const CallRecorder &) = delete;
  CallRecorder &operator=(const CallRecorder &) = delete;
  ~CallRecorder() { device.watchCalls(nullptr); }

  TimedStep finish() {
    return {watch.seconds(), {std::move_iterator(calls.begin()), std::move_iterator(calls.end())}};
  }

private:
  LaunchObserver open(const Stream &stream, size_t entry, Parallelism parallelism) {
    const pef::EntryPointT &point = *device.program().entry_points[entry];
    CallShape shape{entry,
                    {stream.rows().begin(), stream.rows().end()},
                    pairsInCall(stream, point),
                    parallelism == Parallelism::Pool};
    std::scoped_lock lock(mutex);
    size_t streamIndex = streamIndices.emplace(&stream, streamIndices.size()).first->second;
    calls.push_back({std::move(shape), streamIndex, watch.seconds(),
                     std::vector<float>(point.launches.size())});
    return [seconds = calls.back().seconds.data()](size_t launch, std::chrono::nanoseconds time) {
      seconds[launch] = std::chrono::duration<float>(time).count();
    };
  }

  Device &device;
  std::mutex mutex;
  std::map<const Stream *, size_t> streamIndices;
  std::deque<TimedCall> calls;
  Stopwatch watch;
};

} // namespace

double TimedCall::end() const { return std::accumulate(seconds.begin(), seconds.end(), start); }

void apportionWallTime(std::vector<TimedCall> &calls) {
  std::map<double, int> changes;
  for (const TimedCall &call : calls) {
    ++changes[call.start];
    --changes[call.end()];
  }
  // For each event time, the cumulative wall time charged to a call that had been running from the
  // start.
  std::map<double, double> charged;
  double total = 0, before = 0;
  int running = 0;
  for (auto [moment, change] : changes) {
    charged[moment] = total += running > 0 ? (moment - before) / running : 0;
    running += change;
    before = moment;
  }
  for (TimedCall &call : calls)
    if (double end = call.end(); end > call.start)
      call.wallFraction = (charged[end] - charged[call.start]) / (end - call.start);
}

TimedStep recordStep(Device &device, const std::function<void()> &step) {
  CallRecorder recorder(device);
  step();
  TimedStep timed = recorder.finish();
  apportionWallTime(timed.calls);
  return timed;
}

} // namespace kiln
