// The autotuner behind `kiln tune`. It compares one candidate at a time with the incumbent, the
// best artifact so far, and collects the accepted changes in a decision file.
#pragma once

#include "runtime/base/Files.h"
#include "tools/profile/Advice.h"
#include "tools/profile/PairedTiming.h"
#include "tools/profile/StepRunner.h"
#include "tools/profile/Stopwatch.h"

#include <set>

namespace kiln {

class TunedFile {
public:
  /// Returns a copy with `decisions` appended, and `why` set on each new rule. Compiler settings
  /// have no "why" key, so their reasons go into the description. Each gain in a `why` is relative
  /// to the changes that were kept before it.
  TunedFile with(const OrderedJson &decisions, const std::string &why) const;

  bool isEmpty() const { return compiler.empty() && rules.empty(); }

  /// Formats the file with one rule per line.
  std::string text(const std::string &description) const;

private:
  OrderedJson compiler = OrderedJson::object();
  std::map<std::string, std::string> reasons;
  std::vector<OrderedJson> rules;
};

struct TuneOptions {
  /// The compile flags, without the output path. They define the starting point of the search.
  std::vector<std::string> compileFlags;
  /// These are also passed to the compiler, but never appear in the output.
  std::vector<std::string> hubAccessFlags;
  /// The input data and the compute resources.
  RunOptions run;
  double seconds;
  std::vector<std::string> precisions;
};

class Tuner {
public:
  /// Compiles and measures the starting point.
  explicit Tuner(TuneOptions options);

  /// Tries changes until the time budget runs out. It keeps them only if a final comparison
  /// confirms their combined gain.
  void search();

  /// The decision file so far.
  std::string decisionFile() const;

private:
  /// Returns the artifact's path, or nothing if the compiler rejects the decisions.
  std::optional<std::string> compile(const TunedFile &decisions);
  std::unique_ptr<StepRunner> load(const std::string &path) const;

  bool hasTimeForTrial() const;
  /// Keeps the change if it is significantly faster and its results match the incumbent's. Calls
  /// `onLoss` if the candidate was timed but was not faster.
  bool
  attempt(const Advice &change,
          const std::function<void(const PairedTiming &, const StepRunner &)> &onLoss = nullptr);
  void attemptAll(const std::function<std::vector<Advice>()> &propose);
  void searchBlockSizes();
  void confirm();

  Stopwatch clock;
  TuneOptions options;
  TemporaryDirectory directory{"kiln-tune"};
  size_t compiles = 0;
  double compileSeconds = 0;
  std::string startPath;
  Machine machine;
  std::optional<Workload> workload;
  size_t batchSize = 0;
  std::unique_ptr<StepRunner> incumbent;
  std::optional<ProfileResult> incumbentProfile;
  TunedFile file;
  std::set<std::string> tried;
  std::string summary = "the search was interrupted, so its changes were not measured together";
};

} // namespace kiln
