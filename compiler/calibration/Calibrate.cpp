// Searches for int8 decisions. Activation statistics rank the candidates, and each candidate is
// then compiled, run, and judged by comparing its outputs with those of fp32.
#include "compiler/calibration/Calibrate.h"

#include "compiler/calibration/Channels.h"
#include "compiler/calibration/Sample.h"
#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <cmath>
#include <numeric>

namespace kiln {
namespace {

/// The checkpoints of docs/benchmarks.md have errors of up to 4.8 % in plain int8, and keep over
/// 99 % of their scores.
constexpr double maxOutputError = 0.05;

/// The root-mean-square error, divided by the standard deviation of the expected values.
double findRelativeError(std::span<const float> found, std::span<const float> expected) {
  double mean = std::accumulate(expected.begin(), expected.end(), 0.0) / expected.size();
  double errors = 0, deviations = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    errors += std::pow(found[i] - expected[i], 2);
    deviations += std::pow(expected[i] - mean, 2);
  }
  return errors == 0 ? 0 : std::sqrt(errors / deviations);
}

struct Choices {
  bool smooths = false;
  /// How many of the noisiest inputs stay in a wider precision.
  size_t widened = 0;
};

class Calibration {
public:
  Calibration(const CalibrationSettings &settings, Precision wider, const TrialBuilder &build,
              Trial &reference, std::vector<Sequence> inputs)
      : settings(settings), wider(wider), build(build), sample(std::move(inputs)),
        expected(reference.run(sample)), profiles(profileInputs(reference, sample)) {}

  std::string search() {
    double plainError = measurePlain(), error = plainError;
    Choices best;
    if (settings.allowSmoothing)
      if (double smoothed = measure({.smooths = true}); smoothed < error) {
        best.smooths = true;
        error = smoothed;
      }
    while (!(error <= maxOutputError) && best.widened < profiles.size()) {
      best.widened =
          std::min(std::max(2 * best.widened, (profiles.size() + 7) / 8), profiles.size());
      error = measure(best);
    }
    return describe(best,
                    fmt::format("Calibrated on {} sequences. The outputs differ from fp32's "
                                "by {:.1f} % of their deviation, and by {:.1f} % in plain int8",
                                sample.size(), 100 * error, 100 * plainError));
  }

private:
  /// Also drops the profiles of the modules that are never int8.
  double measurePlain() {
    Trial trial(build(Precision::Int8, ""), settings.format);
    std::vector<std::string> quantized = trial.listInt8Modules();
    std::erase_if(profiles, [&](const InputProfile &profile) {
      return profile.modules.empty() || std::ranges::count(quantized, profile.modules[0]) == 0;
    });
    return report("plain int8", trial);
  }

  double measure(Choices choices) {
    Trial trial(build(Precision::Int8, describe(choices, "A trial")), settings.format);
    return report(fmt::format("{}{} of {} inputs kept wide", choices.smooths ? "smoothed, " : "",
                              choices.widened, profiles.size()),
                  trial);
  }

  double report(std::string_view what, Trial &trial) const {
    double error = findRelativeError(trial.run(sample), expected);
    inform(fmt::format("calibrating: {}: an error of {:.1f} %", what, 100 * error));
    return error;
  }

  /// Writes the choices as a decision file, with one rule on each line.
  std::string describe(Choices choices, const std::string &description) const {
    auto noise = choices.smooths ? &InputProfile::smoothedNoise : &InputProfile::noise;
    std::string rules;
    for (const InputProfile &profile : profiles) {
      size_t noisier = std::ranges::count_if(
          profiles, [&](const InputProfile &other) { return other.*noise > profile.*noise; });
      nlohmann::ordered_json rule{{"match", ""}, {"op", "linear"}};
      if (noisier < choices.widened) {
        rule["precision"] = precisionNames[static_cast<size_t>(wider)];
        rule["why"] = fmt::format("int8 would add noise of {:.1f} %", 100 * profile.*noise);
      } else if (choices.smooths && !profile.smoothing.empty()) {
        for (auto [channel, factor] : profile.smoothing)
          rule["smoothing"][std::to_string(channel)] = factor;
        rule["why"] = fmt::format("lowers the noise from {:.1f} % to {:.1f} %", 100 * profile.noise,
                                  100 * profile.smoothedNoise);
      } else {
        continue;
      }
      for (const std::string &module : profile.modules) {
        rule["match"] = module;
        rules += (rules.empty() ? "\n    " : ",\n    ") + rule.dump();
      }
    }
    return fmt::format("{{\n  \"version\": 1,\n  \"description\": {},\n  \"rules\": [{}\n  ]\n}}\n",
                       Json(description).dump(), rules);
  }

  const CalibrationSettings &settings;
  Precision wider;
  const TrialBuilder &build;
  std::vector<Sequence> sample;
  std::vector<float> expected;
  std::vector<InputProfile> profiles;
};

} // namespace

std::optional<std::string> calibrate(const CalibrationSettings &settings, Precision wider,
                                     const TrialBuilder &build) {
  auto reference = std::make_unique<Trial>(build(Precision::Fp32, ""), settings.format);
  std::vector<Sequence> sample =
      settings.file ? readSample(*reference, *settings.file) : makeStockSample(*reference);
  if (sample.empty())
    return std::nullopt;
  Calibration calibration(settings, wider, build, *reference, std::move(sample));
  reference.reset();
  return calibration.search();
}

} // namespace kiln
