// Turns the flags of `kiln compile` into its options.
#pragma once

#include "compiler/options/CompileOptions.h"
#include "tools/flags/CommandLine.h"

namespace kiln {

CompileOptions compileOptionsFrom(const CommandLine &line);

/// --revision, --subfolder, --cache_dir, --token and --local_files_only.
HubFlags hubFlagsFrom(const CommandLine &line);

/// The arguments that give `kiln-compile` the same access to the hub as this command has. An
/// artifact never records them.
std::vector<std::string> hubAccessWords(const CommandLine &line);

/// What --precision, --bf16 and --fp16 ask for together.
std::optional<PrecisionRequest> requestedPrecision(const CommandLine &line);

/// The artifact that --pef and --output_folder name.
std::optional<std::filesystem::path> namedArtifact(const CommandLine &line);

DataOptions dataOptionsFrom(const CommandLine &line);
DatasetName datasetNameFrom(const CommandLine &line);

/// --task_name as Kiln's own name for the task. It may also be a name of an example script.
std::optional<std::string> taskNameFrom(const CommandLine &line);

/// --task_name if it is a GLUE task, or else empty.
std::string glueTaskFrom(const CommandLine &line);

} // namespace kiln
