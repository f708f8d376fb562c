// Each gain is over the changes that were kept before it.
#include "tools/tune/TunedFile.h"

#include "tools/profile/Reports.h"

#include <fmt/ranges.h>

namespace kiln {

static std::vector<std::string> keysOfRule(const OrderedJson &rule) {
  std::vector<std::string> keys;
  for (const auto &member : rule.items())
    keys.push_back(member.key());
  return keys;
}

TunedFile TunedFile::with(const OrderedJson &decisions, const std::string &why) const {
  TunedFile file = *this;
  const OrderedJson settings = decisions.value("compiler", OrderedJson::object());
  for (const auto &setting : settings.items()) {
    file.compiler[setting.key()] = setting.value();
    file.reasons[setting.key()] = why;
  }
  for (OrderedJson rule : decisions.value("rules", OrderedJson::array())) {
    rule["why"] = why;
    auto isReplaced = [&](const OrderedJson &old) {
      return old["match"] == rule["match"] &&
             std::ranges::all_of(keysOfRule(old), [&](auto &key) { return rule.contains(key); });
    };
    if (auto old = std::ranges::find_if(file.rules, isReplaced); old != file.rules.end()) {
      rule["why"] = fmt::format("{}, relative to an earlier value that {}", why,
                                (*old)["why"].get<std::string>());
      file.rules.erase(old);
    }
    file.rules.push_back(std::move(rule));
  }
  return file;
}

static std::string spacedJson(const OrderedJson &json) {
  if (!json.is_object() || json.empty())
    return formatJson(json);
  std::vector<std::string> members;
  for (const auto &member : json.items())
    members.push_back(fmt::format("{}: {}", formatJson(member.key()), spacedJson(member.value())));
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
      formatJson(whole), spacedJson(compiler), lines);
}

} // namespace kiln
