// Writes the text report. To fit on a screen, it sums over layers and leaves small modules to the
// JSON report.
#include "runtime/base/ByteSize.h"
#include "runtime/pef/Sharding.h"
#include "tools/profile/ProfileResult.h"
#include "tools/profile/Reports.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace kiln {

/// Replaces control characters with '?', so that a name cannot inject terminal escape sequences.
static std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
}

namespace {

/// Lays out rows of text in aligned columns.
class TextTable {
public:
  /// A column is left-aligned if its heading starts with '<', and right-aligned otherwise.
  explicit TextTable(std::vector<std::string> headings);

  void add(std::vector<std::string> cells);

  /// A column whose cells are all empty is left out.
  std::string text() const;

private:
  std::vector<bool> isLeft;
  std::vector<std::vector<std::string>> rows;
};

} // namespace

TextTable::TextTable(std::vector<std::string> headings) {
  for (std::string &heading : headings) {
    isLeft.push_back(heading.starts_with('<'));
    heading.erase(0, isLeft.back() ? 1 : 0);
  }
  add(std::move(headings));
}

void TextTable::add(std::vector<std::string> cells) {
  std::ranges::transform(cells, cells.begin(), printable);
  cells.resize(isLeft.size());
  rows.push_back(std::move(cells));
}

std::string TextTable::text() const {
  std::vector<size_t> widths(isLeft.size());
  for (size_t row = 1; row < rows.size(); ++row)
    for (size_t i = 0; i < widths.size(); ++i)
      if (!rows[row][i].empty())
        widths[i] = std::max({widths[i], rows[row][i].size(), rows[0][i].size()});
  std::string all;
  for (const std::vector<std::string> &row : rows) {
    std::string line;
    for (size_t i = 0; i < widths.size(); ++i)
      if (std::string padding(widths[i] - std::min(widths[i], row[i].size()), ' '); widths[i] > 0)
        line += "  " + (isLeft[i] ? row[i] + padding : padding + row[i]);
    all += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return all;
}

/// Modules below this fraction of the step time are not listed.
static constexpr double minShownFraction = 0.005;

/// Formats with about three significant digits, but never drops digits before the decimal point.
static std::string formatNumber(double value) {
  return fmt::format("{:.{}f}", value, value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

static std::string milliseconds(double seconds) {
  return seconds > 0 ? formatNumber(1e3 * seconds) : "";
}

static std::string percentage(double fraction) { return fmt::format("{:.1f} %", 100 * fraction); }

static std::string duration(double seconds) {
  if (seconds < 120)
    return formatNumber(seconds) + " s";
  return seconds < 7200 ? formatNumber(seconds / 60) + " min" : formatNumber(seconds / 3600) + " h";
}

static std::string describeWork(const Profile &profile) {
  const pef::ProgramT &program = profile.program();
  std::string mesh =
      pef::rankCount(program) > 1 ? ", on each replica of " + pef::formatMesh(program) : "";
  return printable(fmt::format(
             "{}: {} for {}, {} x {:.0f} tokens ({}){}", profile.artifact.path().string(),
             program.model->architecture, pef::isTraining(program) ? "training" : "inference",
             profile.batchSize, meanLength(profile.workload().shapes(profile.batchSize)),
             profile.workload().source(), mesh)) +
         '\n';
}

static std::string describeMemory(const ProfileResult &result) {
  const MemoryBreakdown &memory = result.memory;
  std::vector<std::string> parts;
  for (auto [name, bytes] : {std::pair{"weights", memory.weights},
                             {"gradients", memory.gradients},
                             {"optimizer", memory.optimizer},
                             {"caches", memory.caches},
                             {"activations", memory.activations},
                             {"runtime", memory.runtime}})
    if (bytes > 0)
      parts.push_back(fmt::format("{} {}", name, approximateByteSize(bytes)));
  return fmt::format("{}{}: {}", approximateByteSize(result.peakBytes),
                     result.model ? "" : " (predicted)", fmt::join(parts, ", "));
}

static std::string describeStep(const ProfileResult &result) {
  const Measurement &measurement = result.measurement;
  const Machine &machine = result.machine;
  std::string text =
      fmt::format("\nMeasured on {}{}\n", printable(machine.name),
                  result.model ? fmt::format(", {} thread(s)", machine.threads) : "");
  auto add = [&](std::string_view name, const std::string &value) {
    text += fmt::format("  {:12}{}\n", name, value);
  };
  add("throughput", formatNumber(result.samplesPerSecond()) + " samples/s");
  add("step", fmt::format("{} ms; {} step(s) took from {} to {}",
                          milliseconds(measurement.stepSeconds), measurement.count,
                          milliseconds(measurement.fastest), milliseconds(measurement.slowest)));
  if (measurement.overhead)
    add("overhead", fmt::format("timing changes a step by {:+.1f} %", 100 * *measurement.overhead));
  std::vector<std::string> peaks;
  peaks.reserve(machine.peaks.flops.size());
  for (const auto &[precision, rate] : machine.peaks.flops)
    peaks.push_back(fmt::format("{} in {}", formatNumber(rate / 1e9), precision));
  if (!peaks.empty()) {
    add("arithmetic",
        fmt::format("{} GFLOP/s, {} of the peak",
                    formatNumber(result.total.flops / measurement.stepSeconds / 1e9),
                    percentage(result.total.arithmeticSeconds / measurement.stepSeconds)));
    add("peaks", fmt::format("GFLOP/s: {}; memory: {} GB/s", fmt::join(peaks, ", "),
                             formatNumber(machine.peaks.bytes / 1e9)));
  }
  add("memory", describeMemory(result));
  if (measurement.joules)
    add("energy", fmt::format("{} J per step, {} W ({})", formatNumber(*measurement.joules),
                              formatNumber(*measurement.joules / measurement.stepSeconds),
                              measurement.energySource));
  return text;
}

namespace {

struct ModuleNode {
  std::string name;
  Usage usage;
  std::vector<ModuleNode> children;

  void add(std::string_view path, const Usage &more) {
    usage += more;
    if (path.empty())
      return;
    std::string_view part = path.substr(0, path.find('.'));
    auto child = std::ranges::find(children, part, &ModuleNode::name);
    if (child == children.end())
      child = children.insert(child, {std::string(part)});
    child->add(path.substr(std::min(path.size(), part.size() + 1)), more);
  }
};

} // namespace

static std::vector<std::string> cellsOf(std::string name, const Usage &usage, double step) {
  std::vector<std::string> cells{std::move(name), milliseconds(usage.seconds()),
                                 percentage(usage.seconds() / step)};
  std::ranges::transform(usage.stageSeconds, std::back_inserter(cells), milliseconds);
  cells.push_back(usage.rooflineSeconds > 0 ? fmt::format("{:.0f} %", 100 * usage.fractionOfPeak())
                                            : "");
  cells.emplace_back(usage.bound());
  return cells;
}

static void addModuleRows(TextTable &table, const ModuleNode &parent, size_t depth, double step) {
  for (const ModuleNode &child : parent.children) {
    if (child.usage.seconds() < minShownFraction * step)
      continue;
    // A module with only one child is shown on the same line as that child.
    std::string name = std::string(2 * depth, ' ') + child.name;
    const ModuleNode *node = &child;
    while (node->children.size() == 1 && node->children[0].usage.launches == node->usage.launches)
      name += '.' + (node = node->children.data())->name;
    table.add(cellsOf(name, node->usage, step));
    addModuleRows(table, *node, depth + 1, step);
  }
}

static std::string describeModules(const ProfileResult &result) {
  ModuleNode root;
  for (const Attribution &attribution : result.attributions)
    root.add(wildcardLayers(attribution.module), attribution.usage);
  double step = result.measurement.timedSeconds();
  TextTable table(
      {"<module", "ms", "step", "forward", "backward", "optimizer", "comm.", "peak", "<bound"});
  table.add(cellsOf("all modules", root.usage, step));
  addModuleRows(table, root, 1, step);
  return "\nTime by module, measured\n" + table.text();
}

static std::string describeKernels(const ProfileResult &result) {
  constexpr size_t maxShown = 10;
  std::vector<AttributionGroup> groups =
      groupAttributions(result.attributions, [&](const Attribution &attribution) {
        return attribution.launch->collective
                   ? EnumNameCollectiveKind(attribution.launch->collective->kind)
                   : result.program.kernels[attribution.launch->kernel]->name;
      });
  std::ranges::sort(groups, std::greater(), [](auto &group) { return group.usage.seconds(); });
  TextTable table({"<kernel", "ms", "step", "GFLOP/s", "GB/s", "<first in"});
  for (const auto &[name, first, usage] :
       std::span(groups).first(std::min(maxShown, groups.size()))) {
    auto rate = [&](double amount) {
      return amount > 0 ? formatNumber(amount / usage.seconds() / 1e9) : "";
    };
    table.add({name, milliseconds(usage.seconds()),
               percentage(usage.seconds() / result.measurement.timedSeconds()), rate(usage.flops),
               rate(usage.bytes),
               fmt::format("{}, {}", wildcardLayers(first->module),
                           stageNames[fmt::underlying(first->stage)])});
  }
  return "\nSlowest kernels, measured\n" + table.text();
}

/// Lists the kernels that would leave the most cores idle.
static std::string describeScaling(const ProfileResult &result) {
  constexpr size_t maxShown = 5;
  std::map<uint32_t, LaunchScaling> byKernel;
  for (const LaunchScaling &launch : result.scaling.launches)
    if (auto [found, isNew] = byKernel.emplace(launch.first->launch->kernel, launch); !isNew)
      found->second.time += launch.time;
  if (byKernel.empty())
    return "";
  std::vector<std::pair<uint32_t, LaunchScaling>> kernels(byKernel.begin(), byKernel.end());
  std::ranges::sort(kernels, std::greater(), [](const auto &kernel) {
    return kernel.second.time.withIdle.back() - kernel.second.time.seconds;
  });

  std::vector<std::string> headings{"<kernel"}, whole{"all kernels"};
  for (size_t i = 0; i < modelledCores.size(); ++i) {
    headings.insert(headings.end(), {"tasks", fmt::format("on {} cores", modelledCores[i])});
    whole.insert(whole.end(), {"", percentage(result.scaling.total.efficiency(i))});
  }
  TextTable table(headings);
  table.add(whole);
  for (const auto &[kernel, scaling] :
       std::span(kernels).first(std::min(maxShown, kernels.size()))) {
    std::vector cells{"  " + result.program.kernels[kernel]->name};
    for (size_t i = 0; i < modelledCores.size(); ++i)
      cells.insert(cells.end(),
                   {std::to_string(scaling.tasks[i]), percentage(scaling.time.efficiency(i))});
    table.add(cells);
  }
  return "\nParallel efficiency of one call, modelled from its tasks\n" + table.text();
}

static std::string describeBaseline(const ProfileResult &baseline, const ProfileResult &result) {
  BaselineComparison comparison(baseline, result);
  TextTable table({"<module", "baseline ms", "ms", "change", "<work"});
  for (const auto &[module, before, after, workDiffers] : comparison.modules)
    if (double change = after.seconds() - before.seconds();
        std::abs(change) >= minShownFraction / 5 * baseline.total.seconds())
      table.add({module, formatNumber(1e3 * before.seconds()), formatNumber(1e3 * after.seconds()),
                 (change < 0 ? "-" : "+") + formatNumber(1e3 * std::abs(change)),
                 workDiffers ? "differs" : "same"});
  std::string text = fmt::format(
      "\nCompared with {}, measured in alternating steps\n  speed-up {:.2f}x: step {} ms (baseline "
      "{} ms), memory {} (baseline {})\n",
      printable(baseline.path), comparison.speedup, milliseconds(result.measurement.stepSeconds),
      milliseconds(baseline.measurement.stepSeconds), approximateByteSize(result.peakBytes),
      approximateByteSize(baseline.peakBytes));
  if (double fraction = comparison.changedFraction; fraction > 0 && fraction < 0.99)
    text += fmt::format("  The modules whose work differs took {} of the baseline's step, which "
                        "limits the speed-up to {:.2f}x\n",
                        percentage(fraction), 1 / (1 - fraction));
  return text + table.text();
}

static std::string formatBatch(const Prediction &prediction) {
  return fmt::format("{} x {:.0f}", prediction.batchSize, prediction.sequenceLength);
}

static std::string describePredictions(const Profile &profile) {
  TextTable table({"<device", "devices", "batch", "samples/s", "step ms", "comm. ms", "memory",
                   "token budget", "<"});
  for (const Prediction &prediction : profile.predictions) {
    const StepEstimate &step = prediction.step;
    table.add({prediction.device, std::to_string(prediction.devices), formatBatch(prediction),
               formatNumber(prediction.samplesPerSecond), milliseconds(step.stepSeconds),
               milliseconds(step.communicationSeconds), approximateByteSize(step.peakBytes),
               std::to_string(step.tokenBudget), step.fits ? "" : "does not fit"});
  }
  TextTable limits({"<device", "<precision", "memory", "largest batch in one call", "<"});
  for (const DeviceCapacity &capacity : profile.capacities)
    limits.add({capacity.name, capacity.precision, approximateByteSize(capacity.memoryBytes),
                capacity.largestBatch ? std::to_string(*capacity.largestBatch) : "",
                capacity.isCalibrated ? "" : "not calibrated"});
  return "\nPredicted (batch and memory are per device)\n" + table.text() + '\n' + limits.text();
}

static std::string describePrices(std::span<const PricedRun> prices) {
  TextTable table({"<instance", "<devices", "batch", "time", "USD", "USD/h", "<as of", "<"});
  for (const PricedRun &run : prices)
    table.add({run.instance.name, fmt::format("{} x {}", run.instance.devices, run.instance.device),
               formatBatch(run.prediction), duration(run.seconds()),
               fmt::format("{:.3f}", run.dollars()), formatNumber(run.instance.dollarsPerHour),
               run.instance.date, run.prediction.step.fits ? "" : "does not fit"});
  return fmt::format("\nPredicted for {:.0f} samples\n{}", prices.front().samples, table.text());
}

static std::string describeAdvice(std::span<const Advice> all) {
  std::string text = "\nAdvice, with predicted gains\n";
  for (const Advice &advice : all)
    text += fmt::format("  {}. {}\n    {}\n", advice.title, advice.reason,
                        advice.decisions.is_null() ? advice.command : formatJson(advice.decisions));
  return text;
}

std::string profileAsText(const Profile &profile) {
  std::string text = describeWork(profile);
  if (const std::optional<ProfileResult> &result = profile.result)
    text += describeStep(*result) + describeModules(*result) + describeKernels(*result) +
            describeScaling(*result);
  if (profile.baseline)
    text += describeBaseline(*profile.baseline, *profile.result);
  if (!profile.predictions.empty())
    text += describePredictions(profile);
  if (!profile.prices.empty())
    text += describePrices(profile.prices);
  if (!profile.advice.empty())
    text += describeAdvice(profile.advice);
  return text;
}

} // namespace kiln
