// `kiln tune`: parses the flags, runs the autotuner and writes the decision file.
#include "runtime/base/Interrupts.h"
#include "runtime/base/OutputFile.h"
#include "runtime/pef/Provenance.h"
#include "tools/flags/CommandLine.h"
#include "tools/flags/CompileFlags.h"
#include "tools/kiln/Commands.h"
#include "tools/tune/Tuner.h"

#include <charconv>

namespace kiln {

static double timeBudgetOf(const CommandLine &line) {
  constexpr double longest = 7 * 24 * 3600;
  const std::map<std::string_view, double> units{
      {"", 1}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
  std::string text = line.get<std::string>("time_budget").value_or("5m");
  double amount = 0;
  const char *end = std::from_chars(text.data(), text.data() + text.size(), amount).ptr;
  auto unit = units.find(end);
  bool isValid = unit != units.end() && amount > 0 && amount * unit->second <= longest;
  if (!isValid)
    throw badInput(
        "--time_budget takes a time of up to a week, such as 90s, 5m or 1h, not '{:.80}'", text);
  return amount * unit->second;
}

static TuneOptions tuneOptionsFrom(const CommandLine &line) {
  TuneOptions options{.run = runOptionsFrom(line), .seconds = timeBudgetOf(line)};
  for (const Flag &flag : kilnFlags())
    if (const Json *value = line.find(flag.name()); value && flag.hasRole(InCompile) &&
                                                    !flag.hasRole(OutputPath | HubAccess) &&
                                                    flag.actsIn(Command::Tune))
      for (const std::string &word : toArguments(*value))
        options.compileFlags.push_back(fmt::format("{}={}", dashed(flag.name()), word));
  options.hubAccessFlags = hubAccessWords(line);
  // Each trial's artifact already contains the weights and the tokenizer.
  options.run.modelNameOrPath = options.run.tokenizerName = "";
  // For inference, the training set is only used at compile time, to find the labels.
  if (line.isOn("inference")) {
    options.run.trainFile.clear();
    options.run.dataset = {};
  }
  for (const std::string &name : listOfFlag(line, "allow_precision"))
    options.precisions.push_back(findFlag("precision", Command::Tune)->read(name));
  if (std::ranges::count(options.precisions, "auto") > 0)
    throw badInput("--allow_precision takes explicit precisions, such as bf16,int8; to start "
                   "from the compiler's choice, give --precision auto");
  return options;
}

static std::optional<std::string> tunedFilePath(const CommandLine &line) {
  std::optional<std::string> path = line.get<std::string>("o");
  if (line.find("pef") || (path && path->ends_with(".pef")))
    throw badInput(
        "`kiln tune` writes a decision file, not an artifact; name it with -o FILE.json, "
        "and give it to `kiln compile` with --decisions");
  return path == "-" ? std::nullopt : path;
}

ExitStatus tuneCommand(const CommandLine &line) {
  TuneOptions options = tuneOptionsFrom(line);
  std::optional<AtomicFile> output;
  if (std::optional<std::string> path = tunedFilePath(line))
    output.emplace(*path);
  line.reportUnusedFlags();

  // After an interrupt, still write the results so far and delete the temporary copies of the
  // weights.
  InterruptDelay delay;
  Tuner tuner(std::move(options));
  try {
    tuner.search();
  } catch (const Error &error) {
    if (error.status() != ExitStatus::Interrupted)
      throw;
  }
  if (!output) {
    printResult(tuner.decisionFile());
    return ExitStatus::Success;
  }
  output->write(tuner.decisionFile());
  output->commit();
  inform(fmt::format("wrote '{0}'; compile with the same flags and --decisions {0}",
                     *line.get<std::string>("o")));
  return ExitStatus::Success;
}

} // namespace kiln
