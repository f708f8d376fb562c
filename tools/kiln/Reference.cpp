// Repeats an artifact's compile in a temporary directory, with the flags that define the model
// alone.
#include "tools/kiln/Reference.h"

#include "runtime/base/Error.h"
#include "runtime/base/Interrupts.h"
#include "runtime/base/TemporaryDirectory.h"
#include "runtime/pef/Provenance.h"
#include "tools/flags/CompileFlags.h"
#include "tools/flags/CompilerProcess.h"

namespace kiln {

std::string givenOrRecorded(std::string_view flag, const CommandLine &line,
                            const Artifact &artifact) {
  const Json *given = line.find(flag);
  Json value = given ? *given : recordedValue(artifact.program().provenance->flags, flag);
  return value.is_null() || value.is_array() ? "" : wordsOf(value).front();
}

static std::vector<std::string> referenceFlags(const Artifact &artifact, const CommandLine &line) {
  std::vector<std::string> flags = hubAccessWords(line);
  flags.emplace_back("-O0");
  // The weights were initialized from the compile's seed. The --seed of `verify` only generates the
  // test inputs.
  if (Json seed = recordedValue(artifact.program().provenance->flags, "seed"); !seed.is_null())
    flags.push_back("--seed=" + seed.dump());
  for (std::string_view name :
       {"inference", "model_name_or_path", "config_name", "config_overrides", "tokenizer_name",
        "revision", "subfolder", "cache_dir", "max_seq_length", "ignore_mismatched_sizes",
        "pooling", "normalize", "target"})
    if (std::string value = givenOrRecorded(name, line, artifact); !value.empty())
      flags.push_back(fmt::format("--{}={}", name, value));

  // The task and labels come from the artifact, because the data file that defined them may no
  // longer exist.
  const pef::ModelT &model = *artifact.program().model;
  flags.push_back("--task_name=" + model.task);
  if (!model.labels.empty())
    flags.push_back(fmt::format("--num_labels={}", model.labels.size()));
  if (!model.problem_type.empty())
    flags.push_back(fmt::format("--config_overrides={},problem_type={}",
                                givenOrRecorded("config_overrides", line, artifact),
                                model.problem_type));
  return flags;
}

std::unique_ptr<Artifact> compileReference(const Artifact &artifact, const CommandLine &line) {
  inform("compiling the reference, at -O0 in fp32");
  // An interrupt must not leave a copy of the weights behind.
  InterruptDelay delay;
  TemporaryDirectory directory("kiln-verify");
  std::string path = directory.path + "/reference.pef";
  std::vector<std::string> flags = referenceFlags(artifact, line);
  flags.insert(flags.end(), {"-o", path});
  auto status = static_cast<ExitStatus>(callCompiler(flags));
  if (status == ExitStatus::Interrupted)
    throw Error(status, "interrupted");
  if (status == ExitStatus::BadInput)
    throw badInput("cannot compile the reference. If the checkpoint has moved, give its new "
                   "location with --model_name_or_path");
  if (status != ExitStatus::Success)
    throw failure("cannot compile the reference");
  return std::make_unique<Artifact>(path);
}

} // namespace kiln
