// The config stored in the artifact replaces the checkpoint, which may no longer exist.
#include "tools/kiln/GpuPlan.h"

#include "runtime/base/Error.h"
#include "runtime/base/OutputFile.h"
#include "runtime/base/TemporaryDirectory.h"
#include "runtime/pef/Provenance.h"
#include "tools/flags/CompilerProcess.h"
#include "tools/flags/Flag.h"

namespace kiln {

static Json memoryAffectingRules(const pef::ProvenanceT &provenance) {
  Json rules = Json::array();
  for (const ModuleGroup &group : groupModules(provenance, /*byOrigin=*/false))
    for (const char *key : {"freeze", "recompute"})
      if (recordedValue(group.first->settings, key) == true)
        rules.push_back({{"match", group.pattern}, {key, true}});
  return rules;
}

std::unique_ptr<Artifact> compileGpuPlan(const Artifact &artifact, bool hasBf16) try {
  const pef::ProgramT &program = artifact.program();
  const pef::ModelT &model = *program.model;
  TemporaryDirectory directory("kiln-profile");
  std::string rules = directory.path + "/rules.json", path = directory.path + "/plan.pef";
  writeFile(directory.path + "/config.json", artifact.file("config.json").value_or(""));
  writeFile(rules,
            Json{{"version", 1}, {"rules", memoryAffectingRules(*program.provenance)}}.dump());
  std::vector<std::string> flags{"--config_name=" + directory.path,
                                 "--task_name=" + model.task,
                                 fmt::format("--max_seq_length={}", model.max_seq_length),
                                 fmt::format("--inference={}", !pef::isTraining(program)),
                                 "--decisions=" + rules,
                                 hasBf16 ? "--target=cuda:sm_80" : "--target=cuda:sm_75",
                                 hasBf16 ? "--bf16" : "--fp16",
                                 "--no_weights",
                                 "-o",
                                 path};
  for (const char *flag : {"pooling", "b", "per_device_eval_batch_size"})
    if (Json value = recordedValue(program.provenance->flags, flag); !value.is_null())
      flags.insert(flags.end(), {dashed(flag), wordsOf(value).front()});
  if (callCompiler(flags, directory.path + "/messages") != 0)
    throw failure("the model failed to compile for a GPU");
  return std::make_unique<Artifact>(path);
} catch (const Error &error) {
  warn(fmt::format("estimating GPU memory from the CPU memory plan, because {}", error.what()));
  return nullptr;
}

} // namespace kiln
