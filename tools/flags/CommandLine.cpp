// Parses a command line and writes the help, with CLI11.
#include "tools/flags/CommandLine.h"

#include "runtime/base/EditDistance.h"
#include "runtime/base/Error.h"
#include "tools/flags/Flag.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <fmt/ranges.h>
#include <optional>
#include <set>

namespace kiln {
namespace {

struct NormalizedArguments {
  /// Each flag has its canonical name and is followed by exactly one value, even a boolean flag.
  std::vector<std::string> words;
  std::set<const Flag *> flags;
};

// CLI11 cannot express two of the syntax rules: '-' equals '_' in a name, and a boolean flag
// consumes the next argument only if that is a boolean. So the arguments are normalized first.

/// "-" and negative numbers are values.
bool looksLikeFlag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && word[1] != '.' &&
         !std::isdigit(static_cast<unsigned char>(word[1]));
}

Error unknownFlag(Command command, std::string_view typed, std::string_view name) {
  std::vector<std::string> names;
  for (std::span<const Flag> table : {kilnFlags(), unsupportedFlags()})
    for (const Flag &flag : table)
      if (flag.isAcceptedBy(command))
        for (std::string_view alias : splitAt(flag.names, ','))
          names.emplace_back(alias);
  // argparse accepts a prefix of a flag's name, so existing scripts may contain one.
  auto completed = std::ranges::find_if(names, [&](const std::string &candidate) {
    return name.size() > 2 && candidate.starts_with(name);
  });
  return badInput("`kiln {0}` has no flag {1}; did you mean {2}? See `kiln {0} --help`",
                  nameOf(command), typed,
                  dashed(completed != names.end() ? *completed : closestMatch(name, names)));
}

/// The flag that `word` names, and the value attached to it: "--seed=1", "-O2".
std::pair<const Flag *, std::optional<std::string>> splitFlagWord(Command command,
                                                                  const std::string &word) {
  std::string typed = word.substr(0, word.find('='));
  bool isLong = typed.starts_with("--");
  std::string name = typed.substr(isLong ? 2 : 1);
  std::ranges::replace(name, '-', '_');
  const Flag *flag = findFlag(name, command);
  std::optional<std::string> value;
  if (typed.size() < word.size())
    value = word.substr(typed.size() + 1);
  if (!flag && !isLong) {
    flag = findFlag(word.substr(1, 1), command);
    value = word.substr(2);
  }
  if (!flag || !flag->isAcceptedBy(command))
    throw unknownFlag(command, typed, name);
  return {flag, value};
}

/// Throws for a flag that `command` does not accept, or whose value is missing.
NormalizedArguments normalizeArguments(Command command, std::span<const std::string> words) {
  NormalizedArguments result;
  for (auto next = words.begin(); next != words.end();) {
    const std::string &word = *next++;
    if (word == "--") {
      result.words.insert(result.words.end(), next - 1, words.end());
      break;
    }
    if (!looksLikeFlag(word)) {
      result.words.push_back(word);
      continue;
    }
    auto [flag, value] = splitFlagWord(command, word);
    auto valueFollows = [&] { return next != words.end() && !looksLikeFlag(*next); };
    if (!value && flag->type.kind == FlagType::Switch)
      value = valueFollows() && parseBoolFlag(*next).has_value() ? *next++ : "True";
    if (!value && !valueFollows())
      throw badInput("{} needs a value", word);
    result.flags.insert(flag);
    result.words.insert(result.words.end(), {dashed(flag->name()), value ? *value : *next++});
    while (flag->type.kind == FlagType::List && valueFollows())
      result.words.insert(result.words.end(), {dashed(flag->name()), *next++});
  }
  return result;
}

} // namespace

static void checkUnsupportedFlag(const Flag &flag, const Json &value) {
  std::vector<std::string_view> noOpValues = splitAt(flag.noOpValues, '|');
  for (std::string_view text : noOpValues)
    if (flag.read(std::string(text)) == value)
      return;
  throw badInput("this release of Kiln does not support {}, and ignoring it would change the "
                 "results; remove it{}{}",
                 dashed(flag.name()), noOpValues.empty() ? "" : " or give it ",
                 fmt::join(noOpValues, " or "));
}

CommandLine::CommandLine(Command command, std::span<const std::string> words) : command(command) {
  helpWanted = std::ranges::count(words, "--help") + std::ranges::count(words, "-h") != 0;
  if (helpWanted)
    return;

  // Declaring a flag in CLI11 takes time linear in the number declared so far, so declare only the
  // given ones.
  NormalizedArguments normalized = normalizeArguments(command, words);
  CLI::App parser;
  for (const Flag *flag : normalized.flags) {
    auto store = [this, flag](const std::string &text) {
      if (flag->type.kind == FlagType::Repeated || flag->type.kind == FlagType::List)
        values[flag].push_back(flag->read(text));
      else
        values[flag] = flag->read(text);
      if (flag->name() == "p")
        artifacts.push_back(text);
    };
    parser.add_option(dashed(flag->name()))->take_all()->each(store);
  }
  std::vector<std::string> operands;
  parser.add_option("operands", operands);
  try {
    std::ranges::reverse(normalized.words);
    parser.parse(normalized.words);
  } catch (const CLI::Error &error) {
    throw badInput("{}; see `kiln {} --help`", error.what(), nameOf(command));
  }

  for (const std::string &operand : operands)
    takeOperand(operand);
  translateImageFlags();
  for (const auto &[flag, value] : values)
    if (flag->hasRole(UnsupportedEssential))
      checkUnsupportedFlag(*flag, value);
}

void CommandLine::takeOperand(const std::string &operand) {
  using enum Command;
  if (command == Cache && action.empty()) {
    action = operand;
    return;
  }
  const char *flag = command == Serve && !operand.ends_with(".pef") ? "model_name_or_path" : "p";
  bool takesOne = command == Inspect || command == Verify || command == Profile || command == Serve;
  if (command == Serve && operand.ends_with(".pef")) {
    set(flag, artifacts.emplace_back(operand));
    return;
  }
  if (!takesOne || !values.emplace(findFlag(flag, command), operand).second)
    throw badInput("'{}' belongs to no flag; see `kiln {} --help`", operand, nameOf(command));
}

/// run_image_classification.py has its own names for three flags.
void CommandLine::translateImageFlags() {
  constexpr double usualSplit = 0.15;
  if (find("train_dir") && isOn("do_eval") && !find("validation_dir") && !find("validation_file") &&
      !find("validation_split_percentage") && !find("train_val_split"))
    set("train_val_split", usualSplit);
  if (std::optional<double> fraction = get<double>("train_val_split")) {
    int64_t percentage = std::llround(*fraction * 100);
    if (std::abs(*fraction * 100 - static_cast<double>(percentage)) > 1e-6)
      throw badInput("--train_val_split takes a whole percentage, such as 0.15, not {}", *fraction);
    set("train_val_split", percentage);
  }
  for (auto [own, usual] : {std::pair{"train_dir", "train_file"},
                            {"validation_dir", "validation_file"},
                            {"train_val_split", "validation_split_percentage"}}) {
    if (!find(own))
      continue;
    if (find(usual))
      throw badInput("{} and {} say the same thing; give only one of them", dashed(own),
                     dashed(usual));
    set(usual, *find(own));
    erase(own);
  }
}

std::vector<std::string> CommandLine::getItems(std::string_view name) const {
  std::vector<std::string> items;
  if (const Json *value = find(name))
    for (const Json &word : value->is_array() ? *value : Json::array({*value}))
      for (std::string_view item : splitAt(word.get_ref<const std::string &>(), ','))
        items.emplace_back(item);
  return items;
}

const Json *CommandLine::find(std::string_view name) const {
  const Flag *flag = findFlag(name, command);
  if (!flag)
    throw failure("the flag {} is not declared", dashed(name));
  auto found = values.find(flag);
  return found == values.end() ? nullptr : &found->second;
}

void CommandLine::reportUnusedFlags() const {
  std::vector<std::string> unused;
  for (const auto &[flag, value] : values) {
    bool needsTraining = command == Command::Run && flag->hasRole(InTraining) && !isOn("do_train");
    if (flag->hasRole(UnsupportedHarmless))
      warn(fmt::format("Kiln does not support {}, which does not change results",
                       dashed(flag->name())));
    else if (needsTraining || (!flag->actsIn(command) && !flag->isUnsupported()))
      unused.push_back(dashed(flag->name()));
  }
  if (!unused.empty())
    inform(fmt::format("no effect on this {}: {}", nameOf(command), fmt::join(unused, " ")));
}

/// Formats `words` under a heading, wrapped at 100 columns.
static std::string helpParagraph(std::string_view heading, std::span<const std::string> words) {
  std::string text = fmt::format("{}\n ", heading);
  for (const std::string &word : words) {
    if (text.size() - text.rfind('\n') + word.size() > 100)
      text += "\n ";
    text += ' ' + word;
  }
  return text + "\n\n";
}

/// Internal flags are used only by tests and by the Python package.
static bool isInternal(const Flag &flag) { return flag.help.empty() && flag.hasRole(InCompile); }

static std::string compatibilityHelp(Command command) {
  std::vector<std::string> unused, compiling;
  bool compiles = command != Command::Compile && command != Command::Tune;
  for (const Flag &flag : kilnFlags())
    if (flag.isAcceptedBy(command) && !flag.actsIn(command) && !isInternal(flag))
      (compiles && flag.hasRole(InCompile) && !flag.hasRole(OutputPath) ? compiling : unused)
          .push_back(dashed(flag.name()));
  if (unused.empty() && compiling.empty())
    return "";
  std::string text =
      compiling.empty() ? "" : helpParagraph("Without -p, as for `kiln compile`:", compiling);
  if (unused.empty())
    return text;
  return text +
         helpParagraph("Accepted for compatibility, with no effect on this command:", unused) +
         "Any other flag of the Trainer is an error if it would change results, else a warning.\n";
}

std::string helpFor(Command command) {
  constexpr std::array summaries{
      "Compiles a checkpoint into an artifact.\n\n"
      "  kiln compile --inference --model_name_or_path MODEL -o qa.pef\n",
      "Runs an artifact on lines, a dataset or tensors. Without -p, it first compiles a model.\n\n"
      "  kiln run --model_name_or_path MODEL --do_train --train_file rows.csv --output_dir tuned\n"
      "  kiln run -p qa.pef --input questions.jsonl\n"
      "  kiln run -p qa.pef --do_eval --data_dir squad --output_dir results\n"
      "  kiln run -p train.pef --do_train --data_dir squad --output_dir trained\n",
      "Describes an artifact without running it.\n\n"
      "  kiln inspect qa.pef --explain\n",
      "Compares an artifact with the same model compiled at -O0 in fp32, module by module.\n\n"
      "  kiln verify -p qa.pef\n",
      "Turns lines with `text` and an optional `text_pair` into token ids and offsets.\n\n"
      "  kiln tokenize --tokenizer_name MODEL --input texts.jsonl\n",
      "Answers POST /predict and /v1/embeddings, and GET /health and /metrics.\n\n"
      "  kiln serve MODEL\n"
      "  kiln serve -p qa.pef --port 8000\n",
      "Measures where a step's time and memory go, and predicts them for other batches and "
      "GPUs.\n\n"
      "  kiln profile -p train.pef --html report.html\n"
      "  kiln profile -p fused.pef --baseline unfused.pef\n"
      "  kiln profile -p train.pef --predict-device L4,A100 --predict-devices 1,8\n",
      "Searches for faster decisions by compiling and measuring, and writes them as a file.\n\n"
      "  kiln tune --inference --model_name_or_path MODEL --time_budget 5m -o tuned.json\n",
      "Lists the artifacts in the cache, or removes the least recently used.\n\n"
      "  kiln cache list\n"
      "  kiln cache prune --max_size 5GiB\n"};
  std::string name = fmt::format("kiln {}", nameOf(command));
  CLI::App app(summaries[static_cast<size_t>(command)], name);
  app.get_formatter()->column_width(36);
  app.set_help_flag("-h,--help", "Print this help");
  for (const Flag &flag : kilnFlags()) {
    if (!flag.actsIn(command) || flag.help.empty())
      continue;
    std::vector<std::string> names;
    for (std::string_view alias : splitAt(flag.names, ','))
      names.push_back(dashed(alias));
    CLI::Option *option = app.add_option(fmt::format("{}", fmt::join(names, ",")));
    option->description(std::string(flag.help));
    option->type_name(flag.type.kind == FlagType::Choice ? "NAME"
                                                         : std::string(flag.type.placeholder));
    if (command == Command::Run && flag.hasRole(InTraining))
      option->group("With --do_train");
    if ((command == Command::Run || command == Command::Profile) && flag.hasRole(FixedByCompile))
      option->group("Fixed at compile time, and checked against the artifact");
  }
  return app.help() + compatibilityHelp(command) +
         "In a flag, - and _ are the same, and a switch takes an optional True or False.\n";
}

} // namespace kiln
