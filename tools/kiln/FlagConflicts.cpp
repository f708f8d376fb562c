// A flag matches an artifact if the compile was given the same flag, or arrived at the same value
// without it.
#include "tools/kiln/FlagConflicts.h"

#include "runtime/base/Error.h"
#include "runtime/pef/Artifact.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/pef/Provenance.h"
#include "tools/flags/CompileFlags.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace kiln {

static bool precisionMatches(const std::string &name, const pef::ProvenanceT &provenance) {
  return recordedValue(provenance.flags, "precision") == name ||
         recordedValue(provenance.flags, name) == true ||
         precisionsIn(provenance) == std::set{name};
}

/// Decision files are compared by name, because their directories may differ between machines.
static Json withoutDirectories(Json paths) {
  for (Json &path : paths)
    if (path.is_string())
      path = std::filesystem::path(path.get<std::string>()).stem().string();
  return paths;
}

/// Inference has no adapter to train, whatever these flags say.
static bool loraFlagMatches(std::string_view name, const Json &value,
                            const pef::ProgramT &program) {
  const pef::LoraT *lora = program.model->lora.get();
  if (!pef::isTraining(program) || value == recordedValue(program.provenance->flags, name))
    return true;
  if (name == "use_peft" || !lora)
    return value == (lora != nullptr);
  if (name == "lora_target_modules")
    return value == lora->targets;
  return std::ranges::all_of(lora->modules, [&](const auto &module) {
    return value == (name == "lora_r"       ? module->rank
                     : name == "lora_alpha" ? module->alpha
                                            : module->dropout);
  });
}

static bool flagMatchesArtifact(std::string_view name, const Json &value,
                                const pef::ProgramT &program) {
  const pef::ProvenanceT &provenance = *program.provenance;
  const pef::EmbeddingT *embedding = program.model->embedding.get();
  if (name == "pooling")
    return embedding && value == embedding->pooling;
  if (name == "normalize")
    return value == (embedding && embedding->normalizes);
  if (name == "label_smoothing_factor")
    return value == program.model->label_smoothing;
  if (name == "use_peft" || name.starts_with("lora_"))
    return loraFlagMatches(name, value, program);
  if (name == "num_labels")
    return value == program.model->labels.size();
  Json compiled = recordedValue(provenance.flags, name);
  if (value == compiled || (value == false && compiled.is_null()))
    return true;
  if (name == "tensor_parallel")
    return value == program.tensor_ranks;
  if (name == "world_size")
    return value == program.data_ranks;
  if (name == "data_parallel" || name == "shard_optimizer")
    return value == (name == "data_parallel" ? program.data_ranks > 1 : program.shards_optimizer);
  if (name == "O")
    return value == recordedValue(provenance.settings, "compiler.opt_level");
  if (name == "memory_budget")
    return value == recordedValue(provenance.settings, "compiler.memory_budget");
  if (name == "target")
    return value == program.target->name || (value == "host" && compiled.is_null());
  if (name == "config_name")
    return value == program.model->source;
  return name == "decisions" && withoutDirectories(value) == withoutDirectories(compiled);
}

void rejectConflictingFlags(const CommandLine &line, const std::filesystem::path &path) {
  std::vector<const Flag *> fixed;
  for (const Flag &flag : kilnFlags())
    if (flag.hasRole(FixedByCompile) && line.find(flag.name()))
      fixed.push_back(&flag);
  if (fixed.empty())
    return;

  Artifact artifact(path);
  const pef::ProgramT &program = artifact.program();
  std::vector<std::string> conflicting;
  std::vector<FlagChange> changes;
  std::optional<PrecisionRequest> precision = requestedPrecision(line);
  if (precision && !precisionMatches(precision->name, *program.provenance)) {
    conflicting.push_back(precision->flag);
    changes = {{"bf16"}, {"fp16"}, {"precision", precision->name}};
  }
  for (const Flag *flag : fixed) {
    std::string name(flag->name());
    const Json &value = *line.find(name);
    bool isPrecision = name == "precision" || (value == true && (name == "bf16" || name == "fp16"));
    if (isPrecision || flagMatchesArtifact(name, value, program))
      continue;
    conflicting.push_back(dashed(name));
    bool isOffByDefault = value == false && name != "normalize";
    for (const std::string &word : toArguments(value))
      changes.push_back({name, isOffByDefault ? std::nullopt : std::optional(word)});
  }
  if (!conflicting.empty())
    throw badInput("'{}' was compiled in a way that contradicts {}. Change the command line, or "
                   "recompile with:\n  {}",
                   path.string(), fmt::join(conflicting, " and "),
                   compileCommand(program, changes));
}

} // namespace kiln
