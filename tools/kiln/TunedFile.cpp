// A later rule overrides an earlier one, so each gain is over all that stands before it.
#include "tools/kiln/TunedFile.h"

#include "runtime/profile/Reports.h"

#include <fmt/ranges.h>

namespace kiln {

TunedFile TunedFile::with(const OrderedJson &decisions, const std::string &why) const {
  TunedFile file = *this;
  const OrderedJson settings = decisions.value("compiler", OrderedJson::object());
  for (const auto &setting : settings.items()) {
    file.compiler[setting.key()] = setting.value();
    file.reasons[setting.key()] = why;
  }
  for (const OrderedJson &rule : decisions.value("rules", OrderedJson::array()))
    file.rules.emplace_back(rule)["why"] = why;
  return file;
}

static std::string spacedJson(const OrderedJson &json) {
  if (!json.is_object() || json.empty())
    return spellJson(json);
  std::vector<std::string> members;
  for (const auto &member : json.items())
    members.push_back(fmt::format("{}: {}", spellJson(member.key()), spacedJson(member.value())));
  return fmt::format("{{ {} }}", fmt::join(members, ", "));
}

std::string TunedFile::text(const std::string &description) const {
  std::string whole = description, lines;
  for (const auto &[key, why] : reasons)
    whole += fmt::format(". {}: {}", key, why);
  for (const OrderedJson &rule : rules)
    lines += fmt::format("\n    {}{}", spacedJson(rule), &rule == &rules.back() ? "\n  " : ",");
  return fmt::format(
      "{{\n  \"version\": 1,\n  \"description\": {},\n  \"compiler\": {},\n  \"rules\": [{}]\n}}\n",
      spellJson(whole), spacedJson(compiler), lines);
}

} // namespace kiln
