// The step time is an interquartile mean, because other load on the machine makes individual steps
// slow. Recording a call takes a lock once, and its launches then write to that call's own record.
#include "tools/profile/Measurement.h"

#include "runtime/base/Progress.h"
#include "runtime/device/Stream.h"
#include "tools/profile/Energy.h"
#include "tools/profile/StepRunner.h"
#include "tools/profile/Stopwatch.h"

#include <deque>
#include <map>
#include <mutex>
#include <numeric>

namespace kiln {

namespace {

int64_t pairsInCall(const Stream &stream, const pef::ProgramT &program,
                    const pef::EntryPointT &entry) {
  const pef::PortT *port = pef::findRole(entry.inputs, pef::PortRole::SequenceSpans);
  for (const auto &input : entry.inputs)
    if (input->role == pef::PortRole::SpaceSpans &&
        pef::inputSizeOf(*program.spaces[input->counted_space]) == pef::InputSize::Tokens)
      port = input.get();
  std::span<std::byte> bytes = port ? stream.bytesOf(*port) : std::span<std::byte>();
  std::span spans(reinterpret_cast<const int32_t *>(bytes.data()), bytes.size() / sizeof(int32_t));
  int64_t pairs = 0;
  for (size_t i = 0; i + 1 < spans.size(); i += 2)
    pairs += int64_t{spans[i + 1] - spans[i]} * (spans[i + 1] - spans[i]);
  return pairs;
}

class CallRecorder {
public:
  explicit CallRecorder(Device &device)
      : device(device), hook(device, std::bind_front(&CallRecorder::open, this)) {}

  TimedStep finish() {
    return {watch.seconds(), {std::move_iterator(calls.begin()), std::move_iterator(calls.end())}};
  }

private:
  LaunchTimer open(const Stream &stream, size_t entry, Parallelism parallelism) {
    const pef::EntryPointT &point = *device.program().entry_points[entry];
    CallShape shape{entry,
                    {stream.rows().begin(), stream.rows().end()},
                    pairsInCall(stream, device.program(), point),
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
  ScopedCallHook hook;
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

double medianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double Measurement::timedSeconds() const {
  double sum = 0;
  for (const TimedStep &step : typicalSteps)
    sum += step.seconds;
  return sum / static_cast<double>(typicalSteps.size());
}

Measurement summarizeSteps(std::vector<TimedStep> steps) {
  std::ranges::sort(steps, {}, &TimedStep::seconds);
  auto dropped = (std::ssize(steps) + 1) / 4;
  Measurement measurement{
      .count = steps.size(), .fastest = steps.front().seconds, .slowest = steps.back().seconds};
  measurement.typicalSteps.assign(std::move_iterator(steps.begin() + dropped),
                                  std::move_iterator(steps.end() - dropped));
  measurement.stepSeconds = measurement.timedSeconds();
  return measurement;
}

namespace {

/// Collects the steps of one StepRunner.
class StepSeries {
public:
  StepSeries(StepRunner &runner, bool withUntimed)
      : runner(runner), onGpu(pef::isCuda(runner.program())), withUntimed(withUntimed || onGpu),
        meter(onGpu) {}

  void runOnce() {
    bool untimedFirst = timed.size() % 2 == 1;
    if (withUntimed && untimedFirst)
      takeUntimed();
    meter.take();
    timed.push_back(runner.timeStep());
    if (!withUntimed)
      joules.push_back(meter.take());
    else if (!untimedFirst)
      takeUntimed();
  }

  Measurement finish() {
    std::vector<double> ratios(untimed.size());
    for (size_t i = 0; i < ratios.size(); ++i)
      ratios[i] = timed[i].seconds / untimed[i];
    Measurement measurement = summarizeSteps(std::move(timed));
    if (withUntimed)
      measurement.overhead = medianOf(ratios) - 1;
    if (onGpu)
      measurement.stepSeconds = medianOf(untimed);
    // Energy counters update in coarse increments, so use the mean instead of the median.
    if (measurement.energySource = meter.source(); !meter.source().empty())
      measurement.joules =
          std::accumulate(joules.begin(), joules.end(), 0.0) / static_cast<double>(joules.size());
    return measurement;
  }

private:
  void takeUntimed() {
    meter.take();
    untimed.push_back(runner.runStep());
    joules.push_back(meter.take());
  }

  StepRunner &runner;
  bool onGpu, withUntimed;
  EnergyMeter meter;
  std::vector<TimedStep> timed;
  std::vector<double> untimed, joules;
};

bool wantsAnotherRound(size_t done, double seconds, const MeasureOptions &options) {
  constexpr size_t minSteps = 3, maxSteps = 200;
  constexpr double targetSeconds = 3, timeoutSeconds = 30;
  if (options.steps)
    return done < *options.steps;
  return done < maxSteps && seconds < (done < minSteps ? timeoutSeconds : targetSeconds);
}

} // namespace

std::vector<Measurement> measureSteps(std::span<StepRunner *const> runners,
                                      const MeasureOptions &options) {
  std::vector<StepSeries> series;
  for (StepRunner *runner : runners)
    series.emplace_back(*runner, options.withUntimed);
  Progress progress("steps", options.steps);
  Stopwatch watch;
  for (size_t done = 0; wantsAnotherRound(done, watch.seconds(), options); ++done) {
    for (size_t i = 0; i < series.size(); ++i) {
      if (series.size() > 1)
        runners[i]->rewarm();
      series[i].runOnce();
    }
    progress.advance();
  }
  std::vector<Measurement> measurements;
  std::ranges::transform(series, std::back_inserter(measurements), &StepSeries::finish);
  return measurements;
}

} // namespace kiln
