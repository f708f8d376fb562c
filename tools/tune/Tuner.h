// The search of `kiln tune`: a holder, and one challenger after another.
#pragma once

#include "runtime/base/TemporaryDirectory.h"
#include "tools/profile/PairedTiming.h"
#include "tools/profile/Stopwatch.h"
#include "tools/profile/Subject.h"
#include "tools/tune/TunedFile.h"

#include <set>

namespace kiln {

struct TuneOptions {
  /// All but the output. What they compile is the starting point.
  std::vector<std::string> compileFlags;
  /// These go to the compiler too, but into no report.
  std::vector<std::string> hubAccessFlags;
  /// The input and the resources.
  RunOptions run;
  double seconds;
  std::vector<std::string> precisions;
};

class Tuner {
public:
  /// Compiles and measures the starting point.
  explicit Tuner(TuneOptions options);

  /// Tries changes while there is time, and then keeps them only if together they win again.
  void search();

  /// The decision file so far.
  std::string decisionFile() const;

private:
  /// Nothing if the compiler refuses the decisions.
  std::optional<std::string> compile(const TunedFile &decisions);
  std::unique_ptr<StepRunner> load(const std::string &path) const;

  bool hasTimeForTrial() const;
  /// Keeps the move if it wins and agrees with the holder. `onLoss` sees any other measured duel.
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
  std::string summary = "the search was cut short, so its changes were not measured together";
};

} // namespace kiln
