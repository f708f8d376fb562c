// Each `consider` method looks for one cause of lost time. The estimated saving is the time of the
// affected launches, minus the minimum time that they would still need.
#include "tools/profile/Advice.h"

#include "runtime/base/ByteSize.h"
#include "runtime/pef/Sharding.h"
#include "tools/profile/StepPlan.h"

#include <fmt/format.h>

#include <set>

namespace kiln {
namespace {

using pef::WorkKind;

/// The fraction of peak FLOP/s that a well-blocked matmul achieves.
constexpr double achievablePeakFraction = 0.9;

std::string percent(double fraction) { return fmt::format("{:.0f} %", 100 * fraction); }

std::function<bool(const Attribution &)> ofKind(WorkKind kind) {
  return [=](const Attribution &attribution) {
    return !attribution.launch->collective && kindOf(*attribution.launch) == kind &&
           attribution.stage != Stage::Optimizer;
  };
}

OrderedJson compilerSetting(const char *key, const OrderedJson &value) {
  return {{"compiler", {{key, value}}}};
}

class Advisor {
public:
  Advisor(const ProfileResult &result, double minSaving)
      : result(result), program(result.program), minSaving(minSaving),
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
    if (advice.saving >= minSaving)
      found.push_back(std::move(advice));
  }

  /// The modules that have this value because of a user's flag or rule, or because of -O0.
  std::set<std::string> modulesWith(std::string_view key, std::string_view value) const {
    std::set<std::string> paths;
    for (const auto &module : program.provenance->modules) {
      const pef::SettingT *setting = pef::findSetting(module->settings, key);
      if (setting && setting->value == value && !wasForced(*setting))
        paths.insert(module->path);
    }
    return paths;
  }

  /// If the compiler had no choice, the origin holds its reason instead of a flag ("-") or a file
  /// and line (":").
  static bool wasForced(const pef::SettingT &setting) {
    return setting.origin.find_first_of("-:") == std::string::npos;
  }

  void considerSwitch(const char *title, const std::string &key, const OrderedJson &slow,
                      const OrderedJson &fast, std::string_view cause,
                      const std::function<double(const Attribution &)> &lostSeconds) {
    std::set<std::string> paths = modulesWith(key, slow.dump()), patterns;
    for (const std::string &path : paths)
      patterns.insert(path.empty() ? "**" : wildcardLayers(path));
    auto hasSetting = [&](const auto &module) {
      return pef::findSetting(module->settings, key) != nullptr;
    };
    if (std::ranges::all_of(program.provenance->modules, [&](const auto &module) {
          return !hasSetting(module) || paths.contains(module->path);
        }))
      patterns = {"**"};
    double lost = 0;
    for (const Attribution &attribution : result.attributions)
      lost += lostSeconds(attribution);
    double saving = paths.empty() ? 0 : lost / result.total.seconds();
    add({title, fmt::format("{} up to {} of the step.", cause, percent(saving)), saving,
         rulesWithSetting(std::vector(patterns.begin(), patterns.end()), key, fast)});
  }

  static double secondsAboveAchievable(const Attribution &attribution) {
    return std::max(attribution.usage.seconds() -
                        attribution.usage.arithmeticSeconds / achievablePeakFraction,
                    0.0);
  }

  void considerSwitches() {
    auto within = [&](const char *key, const char *value, auto lostSeconds) {
      return [=, paths = modulesWith(key, value)](const Attribution &attribution) {
        return attribution.stage != Stage::Optimizer && paths.contains(attribution.module)
                   ? lostSeconds(attribution)
                   : 0.0;
      };
    };
    considerSwitch("Fuse attention", "attention", "unfused", "fused",
                   "Writing and reading the attention score matrix takes",
                   within("attention", R"("unfused")", secondsAboveAchievable));
    considerSwitch("Pack the weights", "layout", "row_major", "packed",
                   "Repacking row-major weights in every matmul task takes",
                   within("layout", R"("row_major")", secondsAboveAchievable));
    // The compiler fuses the Q, K and V projections only if the attention is fused.
    if (modulesWith("attention", R"("unfused")").empty())
      considerSwitch("Fuse query, key and value", "fuse_qkv", false, true,
                     "Running three narrow matmuls instead of one costs",
                     within("fuse_qkv", "false", secondsAboveAchievable));
    considerSwitch("Fuse epilogues", "fuse_epilogue", false, true,
                   "Separate kernels for bias, activation and residual take",
                   [](const Attribution &attribution) {
                     return ofKind(WorkKind::Rows)(attribution) ? attribution.usage.seconds() : 0;
                   });
    considerSwitch("Disable activation recomputation, if memory allows", "recompute", true, false,
                   "Recomputing the forward pass takes",
                   within("recompute", "true", [](const Attribution &attribution) {
                     return attribution.usage.secondsIn(Stage::Forward);
                   }));
  }

  bool isSetTo(std::string_view key, std::string_view value) const {
    const pef::SettingT *setting = pef::findSetting(program.provenance->settings, key);
    return setting && setting->value == value;
  }

  void considerProgramSettings() {
    double belowPeak = 1 - result.total.arithmeticSeconds / result.total.seconds();
    if (isSetTo("compiler.opt_level", "0"))
      add({"Enable optimizations",
           fmt::format("-O0 disables all optional optimizations, and {} of the step is in excess "
                       "of the time at peak FLOP/s.",
                       percent(belowPeak)),
           belowPeak, compilerSetting("opt_level", 2)});

    double real = meanLength(result.samples) * std::ssize(result.samples), computed = 0;
    if (pef::isPadded(program))
      for (const TimedCall &call : result.measurement.medianStep().calls)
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
      double fraction = fractionInLastLayerAndHead();
      add({"Prune unused rows",
           fmt::format("The last layer and the head take {} of the step.", percent(fraction)),
           fraction, compilerSetting("prune", true)});
    }
  }

  double fractionInLastLayerAndHead() const {
    std::set<std::string> modules;
    for (const Attribution &attribution : result.attributions) {
      if (attribution.stage == Stage::Forward && kindOf(*attribution.launch) == WorkKind::Attention)
        modules.clear();
      else if (attribution.stage == Stage::Forward)
        modules.insert(attribution.module);
    }
    return result.fractionOf([&](const Attribution &attribution) {
      return attribution.stage != Stage::Optimizer && modules.contains(attribution.module);
    });
  }

  void considerPrecisions() {
    for (const auto &[precision, rate] : result.machine.peaks.flops) {
      Advice advice = adviseOnPrecision(result, precision);
      // Unlike a rule for all modules, the flags keep sensitive modules wider, and check int8.
      if (precision.starts_with("int")) {
        advice.decisions = nullptr;
        advice.command =
            "--precision " + precision + (precision == "int8" ? " --calibration_file FILE" : "");
      }
      // If the device table lists both 16-bit precisions, suggest only bf16, which needs no loss
      // scaling.
      bool isRedundantFp16 = precision == "fp16" && result.machine.peaks.flops.contains("bf16");
      if (!isRedundantFp16 && (!trains || precision != "int8"))
        add(std::move(advice));
    }
  }

  void considerTokenBudget() {
    size_t budget = limitsOf(program).rows, rows = rowsOfBatch(result);
    if (result.model && rows > budget)
      add(adviseOnTokenBudget(result, std::min(rows, 4 * budget)));
    // Training commits the whole arena, even if the batch uses only part of it.
    size_t enough = std::max<size_t>(rows, program.model->max_seq_length);
    if (!trains || enough >= budget)
      return;
    uint64_t needed = plannedArena(program, enough);
    uint64_t spare = program.arena_bytes - std::min(needed, program.arena_bytes);
    if (spare > result.peakBytes / 20)
      found.push_back({"Lower the token budget to fit this batch",
                       fmt::format("The batch fills {} of {} planned rows, so about {} of "
                                   "activation memory is unused.",
                                   rows, budget, approximateByteSize(spare)),
                       0, compilerSetting("token_budget", enough)});
  }

  void considerBatch() {
    constexpr size_t factor = 4;
    size_t size = factor * result.samples.size();
    if (!result.model || size > maxProfiledBatch)
      return;
    std::vector<SampleShape> larger;
    for (size_t i = 0; i < factor; ++i)
      larger.insert(larger.end(), result.samples.begin(), result.samples.end());
    double gain =
        factor * result.measurement.stepSeconds / result.model->predict(larger).stepSeconds;
    add({"Use a larger batch",
         fmt::format("A batch of {} is predicted to give {} more samples per second.", size,
                     percent(gain - 1)),
         1 - 1 / gain, nullptr, fmt::format("-b {}", size),
         trains ? Advice::ChangesTraining : Advice::SameResults});
  }

  void considerEmbeddings() {
    std::set<std::string> tables;
    for (const auto &module : program.provenance->modules)
      if (const pef::SettingT *freeze = pef::findSetting(module->settings, "freeze");
          trains && module->op == "embedding" && freeze && freeze->value == "false")
        tables.insert(module->path);
    double fraction = result.fractionOf([&](const Attribution &attribution) {
      return attribution.stage != Stage::Forward && tables.contains(attribution.module);
    });
    std::vector<std::string> all{"**"};
    OrderedJson decisions = rulesWithSetting(all, "freeze", true);
    decisions["rules"][0]["op"] = "embedding";
    add({"Freeze the embeddings, if the task allows",
         fmt::format("Updating every row of the embedding tables takes {} of the step.",
                     percent(fraction)),
         fraction, decisions, "", Advice::ChangesTraining});
  }

  void considerTiles() {
    constexpr double lowPeakFraction = 0.7;
    Usage matmuls = sumUsage(result.attributions, ofKind(WorkKind::Matmul));
    if (result.model && pef::rankCount(program) == 1 && matmuls.fractionOfPeak() < lowPeakFraction)
      add({"Tune the cache block sizes",
           fmt::format("Matmuls reach {} of the peak.", percent(matmuls.fractionOfPeak())),
           (matmuls.seconds() - matmuls.rooflineSeconds / achievablePeakFraction) /
               result.total.seconds(),
           nullptr, "kiln tune"});
  }

  const ProfileResult &result;
  const pef::ProgramT &program;
  double minSaving;
  bool trains;
};

} // namespace

OrderedJson rulesWithSetting(std::span<const std::string> patterns, const std::string &key,
                             const OrderedJson &value) {
  OrderedJson rules = OrderedJson::array();
  for (const std::string &pattern : patterns)
    rules.push_back({{"match", pattern}, {key, value}});
  return {{"rules", rules}};
}

size_t rowsOfBatch(const ProfileResult &result) {
  const pef::ProgramT &program = result.program;
  BatchLimits limits = limitsOf(program);
  std::span samples =
      std::span(result.samples).first(std::min(result.samples.size(), limits.sequences));
  std::optional<size_t> tokens = pef::findTokenSpace(program);
  return tokens ? shapeOfCall(program, samples).rows[*tokens] : samples.size();
}

Advice adviseOnPrecision(const ProfileResult &result, const std::string &precision) {
  const RooflinePeaks &peaks = result.machine.peaks;
  double saved = 0, affected = 0;
  for (const Attribution &attribution : result.attributions)
    if (double now = peaks.flopsIn(precisionOf(*attribution.launch));
        kindOf(*attribution.launch) == WorkKind::Matmul && now < peaks.flopsIn(precision)) {
      affected += attribution.usage.seconds();
      saved += attribution.usage.seconds() * (1 - now / peaks.flopsIn(precision));
    }
  std::vector<std::string> all{"**"};
  return {"Run matmuls in " + precision,
          fmt::format("Matmuls in a slower precision take {} of the step, and in {} the peak is "
                      "{:.0f} GFLOP/s.",
                      percent(affected / result.total.seconds()), precision,
                      peaks.flopsIn(precision) / 1e9),
          saved / result.total.seconds(),
          rulesWithSetting(all, "precision", precision),
          "",
          Advice::ChangesRounding};
}

Advice adviseOnTokenBudget(const ProfileResult &result, size_t tokenBudget) {
  double seconds = result.model->predictWithBudget(result.samples, tokenBudget).stepSeconds;
  double saving = 1 - seconds / result.measurement.stepSeconds;
  return {fmt::format("Set the token budget to {}", tokenBudget),
          fmt::format("Every micro-batch reads all the weights. Using fewer, larger micro-batches "
                      "is predicted to save {} of the step, but needs more memory.",
                      percent(saving)),
          saving, compilerSetting("token_budget", tokenBudget)};
}

std::vector<Advice> adviseOn(const ProfileResult &result, double minSaving) {
  std::vector<Advice> advice = Advisor(result, minSaving).found;
  std::ranges::sort(advice, std::greater(), &Advice::saving);
  return advice;
}

} // namespace kiln
