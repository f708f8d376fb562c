// Each candidate is timed in alternation with the incumbent, because the machine's speed drifts by
// more than most gains.
#include "tools/tune/Tuner.h"

#include "runtime/base/OutputFile.h"
#include "runtime/pef/Sharding.h"
#include "tools/flags/CompilerProcess.h"
#include "tools/profile/Profile.h"
#include "tools/profile/Reports.h"
#include "tools/tune/SearchSpace.h"
#include "tools/verify/Comparison.h"

#include <fmt/ranges.h>

namespace kiln {

static std::vector<std::string> keysOfRule(const OrderedJson &rule) {
  std::vector<std::string> keys;
  for (const auto &member : rule.items())
    keys.push_back(member.key());
  return keys;
}

TunedFile TunedFile::with(const OrderedJson &decisions, const std::string &why) const {
  TunedFile file = *this;
  const OrderedJson settings = decisions.value("compiler", OrderedJson::object());
  for (const auto &setting : settings.items()) {
    file.compiler[setting.key()] = setting.value();
    file.reasons[setting.key()] = why;
  }
  for (OrderedJson rule : decisions.value("rules", OrderedJson::array())) {
    rule["why"] = why;
    auto isReplaced = [&](const OrderedJson &old) {
      return old["match"] == rule["match"] &&
             std::ranges::all_of(keysOfRule(old), [&](auto &key) { return rule.contains(key); });
    };
    if (auto old = std::ranges::find_if(file.rules, isReplaced); old != file.rules.end()) {
      rule["why"] = fmt::format("{}, relative to an earlier value that {}", why,
                                (*old)["why"].get<std::string>());
      file.rules.erase(old);
    }
    file.rules.push_back(std::move(rule));
  }
  return file;
}

static std::string spacedJson(const OrderedJson &json) {
  if (!json.is_object() || json.empty())
    return formatJson(json);
  std::vector<std::string> members;
  for (const auto &member : json.items())
    members.push_back(fmt::format("{}: {}", formatJson(member.key()), spacedJson(member.value())));
  return fmt::format("{{ {} }}", fmt::join(members, ", "));
}

std::string TunedFile::text(const std::string &description) const {
  std::string whole = description, lines;
  for (const auto &[key, why] : reasons)
    whole += fmt::format(". {}: {}", key, why);
  for (const OrderedJson &rule : rules)
    lines += fmt::format("\n    {}{}", spacedJson(rule), &rule == &rules.back() ? "\n  " : ",");
  return fmt::format(
      "{{\n  \"version\": 1,\n  \"description\": {},\n  \"compiler\": {},\n  \"rules\": [{}]\n}}\n",
      formatJson(whole), spacedJson(compiler), lines);
}

/// The fraction of the time budget after which an inconclusive A/B comparison stops. The final
/// confirmation gets twice as much.
static constexpr double timingBudgetFraction = 1.0 / 30;

static std::string describeGain(const ThroughputGain &gain) {
  return fmt::format("{:+.1f} % throughput ({:+.1f} to {:+.1f})", 100 * gain.estimate,
                     100 * gain.low, 100 * gain.high);
}

Tuner::Tuner(TuneOptions given) : options(std::move(given)) {
  startPath = *compile(file);
  Artifact start(startPath);
  if (pef::rankCount(start.program()) > 1)
    throw badInput(
        "`kiln tune` measures one rank, and these flags ask for {}; tune without the mesh flags "
        "and with --threads set to one rank's cores, then compile for the mesh with the tuned file",
        pef::formatMesh(start.program()));
  machine = machineFor(start.program(), options.run, loadDeviceTable(""));
  incumbent = load(startPath);
  workload = incumbent->workload();
  batchSize = incumbent->batchSize();
  if (!pef::isCuda(start.program()))
    remeasurePeakFlops(machine);
  incumbentProfile.emplace(*incumbent, machine,
                           measureSteps(std::array{incumbent.get()}, {.steps = 2}).front(),
                           incumbent->addedBytes());
  inform(fmt::format("the starting point takes {:.1f} ms per step, at {:.0f} % of the peak",
                     1e3 * incumbentProfile->measurement.stepSeconds,
                     100 * incumbentProfile->total.fractionOfPeak()));
}

std::optional<std::string> Tuner::compile(const TunedFile &decisions) {
  bool isStart = compiles == 0;
  std::string path = fmt::format("{}/{}.pef", directory.path, compiles++);
  std::string rules = directory.path + "/trial.json", messages = directory.path + "/messages";
  std::vector<std::string> flags = options.compileFlags;
  flags.insert(flags.end(), options.hubAccessFlags.begin(), options.hubAccessFlags.end());
  flags.insert(flags.end(), {"-o", path});
  if (!isStart) {
    writeFile(rules, decisions.text("A trial"));
    flags.insert(flags.end(), {"--decisions", rules});
  }
  Stopwatch watch;
  auto status = static_cast<ExitStatus>(callCompiler(flags, isStart ? "" : messages));
  if (status == ExitStatus::Success) {
    compileSeconds = watch.seconds();
    return path;
  }
  if (status == ExitStatus::Interrupted || isStart)
    throw Error(status,
                status == ExitStatus::Interrupted ? "interrupted" : "cannot compile the model");
  std::string reason = readFile(messages, "compiler's messages", 1 << 20);
  constexpr std::string_view mark = "kiln: error: ";
  if (size_t start = reason.rfind(mark); start != std::string::npos)
    reason = reason.substr(start + mark.size(), reason.find('\n', start) - start - mark.size());
  inform("  rejected by the compiler: " +
         reason.substr(reason.starts_with(rules) ? reason.find(' ', rules.size()) + 1 : 0));
  return std::nullopt;
}

std::unique_ptr<StepRunner> Tuner::load(const std::string &path) const {
  RunOptions run = options.run;
  run.artifact = path;
  return std::make_unique<StepRunner>(run, std::nullopt, workload ? &*workload : nullptr);
}

bool Tuner::hasTimeForTrial() const {
  // Loading and verifying a candidate take about as long as a few steps plus one compile.
  double minTimingSeconds = (2 * minTimingPairs + 4) * incumbentProfile->measurement.stepSeconds;
  double trial =
      2 * compileSeconds + std::max(minTimingSeconds, timingBudgetFraction * options.seconds);
  double confirmation = std::max(minTimingSeconds, 2 * timingBudgetFraction * options.seconds);
  return clock.seconds() + trial + confirmation <= options.seconds;
}

bool Tuner::attempt(const Advice &change,
                    const std::function<void(const PairedTiming &, const StepRunner &)> &onLoss) {
  inform(fmt::format("{:.0f} s: {}", clock.seconds(), change.title));
  std::optional<std::string> path = compile(file.with(change.decisions, "on trial"));
  if (!path)
    return false;
  std::unique_ptr<StepRunner> candidate = load(*path);
  PairedTiming timing(*incumbent, *candidate, timingBudgetFraction * options.seconds);
  std::optional<std::string> mismatch;
  if (timing.gain.isSignificant())
    mismatch = findMismatch(candidate->mesh(), incumbent->mesh(), options.run.seed);
  bool wins = timing.gain.isSignificant() && !mismatch;
  inform(fmt::format("  {}: {}", describeGain(timing.gain), wins ? "kept" : "dropped"));
  if (mismatch)
    warn("that change altered the results, first at " + *mismatch);
  else if (!wins && onLoss)
    onLoss(timing, *candidate);
  if (wins) {
    file = file.with(change.decisions, "measured " + describeGain(timing.gain));
    incumbentProfile.emplace(*candidate, machine, summarizeSteps(timing.candidateSteps),
                             candidate->addedBytes());
    std::swap(incumbent, candidate);
  }
  if (candidate->artifact().path() != startPath)
    std::filesystem::remove(candidate->artifact().path());
  return wins;
}

/// The proposals are recomputed for each trial, because an accepted change alters the profile.
void Tuner::attemptAll(const std::function<std::vector<Advice>()> &propose) {
  while (hasTimeForTrial()) {
    std::vector<Advice> changes = propose();
    auto isNew = [&](const Advice &change) { return tried.insert(change.decisions.dump()).second; };
    auto next = std::ranges::find_if(changes, isNew);
    if (next == changes.end())
      return;
    attempt(*next);
  }
}

/// Each trial applies one set of block sizes to all groups, and times each group separately. If the
/// trial is not faster overall, the groups that were faster get a trial of their own.
void Tuner::searchBlockSizes() {
  constexpr size_t patience = 4;
  size_t losses = 0;
  for (const OrderedJson &blockSizes : candidateBlockSizes()) {
    std::vector<ShapeGroup> groups = shapeGroupsToTune(*incumbentProfile), winners;
    if (groups.empty() || losses == patience || !hasTimeForTrial())
      return;
    auto findWinners = [&](const PairedTiming &timing, const StepRunner &candidate) {
      std::ranges::copy_if(groups, std::back_inserter(winners), [&](const ShapeGroup &group) {
        ThroughputGain gain = timing.gainIn([&](const TimedStep &step, bool isCandidate) {
          const pef::ProgramT &program = (isCandidate ? candidate : *incumbent).program();
          return secondsInGroup(attributeSteps(program, {&step, 1}, machine.peaks), group);
        });
        double fraction = secondsInGroup(incumbentProfile->attributions, group) /
                          incumbentProfile->total.seconds();
        return gain.isSignificant() && gain.estimate * fraction >= ThroughputGain::noiseFloor / 2;
      });
    };
    bool wins = attempt(blockSizeChange(groups, blockSizes), findWinners);
    if (!winners.empty() && winners.size() < groups.size() && hasTimeForTrial())
      wins = attempt(blockSizeChange(winners, blockSizes));
    losses = wins ? 0 : losses + 1;
  }
}

/// The best of many trials is biased upward, so the starting and final artifacts are reloaded and
/// compared again.
void Tuner::confirm() {
  summary = fmt::format("none of {} trial(s) was faster than the starting point", compiles - 1);
  if (file.isEmpty())
    return;
  std::string path = incumbent->artifact().path();
  incumbentProfile.reset();
  incumbent.reset();
  incumbent = load(path);
  PairedTiming timing(*load(startPath), *incumbent, 2 * timingBudgetFraction * options.seconds);
  if (!timing.gain.isSignificant()) {
    inform("the combined speed-up was not reproducible: " + describeGain(timing.gain));
    file = {};
    return;
  }
  summary = fmt::format("a step took {:.1f} ms, down from {:.1f} ms, measured {}",
                        1e3 * summarizeSteps(timing.candidateSteps).stepSeconds,
                        1e3 * summarizeSteps(timing.baselineSteps).stepSeconds,
                        describeGain(timing.gain));
}

void Tuner::search() {
  if (!hasTimeForTrial())
    warn("--time_budget leaves no time for a trial; give more, or a smaller batch with -b");
  auto advised = [&] { return advisedChanges(*incumbentProfile, options.precisions); };
  attemptAll(advised);
  searchBlockSizes();
  // Poor block sizes hide small gains and exaggerate others, so retry the earlier changes.
  if (!file.isEmpty())
    tried.clear();
  attemptAll(advised);
  attemptAll([&] { return speculativeChanges(*incumbentProfile); });
  confirm();
  inform(summary);
}

std::string Tuner::decisionFile() const {
  return file.text(
      fmt::format("Tuned on {} with {} thread(s), for a batch of {} x {:.0f} tokens ({}) "
                  "and the flags {}: {}",
                  machine.name, machine.threads, batchSize, meanLength(workload->shapes(batchSize)),
                  workload->source(), fmt::join(options.compileFlags, " "), summary));
}

} // namespace kiln
