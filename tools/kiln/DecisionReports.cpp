// Writes `inspect --explain` and `inspect --dump-decisions` from the artifact's record alone, so
// that both also show settings that this build of `kiln` does not know.
#include "tools/kiln/DecisionReports.h"

#include "runtime/pef/Provenance.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace kiln {

/// A line for each origin, with the settings that it chose.
static std::string linesByOrigin(const pef::Tables<pef::SettingT> &settings) {
  std::vector<std::pair<std::string, std::string>> lines;
  for (const auto &setting : settings) {
    auto line = std::ranges::find(lines, setting->origin, &decltype(lines)::value_type::first);
    if (line == lines.end())
      line = lines.insert(line, {setting->origin, ""});
    Json value = recordedValue(*setting);
    line->second += fmt::format(" {}={}", setting->key,
                                fmt::join(toArguments(value.is_null() ? "none" : value), ","));
  }
  std::string text;
  for (const auto &[origin, chosen] : lines)
    text += fmt::format(" {}  <- {}\n", chosen, origin);
  return text;
}

std::string explainDecisions(const pef::ProvenanceT &provenance) {
  std::string text = "program\n" + linesByOrigin(provenance.settings);
  for (const auto &[pattern, module] : groupModules(provenance, /*byOrigin=*/true))
    if (!module->settings.empty())
      text += fmt::format("{} ({})\n{}", pattern, module->op, linesByOrigin(module->settings));
  return text;
}

static std::string memberText(std::string_view key, const Json &value) {
  auto text = [](const Json &json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  return fmt::format("{}: {}", text(key), text(value));
}

/// The settings whose keys start with `prefix` and that have a value.
static void appendMembers(std::vector<std::string> &members,
                          const pef::Tables<pef::SettingT> &settings, std::string_view prefix) {
  for (const auto &setting : settings)
    if (Json value = recordedValue(*setting); !value.is_null() && setting->key.starts_with(prefix))
      members.push_back(memberText(setting->key.substr(prefix.size()), value));
}

std::string dumpDecisions(const pef::ProgramT &program) {
  const pef::ProvenanceT &provenance = *program.provenance;
  std::vector<std::string> parts{
      memberText("version", 1),
      memberText("description", fmt::format("Every decision of {} for {}", program.model->source,
                                            program.target->name))};
  for (std::string section : {"compiler", "mesh"}) {
    std::vector<std::string> members;
    appendMembers(members, provenance.settings, section + '.');
    parts.push_back(fmt::format("\"{}\": {{ {} }}", section, fmt::join(members, ", ")));
  }

  // A rule covers everything beneath its module, so outer modules must come before inner ones.
  std::vector<ModuleGroup> groups = groupModules(provenance, /*byOrigin=*/false);
  std::ranges::sort(groups, {}, [](const ModuleGroup &group) {
    const pef::ModuleSettingsT &module = *group.first;
    return std::tuple(std::ranges::count(module.path, '.'), module.path, module.op);
  });
  std::vector<std::string> rules;
  for (const auto &[pattern, module] : groups) {
    if (module->settings.empty())
      continue;
    std::vector<std::string> members{memberText("match", pattern.empty() ? "**" : pattern),
                                     memberText("op", module->op)};
    appendMembers(members, module->settings, "");
    rules.push_back(fmt::format("\n    {{ {} }}", fmt::join(members, ", ")));
  }
  parts.push_back(fmt::format("\"rules\": [{}\n  ]", fmt::join(rules, ",")));
  return fmt::format("{{\n  {}\n}}\n", fmt::join(parts, ",\n  "));
}

} // namespace kiln
