// Records a compile's flags and decisions in the form that the artifact stores.
#include "compiler/decisions/Settings.h"
#include "runtime/pef/Program_generated.h"

namespace kiln {

using RecordedSettings = std::vector<std::unique_ptr<pef::SettingT>>;

static void recordSetting(RecordedSettings &list, std::string key, std::string value,
                          std::string origin) {
  pef::SettingT &setting = *list.emplace_back(std::make_unique<pef::SettingT>());
  setting.key = std::move(key);
  setting.value = std::move(value);
  setting.origin = std::move(origin);
}

template <typename Owner>
static RecordedSettings recordSettings(std::span<const Setting<Owner>> table, const Owner &owner) {
  RecordedSettings list;
  for (const Setting<Owner> &setting : table)
    if (Decision<Json> decision = setting.write(owner); !decision.origin.empty())
      recordSetting(list, setting.name, decision.value.dump(), decision.origin);
  return list;
}

std::unique_ptr<pef::ProvenanceT> recordProvenance(const CompileOptions &options,
                                                   const Decisions &decisions) {
  auto provenance = std::make_unique<pef::ProvenanceT>();
  provenance->kiln_version = KILN_VERSION;
  for (const GivenFlag &flag : options.givenFlags)
    recordSetting(provenance->flags, flag.name, flag.value, "");
  provenance->settings = recordSettings(programSettings(), decisions.program);
  for (const OpDecisions &op : decisions.ops) {
    auto &module = *provenance->modules.emplace_back(std::make_unique<pef::ModuleSettingsT>());
    module.path = op.site.path;
    module.op = nameOf(op.site.kind);
    module.settings = recordSettings(opSettings(), op);
  }
  return provenance;
}

} // namespace kiln
