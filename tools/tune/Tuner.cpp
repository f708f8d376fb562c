// Every gain is measured against the holder in turns, since the machine's speed drifts by more than
// most gains.
#include "tools/tune/Tuner.h"

#include "runtime/base/OutputFile.h"
#include "runtime/pef/Sharding.h"
#include "tools/flags/CompilerProcess.h"
#include "tools/profile/Profile.h"
#include "tools/tune/TuneMoves.h"
#include "tools/verify/Comparison.h"

#include <fmt/ranges.h>

namespace kiln {

/// The share of the budget after which a close duel ends. The last one gets twice that.
static constexpr double duelShare = 1.0 / 30;

static std::string describeGain(const Gain &gain) {
  return fmt::format("{:+.1f} % throughput ({:+.1f} to {:+.1f})", 100 * gain.estimate,
                     100 * gain.low, 100 * gain.high);
}

Tuner::Tuner(TuneOptions given) : options(std::move(given)) {
  startPath = *compile(file);
  Artifact start(startPath);
  if (pef::rankCount(start.program()) > 1)
    throw badInput("`kiln tune` measures one rank, and these flags ask for {}; tune without the "
                   "mesh, with --threads for one rank's cores, and compile the mesh with the file",
                   pef::spellMesh(start.program()));
  machine = machineFor(start.program(), options.run, loadDeviceTable(""));
  holder = load(startPath);
  workload = holder->workload();
  batchSize = holder->batchSize();
  if (!pef::isCuda(start.program()))
    raisePeak(machine);
  findings.emplace(*holder, machine, measureSteps(std::array{holder.get()}, {.steps = 2}).front(),
                   holder->addedBytes());
  inform(fmt::format("the start takes {:.1f} ms a step, at {:.0f} % of the peak",
                     1e3 * findings->measurement.stepSeconds, 100 * findings->total.shareOfPeak()));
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
  inform("  the compiler refuses: " +
         reason.substr(reason.starts_with(rules) ? reason.find(' ', rules.size()) + 1 : 0));
  return std::nullopt;
}

std::unique_ptr<Subject> Tuner::load(const std::string &path) const {
  RunOptions run = options.run;
  run.artifact = path;
  return std::make_unique<Subject>(run, std::nullopt, workload ? &*workload : nullptr);
}

bool Tuner::hasTimeForTrial() const {
  // Loading and checking take about as long as some steps and a compile.
  double leastDuel = (2 * leastDuelPairs + 4) * findings->measurement.stepSeconds;
  double trial = 2 * compileSeconds + std::max(leastDuel, duelShare * options.seconds);
  double confirmation = std::max(leastDuel, 2 * duelShare * options.seconds);
  return clock.seconds() + trial + confirmation <= options.seconds;
}

bool Tuner::attempt(const Advice &move,
                    const std::function<void(const PairedTiming &, const Subject &)> &onLoss) {
  inform(fmt::format("{:.0f} s: {}", clock.seconds(), move.title));
  std::optional<std::string> path = compile(file.with(move.decisions, "on trial"));
  if (!path)
    return false;
  std::unique_ptr<Subject> challenger = load(*path);
  PairedTiming duel(*holder, *challenger, duelShare * options.seconds);
  std::optional<std::string> fault;
  if (duel.gain.isWin())
    fault = findDisagreement(challenger->mesh(), holder->mesh(), options.run.seed);
  bool wins = duel.gain.isWin() && !fault;
  inform(fmt::format("  {}: {}", describeGain(duel.gain), wins ? "kept" : "dropped"));
  if (fault)
    warn("that change gave other results, first at " + *fault);
  else if (!wins && onLoss)
    onLoss(duel, *challenger);
  if (wins) {
    file = file.with(move.decisions, "measured " + describeGain(duel.gain));
    findings.emplace(*challenger, machine, summariseSteps(duel.challengerSteps),
                     challenger->addedBytes());
    std::swap(holder, challenger);
  }
  if (challenger->artifact().path() != startPath)
    std::filesystem::remove(challenger->artifact().path());
  return wins;
}

/// A win changes the profile, and so what is worth trying.
void Tuner::attemptAll(const std::function<std::vector<Advice>()> &propose) {
  while (hasTimeForTrial()) {
    std::vector<Advice> moves = propose();
    auto isNew = [&](const Advice &move) { return tried.insert(move.decisions.dump()).second; };
    auto next = std::ranges::find_if(moves, isNew);
    if (next == moves.end())
      return;
    attempt(*next);
  }
}

/// One trial gives all groups a tile, and times each by itself. If the whole does not win, the
/// groups that did get a trial of their own.
void Tuner::searchTiles() {
  constexpr size_t patience = 4;
  size_t losses = 0;
  for (const OrderedJson &tile : candidateTiles()) {
    std::vector<TileGroup> groups = tileGroups(*findings), winners;
    if (groups.empty() || losses == patience || !hasTimeForTrial())
      return;
    auto findWinners = [&](const PairedTiming &duel, const Subject &challenger) {
      std::ranges::copy_if(groups, std::back_inserter(winners), [&](const TileGroup &group) {
        Gain gain = duel.gainIn([&](const TimedStep &step, bool isChallenger) {
          const pef::ProgramT &program = (isChallenger ? challenger : *holder).program();
          return secondsInGroup(bookSteps(program, {&step, 1}, machine.roofs), group);
        });
        double share = secondsInGroup(findings->bookings, group) / findings->total.seconds();
        return gain.isWin() && gain.estimate * share >= Gain::leastReal / 2;
      });
    };
    bool wins = attempt(tileMove(groups, tile), findWinners);
    if (!winners.empty() && winners.size() < groups.size() && hasTimeForTrial())
      wins = attempt(tileMove(winners, tile));
    losses = wins ? 0 : losses + 1;
  }
}

/// The best of many trials has had some luck, so both sides are loaded and measured afresh.
void Tuner::confirm() {
  verdict = fmt::format("none of {} trial(s) was faster than the flags alone", compiles - 1);
  if (file.isEmpty())
    return;
  std::string path = holder->artifact().path();
  findings.reset();
  holder.reset();
  holder = load(path);
  PairedTiming duel(*load(startPath), *holder, 2 * duelShare * options.seconds);
  if (!duel.gain.isWin()) {
    inform("together the changes did not win again: " + describeGain(duel.gain));
    file = {};
    return;
  }
  verdict =
      fmt::format("a step took {:.1f} ms for {:.1f}, measured {}",
                  1e3 * summariseSteps(duel.challengerSteps).stepSeconds,
                  1e3 * summariseSteps(duel.holderSteps).stepSeconds, describeGain(duel.gain));
}

void Tuner::search() {
  if (!hasTimeForTrial())
    warn("--time_budget leaves no time for a trial; give more, or a smaller batch with -b");
  auto advised = [&] { return advisedMoves(*findings, options.precisions); };
  attemptAll(advised);
  searchTiles();
  // Bad tiles hide small gains, and make others look large.
  if (!file.isEmpty())
    tried.clear();
  attemptAll(advised);
  attemptAll([&] { return speculativeMoves(*findings); });
  confirm();
  inform(verdict);
}

std::string Tuner::result() const {
  return file.text(
      fmt::format("Tuned on {} with {} thread(s), for a batch of {} x {:.0f} tokens ({}) "
                  "and the flags {}: {}",
                  machine.name, machine.threads, batchSize, meanLength(workload->shapes(batchSize)),
                  workload->source(), fmt::join(options.compileFlags, " "), verdict));
}

} // namespace kiln
