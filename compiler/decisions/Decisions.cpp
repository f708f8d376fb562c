// Resolves decisions: defaults first, then each file's statements in order.
#include "compiler/decisions/Decisions.h"

#include "compiler/decisions/DecisionFile.h"
#include "runtime/pef/Program_generated.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace kiln {

OpDecisions &Decisions::at(std::string_view path, OpKind kind) {
  auto found = std::ranges::find_if(
      ops, [&](const OpDecisions &op) { return op.site.kind == kind && op.site.path == path; });
  if (found == ops.end())
    throw failure("no decisions were resolved for the {} op of '{}'", nameOf(kind), path);
  return *found;
}

bool Decisions::trainsAdapter() const {
  return std::ranges::any_of(ops, [](const OpDecisions &op) { return op.lora.value.has_value(); });
}

size_t ModelOutline::findLayer(std::string_view path) const {
  auto contains = [&](const std::string &layer) {
    return path == layer || path.starts_with(layer + '.');
  };
  return std::ranges::find_if(layers, contains) - layers.begin();
}

static void checkTrainingSettings(const DecisionRule &rule, Phase phase) {
  if (rule.phase.value_or(phase) == Phase::Train)
    return;
  for (const auto &statement : rule.statements)
    if (statement.setting->trainingOnly)
      throw badInput(R"({}: "{}" has no effect on inference; {} "phase": "train" {} the rule)",
                     statement.where, statement.setting->name, rule.phase ? "put" : "add",
                     rule.phase ? "in" : "to");
}

DecisionFiles::DecisionFiles(DecisionSettings given) : settings(std::move(given)) {
  if (!settings.calibrated.empty())
    files.push_back(DecisionFile::parse(settings.calibrated, "calibration"));
  for (const std::string &path : settings.files) {
    files.push_back(DecisionFile::open(path));
    for (const DecisionRule &rule : files.back().rules)
      checkTrainingSettings(rule, settings.phase);
  }
  if (settings.phase == Phase::Inference && (settings.ckptRatio || settings.gradientCheckpointing))
    warn(fmt::format("{} has no effect on an inference compile",
                     settings.ckptRatio ? "--ckpt_ratio" : "--gradient_checkpointing"));
}

DecisionFiles::~DecisionFiles() = default;

template <typename Kinds>
static std::string listOfKinds(const Kinds &kinds) {
  std::vector<std::string_view> names;
  names.reserve(kinds.size());
  for (OpKind kind : kinds)
    names.push_back(nameOf(kind));
  return fmt::format("{}", fmt::join(names, ", "));
}

static void checkNamesModule(const DecisionRule &rule, std::span<const std::string> modules) {
  if (std::ranges::none_of(modules, [&](const auto &path) { return rule.match.covers(path); }))
    throw badInput(R"({}: "{}" matches no module of this model; did you mean "{}"?)", rule.where,
                   rule.match.text(), rule.match.nearestCovering(modules));
}

/// The ops that the rule's pattern and filter select, of which there is at least one.
static std::vector<OpDecisions *> selectOps(const DecisionRule &rule, Decisions &decisions) {
  std::vector<OpDecisions *> selected;
  std::set<OpKind> covered;
  for (OpDecisions &op : decisions.ops) {
    if (!rule.match.covers(op.site.path))
      continue;
    covered.insert(op.site.kind);
    if (!rule.op || rule.op == op.site.kind)
      selected.push_back(&op);
  }
  if (covered.empty())
    throw badInput(R"({}: "{}" computes nothing in this phase; give the rule the other "phase")",
                   rule.where, rule.match.text());
  if (selected.empty())
    throw badInput(R"({}: "{}" holds no {} op; its ops are {})", rule.where, rule.match.text(),
                   nameOf(*rule.op), listOfKinds(covered));
  return selected;
}

static void applyRule(const DecisionRule &rule, Decisions &decisions) {
  std::vector<OpDecisions *> selected = selectOps(rule, decisions);
  for (const auto &[setting, apply, where] : rule.statements) {
    std::set<OpKind> kinds;
    bool applied = false;
    for (OpDecisions *op : selected) {
      kinds.insert(op->site.kind);
      if (setting->appliesTo(op->site.kind)) {
        apply(*op);
        applied = true;
      }
    }
    if (!applied)
      throw badInput(R"({}: "{}" is a setting of {} ops, but the rule matches only {} ops)", where,
                     setting->name, listOfKinds(setting->kinds), listOfKinds(kinds));
  }
}

ProgramDecisions DecisionFiles::resolveProgram() const {
  ProgramDecisions program;
  // Row by row, because a default may depend on what a file says of an earlier row.
  for (const auto &setting : programSettings()) {
    setting.assignDefault(program, {settings, ModelOutline(), program});
    for (const DecisionFile &file : files)
      for (const auto &statement : file.statements)
        if (statement.setting == &setting)
          statement.apply(program);
  }
  return program;
}

Decisions DecisionFiles::resolve(const ModelOutline &outline) const {
  Decisions decisions{resolveProgram()};
  std::vector<std::string> modules = outline.idleModules;
  for (const OpSite &site : outline.sites) {
    if (std::ranges::count(decisions.ops, site, &OpDecisions::site) != 0)
      continue;
    modules.push_back(site.path);
    OpDecisions &op = decisions.ops.emplace_back(OpDecisions{site});
    for (const auto &setting : opSettings())
      if (setting.appliesTo(site.kind) && (!setting.trainingOnly || settings.phase == Phase::Train))
        setting.assignDefault(op, {settings, outline, decisions.program, site.path});
  }

  for (const DecisionFile &file : files)
    for (const DecisionRule &rule : file.rules) {
      checkNamesModule(rule, modules);
      if (!rule.phase || rule.phase == settings.phase)
        applyRule(rule, decisions);
    }
  return decisions;
}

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
    if (Decision<Json> decision = setting.write(owner); decision.applies())
      recordSetting(list, setting.name, decision.value.dump(), decision.origin);
  return list;
}

std::unique_ptr<pef::ProvenanceT> recordProvenance(const Decisions &decisions) {
  auto provenance = std::make_unique<pef::ProvenanceT>();
  provenance->kiln_version = KILN_VERSION;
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
