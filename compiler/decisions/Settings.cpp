// Every setting: its key, where it is kept, its values, its default and the ops that have it.
#include "compiler/decisions/Settings.h"

#include "compiler/decisions/ValueFormats.h"

#include <algorithm>

namespace kiln {

template <typename Owner, typename T, typename Default>
static Setting<Owner> settingRow(const std::string &name, Decision<T> Owner::*member,
                                 const ValueFormat<T> &format, Default byDefault,
                                 const std::vector<OpKind> &kinds = {}) {
  return {.name = name,
          .kinds = kinds,
          .schema = format.schema,
          .assignDefault = [=](Owner &owner,
                               const DefaultSources &from) { owner.*member = byDefault(from); },
          .read =
              [=](const LocatedJson &json) {
                Decision<T> decision{format.read(json), json.where(), /*stated=*/true};
                return [=](Owner &owner) { owner.*member = decision; };
              },
          .resolve =
              [=](Owner &owner, const Json &value, std::string_view reason) {
                (owner.*member).resolve(format.read({.key = name, .value = value}), reason);
              },
          .write =
              [=](const Owner &owner) {
                const Decision<T> &decision = owner.*member;
                return Decision<Json>{format.write(decision.value), decision.origin,
                                      decision.stated};
              }};
}

static Setting<OpDecisions> inTraining(Setting<OpDecisions> setting) {
  setting.trainingOnly = true;
  return setting;
}

template <typename T>
static auto always(T value) {
  return [=](const DefaultSources &) { return Decision<T>{value, "default"}; };
}

/// A default without an origin, so that the setting is recorded only where a rule states it.
template <typename T>
static Decision<T> unrecorded(const DefaultSources & /*from*/) {
  return {};
}

/// `fast`, unless the optimisation level is 0.
template <typename T>
static auto whenOptimising(T fast, T plain) {
  return [=](const DefaultSources &from) {
    const Decision<int64_t> &level = from.program.optLevel;
    return level.value == 0 ? Decision<T>{plain, level.origin} : Decision<T>{fast, "default"};
  };
}

template <typename T>
static auto byFlag(std::optional<T> DecisionSettings::*given, const char *flag, T otherwise) {
  return [=](const DefaultSources &from) {
    const std::optional<T> &value = from.flags.*given;
    return Decision<T>{value.value_or(otherwise), value ? flag : "default"};
  };
}

static Decision<int64_t> optLevelByFlag(const DefaultSources &from) {
  if (std::optional<int64_t> level = from.flags.optLevel)
    return {*level, fmt::format("-O{}", *level)};
  return {2, "default"};
}

static Decision<std::optional<uint64_t>> memoryBudgetByFlag(const DefaultSources &from) {
  return {from.flags.memoryBudget, from.flags.memoryBudget ? "--memory_budget" : "default"};
}

static Decision<Precision> precisionByFlag(const DefaultSources &from) {
  if (from.flags.precision)
    return {*from.flags.precision, from.flags.precisionFlag};
  return {Precision::Fp32, "default"};
}

static Decision<bool> recomputeByFlag(const DefaultSources &from) {
  const DecisionSettings &flags = from.flags;
  if (!flags.ckptRatio && !flags.gradientCheckpointing)
    return {false, "default"};
  auto layers = static_cast<size_t>(from.outline.layers.size() * flags.ckptRatio.value_or(1));
  return {from.outline.findLayer(from.path) < layers,
          flags.ckptRatio ? "--ckpt_ratio" : "--gradient_checkpointing"};
}

std::span<const Setting<ProgramDecisions>> programSettings() {
  using Program = ProgramDecisions;
  const ValueFormat<int64_t> ranks = integerFormat(1, 1 << 16);
  static const std::vector<Setting<Program>> table{
      settingRow("compiler.opt_level", &Program::optLevel, integerFormat(0, 3), optLevelByFlag),
      settingRow("compiler.unpad", &Program::unpad, switchFormat(), whenOptimising(true, false)),
      settingRow("compiler.prune", &Program::prune, switchFormat(), whenOptimising(true, false)),
      settingRow("compiler.token_budget", &Program::tokenBudget, tokenCountFormat(),
                 always(std::optional<int64_t>())),
      settingRow("compiler.memory_budget", &Program::memoryBudget, byteSizeFormat(),
                 memoryBudgetByFlag),
      settingRow("mesh.tensor", &Program::tensorRanks, ranks,
                 byFlag(&DecisionSettings::tensorRanks, "--tensor-parallel", int64_t{1})),
      settingRow("mesh.data", &Program::dataRanks, ranks,
                 byFlag(&DecisionSettings::dataRanks, "--world-size", int64_t{1})),
      settingRow("mesh.shard_optimizer", &Program::shardOptimizer, switchFormat(),
                 byFlag(&DecisionSettings::shardOptimizer, "--shard-optimizer", false)),
  };
  return table;
}

std::span<const Setting<OpDecisions>> opSettings() {
  using enum OpKind;
  using Op = OpDecisions;
  static const std::vector<Setting<Op>> table{
      settingRow("precision", &Op::precision,
                 choiceFormat<Precision>({precisionNames.begin(), precisionNames.end()}),
                 precisionByFlag, {Embedding, Linear, Attention}),
      settingRow("smoothing", &Op::smoothing, smoothingFormat(), unrecorded<Smoothing>, {Linear}),
      settingRow("residual", &Op::residual, choiceFormat<Precision>({"fp32", "bf16", "fp16"}),
                 unrecorded<Precision>, {Add}),
      settingRow("approximate_gelu", &Op::approximateGelu, switchFormat(), unrecorded<bool>,
                 {Activation}),
      settingRow("attention", &Op::attention, choiceFormat<AttentionForm>({"fused", "unfused"}),
                 whenOptimising(AttentionForm::Fused, AttentionForm::Unfused), {Attention}),
      settingRow("fuse_qkv", &Op::fuseQkv, switchFormat(), whenOptimising(true, false), {Linear}),
      settingRow("fuse_epilogue", &Op::fuseEpilogue, switchFormat(), whenOptimising(true, false),
                 {Linear}),
      settingRow("layout", &Op::layout, choiceFormat<WeightLayout>({"packed", "row_major"}),
                 whenOptimising(WeightLayout::Packed, WeightLayout::RowMajor), {Linear}),
      settingRow("tile", &Op::tile, tileFormat(), always(CacheTile()), {Linear}),
      settingRow("shard", &Op::shard,
                 choiceFormat<Sharding>({"replicate", "column", "row", "vocab"}),
                 always(Sharding::Replicate), {Embedding, Linear}),
      inTraining(settingRow("recompute", &Op::recompute, switchFormat(), recomputeByFlag)),
      inTraining(settingRow("freeze", &Op::freeze, switchFormat(), always(false),
                            {Embedding, Linear, LayerNorm, Parameter})),
      inTraining(settingRow("lora", &Op::lora, loraFormat(), unrecorded<std::optional<LoraShape>>,
                            {Linear})),
  };
  return table;
}

std::span<const std::string> opKindNames() {
  static const std::vector<std::string> names{"embedding", "linear",     "layer_norm",
                                              "attention", "activation", "dropout",
                                              "add",       "loss",       "parameter"};
  return names;
}

std::string_view nameOf(OpKind kind) { return opKindNames()[static_cast<size_t>(kind)]; }

std::optional<OpKind> opKindNamed(std::string_view name) {
  std::span<const std::string> names = opKindNames();
  auto found = std::ranges::find(names, name);
  if (found == names.end())
    return std::nullopt;
  return static_cast<OpKind>(found - names.begin());
}

} // namespace kiln
