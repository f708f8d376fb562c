// `kiln inspect`: chooses a report on an artifact and writes it.
#include "runtime/base/OutputFile.h"
#include "tools/flags/CommandLine.h"
#include "tools/kiln/ArtifactReports.h"
#include "tools/kiln/Commands.h"
#include "tools/kiln/DecisionReports.h"
#include "tools/kiln/MeshReports.h"

namespace kiln {

ExitStatus inspectCommand(const CommandLine &line) {
  Artifact artifact(artifactPath(line));
  std::optional<std::string> dump = line.get<std::string>("dump_decisions");
  if (dump == "-" && (line.isOn("json") || line.isOn("explain")))
    throw badInput(
        "--dump_decisions - cannot share standard output with --json or --explain; give it a file");

  if (dump == "-")
    printResult(dumpDecisions(artifact.program()));
  else if (dump)
    writeFile(*dump, dumpDecisions(artifact.program()));

  // The JSON always holds what --explain shows.
  if (line.isOn("json"))
    printResult(describeArtifact(artifact).dump(2, ' ', false, Json::error_handler_t::replace) +
                '\n');
  else if (line.isOn("explain"))
    printResult(explainDecisions(*artifact.program().provenance) + explainMesh(artifact.program()));
  else if (!dump)
    printResult(summarizeArtifact(artifact));
  return ExitStatus::Success;
}

} // namespace kiln
