// Each adviser looks for one cause. A saving is the time of the launches that the change would
// shorten, less what they must still take.
#include "tools/profile/Advice.h"

#include "runtime/base/ByteSize.h"
#include "runtime/pef/Sharding.h"
#include "tools/profile/StepPlan.h"

#include <fmt/format.h>

#include <set>

namespace kiln {
namespace {

using pef::WorkKind;

/// The share of the peak that well-blocked matmuls reach.
constexpr double reachableShare = 0.9;

std::string percent(double share) { return fmt::format("{:.0f} %", 100 * share); }

std::function<bool(const Booking &)> ofKind(WorkKind kind) {
  return [=](const Booking &booking) {
    return !booking.launch->collective && kindOf(*booking.launch) == kind &&
           booking.stage != Stage::Optimizer;
  };
}

OrderedJson compilerSetting(const char *key, const OrderedJson &value) {
  return {{"compiler", {{key, value}}}};
}

class Adviser {
public:
  Adviser(const Findings &findings, double leastSaving)
      : findings(findings), program(findings.program), leastSaving(leastSaving),
        trains(pef::isTraining(program)) {
    considerSwitches();
    considerProgramSettings();
    considerPrecisions();
    considerTokenBudget();
    considerBatch();
    considerEmbeddings();
    considerTiles();
  }

  std::vector<Advice> found;

private:
  void add(Advice advice) {
    if (advice.saving >= leastSaving)
      found.push_back(std::move(advice));
  }

  /// The modules for which a user's flag or rule has chosen this value, or the level 0 has.
  std::set<std::string> modulesWith(std::string_view key, std::string_view value) const {
    std::set<std::string> paths;
    for (const auto &module : program.provenance->modules) {
      const pef::SettingT *setting = pef::findSetting(module->settings, key);
      if (setting && setting->value == value && !wasForced(*setting))
        paths.insert(module->path);
    }
    return paths;
  }

  /// Where the compiler had no choice, the origin is its reason, which names no flag or file.
  static bool wasForced(const pef::SettingT &setting) {
    return setting.origin.find_first_of("-:") == std::string::npos;
  }

  void considerSwitch(const char *title, const std::string &key, const OrderedJson &slow,
                      const OrderedJson &fast, std::string_view cause,
                      const std::function<double(const Booking &)> &lostSeconds) {
    std::set<std::string> paths = modulesWith(key, slow.dump()), patterns;
    for (const std::string &path : paths)
      patterns.insert(path.empty() ? "**" : foldLayers(path));
    auto hasSetting = [&](const auto &module) {
      return pef::findSetting(module->settings, key) != nullptr;
    };
    if (std::ranges::all_of(program.provenance->modules, [&](const auto &module) {
          return !hasSetting(module) || paths.contains(module->path);
        }))
      patterns = {"**"};
    double lost = 0;
    for (const Booking &booking : findings.bookings)
      lost += lostSeconds(booking);
    double saving = paths.empty() ? 0 : lost / findings.total.seconds();
    add({title, fmt::format("{} up to {} of the step.", cause, percent(saving)), saving,
         rulesSetting(std::vector(patterns.begin(), patterns.end()), key, fast)});
  }

  static double secondsAboveReach(const Booking &booking) {
    return std::max(booking.usage.seconds() - booking.usage.arithmeticSeconds / reachableShare,
                    0.0);
  }

  void considerSwitches() {
    auto within = [&](const char *key, const char *value, auto lostSeconds) {
      return [=, paths = modulesWith(key, value)](const Booking &booking) {
        return booking.stage != Stage::Optimizer && paths.contains(booking.module)
                   ? lostSeconds(booking)
                   : 0.0;
      };
    };
    considerSwitch("Fuse attention", "attention", "unfused", "fused",
                   "Writing and reading the matrix of scores takes",
                   within("attention", R"("unfused")", secondsAboveReach));
    considerSwitch("Pack the weights", "layout", "row_major", "packed",
                   "Copying row-major weights in every task takes",
                   within("layout", R"("row_major")", secondsAboveReach));
    // The compiler fuses the projections only of an attention that is fused.
    if (modulesWith("attention", R"("unfused")").empty())
      considerSwitch("Fuse query, key and value", "fuse_qkv", false, true,
                     "Three narrow matmuls in place of one lose",
                     within("fuse_qkv", "false", secondsAboveReach));
    considerSwitch("Fuse epilogues", "fuse_epilogue", false, true,
                   "Bias, activation and residual as passes of their own take",
                   [](const Booking &booking) {
                     return ofKind(WorkKind::Rows)(booking) ? booking.usage.seconds() : 0;
                   });
    considerSwitch("Keep activations, if memory allows", "recompute", true, false,
                   "Running layers forward a second time takes",
                   within("recompute", "true", [](const Booking &booking) {
                     return booking.usage.secondsIn(Stage::Forward);
                   }));
  }

  bool isSetTo(std::string_view key, std::string_view value) const {
    const pef::SettingT *setting = pef::findSetting(program.provenance->settings, key);
    return setting && setting->value == value;
  }

  void considerProgramSettings() {
    double unreached = 1 - findings.total.arithmeticSeconds / findings.total.seconds();
    if (isSetTo("compiler.opt_level", "0"))
      add({"Optimise",
           fmt::format("Level 0 turns off all that is optional, and {} of the step is not "
                       "arithmetic at the peak.",
                       percent(unreached)),
           unreached, compilerSetting("opt_level", 2)});

    double real = meanLength(findings.samples) * std::ssize(findings.samples), computed = 0;
    if (pef::isPadded(program))
      for (const TimedCall &call : findings.measurement.medianStep().calls)
        if (call.shape.entry == mainEntryOf(program))
          computed += static_cast<double>(call.shape.rows[*pef::findTokenSpace(program)]);
    if (double padding = 1 - real / std::max(real, computed); isSetTo("compiler.unpad", "false"))
      add({"Skip the padding", fmt::format("{} of the rows are padding.", percent(padding)),
           padding, compilerSetting("unpad", true)});

    // A head that reads every token leaves nothing to prune.
    LabelKind labels = program.model->label_kind;
    if (isSetTo("compiler.prune", "false") &&
        (labels == LabelKind::Class || labels == LabelKind::Targets ||
         (trains && program.model->task == "fill-mask"))) {
      double share = shareOfLastLayerAndHead();
      add({"Skip rows that nothing reads",
           fmt::format("The last layer and the head take {} of the step.", percent(share)), share,
           compilerSetting("prune", true)});
    }
  }

  double shareOfLastLayerAndHead() const {
    std::set<std::string> modules;
    for (const Booking &booking : findings.bookings) {
      if (booking.stage == Stage::Forward && kindOf(*booking.launch) == WorkKind::Attention)
        modules.clear();
      else if (booking.stage == Stage::Forward)
        modules.insert(booking.module);
    }
    return findings.shareOf([&](const Booking &booking) {
      return booking.stage != Stage::Optimizer && modules.contains(booking.module);
    });
  }

  void considerPrecisions() {
    for (const auto &[precision, rate] : findings.machine.roofs.flops) {
      Advice advice = adviseOnPrecision(findings, precision);
      // Integers can cost accuracy, which the compiler checks if it is asked by flags.
      if (precision.starts_with("int")) {
        advice.decisions = nullptr;
        advice.command = fmt::format("--precision {} --calibration_file FILE", precision);
      }
      // A GPU's table has both 16-bit rates, and bf16 needs no loss scaling.
      bool isTwin = precision == "fp16" && findings.machine.roofs.flops.contains("bf16");
      if (!isTwin && (!trains || advice.command.empty()))
        add(std::move(advice));
    }
  }

  void considerTokenBudget() {
    size_t budget = limitsOf(program).rows, rows = rowsOfBatch(findings);
    if (findings.model && rows > budget)
      add(adviseOnTokenBudget(findings, std::min(rows, 4 * budget)));
    // Training takes the whole arena, however little of it a batch fills.
    size_t enough = std::max<size_t>(rows, program.model->max_seq_length);
    if (!trains || enough >= budget)
      return;
    uint64_t needed = plannedArena(program, enough);
    uint64_t spare = program.arena_bytes - std::min(needed, program.arena_bytes);
    if (spare > findings.peakBytes / 20)
      found.push_back({"Plan memory for this batch",
                       fmt::format("The batch fills {} of {} planned rows, so about {} of "
                                   "activations lie idle.",
                                   rows, budget, approximateByteSize(spare)),
                       0, compilerSetting("token_budget", enough)});
  }

  void considerBatch() {
    constexpr size_t factor = 4;
    size_t size = factor * findings.samples.size();
    if (!findings.model || size > maxProfiledBatch)
      return;
    std::vector<SampleShape> larger;
    for (size_t i = 0; i < factor; ++i)
      larger.insert(larger.end(), findings.samples.begin(), findings.samples.end());
    double gain =
        factor * findings.measurement.stepSeconds / findings.model->predict(larger).stepSeconds;
    add({"Take a larger batch",
         fmt::format("A batch of {} is predicted to give {} more samples a second.", size,
                     percent(gain - 1)),
         1 - 1 / gain, nullptr, fmt::format("-b {}", size),
         trains ? Advice::OtherTraining : Advice::SameResults});
  }

  void considerEmbeddings() {
    std::set<std::string> tables;
    for (const auto &module : program.provenance->modules)
      if (const pef::SettingT *freeze = pef::findSetting(module->settings, "freeze");
          trains && module->op == "embedding" && freeze && freeze->value == "false")
        tables.insert(module->path);
    double share = findings.shareOf([&](const Booking &booking) {
      return booking.stage != Stage::Forward && tables.contains(booking.module);
    });
    std::vector<std::string> all{"**"};
    OrderedJson decisions = rulesSetting(all, "freeze", true);
    decisions["rules"][0]["op"] = "embedding";
    add({"Freeze the embeddings, if the task allows",
         fmt::format("Updating every row of their tables takes {} of the step.", percent(share)),
         share, decisions, "", Advice::OtherTraining});
  }

  void considerTiles() {
    constexpr double poorShare = 0.7;
    Usage matmuls = sumBookings(findings.bookings, ofKind(WorkKind::Matmul));
    if (findings.model && pef::rankCount(program) == 1 && matmuls.shareOfPeak() < poorShare)
      add({"Tune the tiles",
           fmt::format("Matmuls reach {} of the peak.", percent(matmuls.shareOfPeak())),
           (matmuls.seconds() - matmuls.roofSeconds / reachableShare) / findings.total.seconds(),
           nullptr, "kiln tune"});
  }

  const Findings &findings;
  const pef::ProgramT &program;
  double leastSaving;
  bool trains;
};

} // namespace

OrderedJson rulesSetting(std::span<const std::string> patterns, const std::string &key,
                         const OrderedJson &value) {
  OrderedJson rules = OrderedJson::array();
  for (const std::string &pattern : patterns)
    rules.push_back({{"match", pattern}, {key, value}});
  return {{"rules", rules}};
}

size_t rowsOfBatch(const Findings &findings) {
  const pef::ProgramT &program = findings.program;
  BatchLimits limits = limitsOf(program);
  std::span samples =
      std::span(findings.samples).first(std::min(findings.samples.size(), limits.sequences));
  return shapeOfCall(program, samples).rows[*pef::findTokenSpace(program)];
}

Advice adviseOnPrecision(const Findings &findings, const std::string &precision) {
  const Roofs &roofs = findings.machine.roofs;
  double saved = 0, affected = 0;
  for (const Booking &booking : findings.bookings)
    if (double now = roofs.flopsIn(precisionOf(*booking.launch));
        kindOf(*booking.launch) == WorkKind::Matmul && now < roofs.flopsIn(precision)) {
      affected += booking.usage.seconds();
      saved += booking.usage.seconds() * (1 - now / roofs.flopsIn(precision));
    }
  std::vector<std::string> all{"**"};
  return {"Multiply in " + precision,
          fmt::format("Matmuls in a slower precision take {} of the step, and in {} the peak is "
                      "{:.0f} GFLOP/s.",
                      percent(affected / findings.total.seconds()), precision,
                      roofs.flopsIn(precision) / 1e9),
          saved / findings.total.seconds(),
          rulesSetting(all, "precision", precision),
          "",
          Advice::OtherRounding};
}

Advice adviseOnTokenBudget(const Findings &findings, size_t tokenBudget) {
  double seconds = findings.model->predictWithBudget(findings.samples, tokenBudget).stepSeconds;
  double saving = 1 - seconds / findings.measurement.stepSeconds;
  return {fmt::format("Take {} tokens at a time", tokenBudget),
          fmt::format("Every micro-batch reads all the weights, and fewer of them are predicted to "
                      "save {} of the step, for more memory.",
                      percent(saving)),
          saving, compilerSetting("token_budget", tokenBudget)};
}

std::vector<Advice> adviseOn(const Findings &findings, double leastSaving) {
  std::vector<Advice> advice = Adviser(findings, leastSaving).found;
  std::ranges::sort(advice, std::greater(), &Advice::saving);
  return advice;
}

} // namespace kiln
