// Finds a decision file and reads its sections and rules against the tables of settings.
#include "compiler/decisions/DecisionFile.h"

#include "runtime/base/EditDistance.h"
#include "runtime/base/Files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace kiln {

std::span<const ShippedFile> shippedDecisionFiles() {
  static constexpr ShippedFile files[] = {
#include "ShippedFiles.inc"
  };
  return files;
}

template <typename Owner>
static Statement<Owner> readStatement(std::span<const Setting<Owner>> table,
                                      const std::string &name, const LocatedJson &json) {
  const Setting<Owner> &setting = *std::ranges::find(table, name, &Setting<Owner>::name);
  return {&setting, setting.read(json), json.where()};
}

static void readSection(const LocatedJson &section, DecisionFile &file) {
  std::string prefix = section.key + '.';
  std::vector<std::string> keys;
  for (const auto &setting : programSettings())
    if (setting.name.starts_with(prefix))
      keys.push_back(setting.name.substr(prefix.size()));
  for (const LocatedJson &member : section.members(keys))
    file.statements.push_back(readStatement(programSettings(), prefix + member.key, member));
}

static Pattern readPattern(const LocatedJson &json) {
  const std::string &text = json.text();
  try {
    return Pattern(text);
  } catch (const Error &error) {
    throw json.error(fmt::format("\"match\" is not a pattern: {}", error.what()));
  }
}

static DecisionRule readRule(const LocatedJson &json) {
  std::vector<std::string> keys{"match", "op", "phase", "why"};
  for (const auto &setting : opSettings())
    keys.push_back(setting.name);
  std::span<const LocatedJson> members = json.members(keys);
  auto match = std::ranges::find(members, "match", &LocatedJson::key);
  if (match == members.end())
    throw json.error(R"(the rule has no "match"; "match": "**" names the whole model)");

  DecisionRule rule{readPattern(*match), match->where()};
  for (const LocatedJson &member : members) {
    if (member.key == "op")
      rule.op = static_cast<OpKind>(member.choice(opKindNames()));
    else if (member.key == "phase")
      rule.phase =
          static_cast<Phase>(member.choice(std::array<std::string, 2>{"train", "inference"}));
    else if (member.key == "match" || member.key == "why")
      member.text();
    else
      rule.statements.push_back(readStatement(opSettings(), member.key, member));
  }
  if (rule.statements.empty())
    throw json.error("the rule sets nothing; give it a setting or remove it");
  return rule;
}

static void readRules(const LocatedJson &rules, DecisionFile &file) {
  if (!rules.value.is_array())
    throw rules.mismatch("an array");
  if (rules.children.size() > maxDecisionRules)
    throw rules.error(fmt::format("there are more rules than the limit of {}", maxDecisionRules));
  for (const LocatedJson &rule : rules.children)
    file.rules.push_back(readRule(rule));
}

DecisionFile DecisionFile::parse(std::string_view text, std::string_view name) {
  LocatedJson root = LocatedJson::parse(text, name);
  // A later version's keys would be reported as misspelt, so the version is checked first.
  auto version = std::ranges::find(root.children, "version", &LocatedJson::key);
  if (version != root.children.end() && version->value != 1)
    throw version->mismatch("1 for this release of Kiln");

  const std::vector<std::string> keys{"$schema",  "version", "description",
                                      "compiler", "mesh",    "rules"};
  DecisionFile file;
  for (const LocatedJson &member : root.members(keys)) {
    if (member.key == "compiler" || member.key == "mesh")
      readSection(member, file);
    else if (member.key == "rules")
      readRules(member, file);
    else if (member.key != "version")
      member.text();
  }
  return file;
}

DecisionFile DecisionFile::open(const std::string &path) {
  std::error_code error;
  if (std::filesystem::exists(path, error) || error)
    return parse(readFile(path, "decision file", maxDecisionFileBytes), path);

  std::string name = std::filesystem::path(path).filename();
  std::vector<std::string> names;
  for (const ShippedFile &shipped : shippedDecisionFiles()) {
    names.emplace_back(shipped.name);
    if (shipped.name != name && shipped.name != path + ".json")
      continue;
    if (path != name)
      warn(fmt::format("there is no file '{}'; using the {} that ships with Kiln", path, name));
    return parse(shipped.text, shipped.name);
  }
  throw badInput("there is no decision file '{}'. Kiln ships {}; the nearest is {}", path,
                 fmt::join(names, ", "), closestMatch(name, names));
}

} // namespace kiln
