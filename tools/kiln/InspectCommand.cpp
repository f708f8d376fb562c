// `kiln inspect`: describes an artifact's model, target, entry points and memory plan, as text or
// as JSON. JSON fields may be added, but are never renamed or removed.
#include "runtime/base/ByteSize.h"
#include "runtime/base/Json.h"
#include "runtime/base/OutputFile.h"
#include "runtime/engine/ModelSources.h"
#include "runtime/io/model/Description.h"
#include "runtime/io/model/SignatureDescription.h"
#include "runtime/pef/Artifact.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/pef/CpuFeatures.h"
#include "runtime/pef/Provenance.h"
#include "runtime/pef/Sharding.h"
#include "tools/flags/CommandLine.h"
#include "tools/kiln/Commands.h"
#include "tools/kiln/DecisionReports.h"
#include "tools/kiln/MeshReports.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace kiln {

static std::string lowered(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

/// The shape begins with the name of the row space, if there is one.
static Json describeBuffer(const pef::ProgramT &program, const pef::BufferT &buffer) {
  Json shape = buffer.shape;
  if (buffer.space >= 0)
    shape.insert(shape.begin(), program.spaces[buffer.space]->name);
  return {{"name", buffer.name},     {"type", lowered(pef::EnumNameElementType(buffer.type))},
          {"shape", shape},          {"storage", lowered(pef::EnumNameStorage(buffer.storage))},
          {"offset", buffer.offset}, {"bytes", buffer.size}};
}

static Json describePorts(const pef::ProgramT &program, const pef::Tables<pef::PortT> &ports) {
  Json list = Json::array();
  for (const auto &port : ports) {
    Json buffer = describeBuffer(program, *program.buffers[port->buffer]);
    list.push_back({{"name", port->name},
                    {"role", pef::nameOf(port->role)},
                    {"type", buffer["type"]},
                    {"shape", buffer["shape"]}});
  }
  return list;
}

static Json describeEntryPoint(const pef::ProgramT &program, const pef::EntryPointT &entry) {
  Json launches = Json::array();
  for (const auto &launch : entry.launches) {
    if (launch->collective)
      continue;
    const pef::KernelT &kernel = *program.kernels[launch->kernel];
    launches.push_back({{"kernel", kernel.name},
                        {"modules", launch->modules},
                        {"flops", launch->cost ? launch->cost->flops() : 0},
                        {"bytes", launch->cost ? launch->cost->bytes() : 0}});
    if (kernel.threads > 0)
      launches.back().update({{"threads", kernel.threads}, {"shared_bytes", kernel.shared_bytes}});
  }
  return {{"name", entry.name},
          {"role", pef::nameOf(entry.role)},
          {"inputs", describePorts(program, entry.inputs)},
          {"outputs", describePorts(program, entry.outputs)},
          {"launches", launches},
          {"collectives", describeCollectives(program, entry)}};
}

static Json describeSettings(const pef::Tables<pef::SettingT> &settings) {
  Json object = Json::object();
  for (const auto &setting : settings)
    object[setting->key] = {{"value", recordedValue(*setting)}, {"origin", setting->origin}};
  return object;
}

static Json describeArtifact(const Artifact &artifact) {
  const pef::ProgramT &program = artifact.program();
  const pef::ModelT &model = *program.model;
  Json json{{"format_version", artifact.formatVersion()},
            {"kiln_version", program.provenance->kiln_version},
            {"file_bytes", artifact.fileBytes()},
            {"has_weights", artifact.hasWeights()},
            {"training", pef::isTraining(program)},
            {"kernels", program.kernels.size()},
            {"flags", Json::object()},
            {"settings", describeSettings(program.provenance->settings)}};
  json["model"] = {{"source", model.source},
                   {"family", model.family},
                   {"architecture", model.architecture},
                   {"task", model.task},
                   {"max_seq_length", model.max_seq_length},
                   {"labels", model.labels},
                   {"parameters", countParameters(program)}};
  json["model"]["random_parameters"] = listMissingParameters(program);
  if (readsText(model))
    json["model"].update({{"truncation_length",
                           getDefaultLength(program, *model.text, readTokenizerFiles(artifact))},
                          {"prompt", model.text->prompt}});
  if (model.signature)
    json["model"]["signature"] = describeSignature(*model.signature);
  if (!model.adapter_base.empty())
    json["model"]["adapter_base"] = model.adapter_base;
  if (model.score_function != pef::ScoreFunction::ByProblem)
    json["model"]["score_function"] = lowered(pef::EnumNameScoreFunction(model.score_function));
  if (!model.labels.empty())
    json["model"]["problem_type"] = model.problem_type;
  if (model.embedding)
    json["model"].update(
        {{"pooling", model.embedding->pooling}, {"normalize", model.embedding->normalizes}});
  for (const pef::TargetT &target : artifact.variantTargets())
    json["variants"].push_back({{"name", target.name},
                                {"architecture", target.architecture},
                                {"features", target.features},
                                {"missing_features", missingFeatures(target)}});
  json["target"] = Json(json["variants"][artifact.variantIndex()]);
  json["mesh"] = describeMesh(program);
  Json &memory = json["memory"] = {{"weights_bytes", program.weights_bytes},
                                   {"state_bytes", program.state_bytes},
                                   {"total_bytes", pef::memoryUse(program, 1)},
                                   {"arena_bytes", program.arena_bytes},
                                   {"scratch_bytes", program.scratch_bytes},
                                   {"row_spaces", Json::object()},
                                   {"buffers", Json::array()}};
  for (const auto &space : program.spaces)
    memory["row_spaces"][space->name] = space->bound;
  for (const auto &buffer : program.buffers)
    memory["buffers"].push_back(describeBuffer(program, *buffer));
  for (const auto &flag : program.provenance->flags)
    json["flags"][flag->key] = recordedValue(*flag);
  json["entry_points"] = json["segments"] = json["modules"] = Json::array();
  for (const auto &entry : program.entry_points)
    json["entry_points"].push_back(describeEntryPoint(program, *entry));
  for (const auto &segment : program.segments)
    json["segments"].push_back({{"kind", lowered(pef::EnumNameSegmentKind(segment->kind))},
                                {"name", segment->name},
                                {"bytes", segment->size},
                                {"checksum", fmt::format("{:016x}", segment->checksum)}});
  for (const auto &module : program.provenance->modules)
    json["modules"].push_back({{"path", module->path},
                               {"op", module->op},
                               {"settings", describeSettings(module->settings)}});
  return json;
}

static std::string summarizeArtifact(const Artifact &artifact) {
  const pef::ProgramT &program = artifact.program();
  std::string text;
  auto row = [&](std::string_view label, const std::string &contents) {
    text += fmt::format("{:<11} {}\n", label, contents);
  };
  row("artifact", fmt::format("{}, {}, format {}, written by Kiln {}", artifact.path().string(),
                              approximateByteSize(artifact.fileBytes()), artifact.formatVersion(),
                              program.provenance->kiln_version));
  row("command", compileCommand(program));
  for (const auto &[label, contents] : formatDescription(program, readTokenizerFiles(artifact)))
    row(label, contents);
  row("precision", fmt::format("{}", fmt::join(precisionsIn(*program.provenance), " and ")));
  std::span<const pef::TargetT> targets = artifact.variantTargets();
  for (const pef::TargetT &target : targets) {
    row("target", fmt::format("{} ({}){}{}", target.name, target.architecture,
                              target.features.empty() ? "" : ", which needs ",
                              fmt::join(target.features, " ")));
    if (std::vector<std::string> missing = missingFeatures(target); !missing.empty())
      row("", fmt::format("this machine lacks {}", fmt::join(missing, " ")));
    else if (targets.size() > 1 && &target == &targets[artifact.variantIndex()])
      row("", "this machine takes this variant");
  }
  if (pef::rankCount(program) > 1)
    row("mesh", pef::formatMesh(program) + "; the sizes below are per rank");

  for (const auto &entry : program.entry_points) {
    row("entry point", fmt::format("{}, {} launches", entry->name, entry->launches.size()));
    for (const auto *ports : {&entry->inputs, &entry->outputs})
      for (const Json &port : describePorts(program, *ports))
        row("", fmt::format("  {} {}: {} [{}]", ports == &entry->inputs ? "in " : "out",
                            port["name"].get<std::string>(), port["type"].get<std::string>(),
                            fmt::join(toArguments(port["shape"]), ", ")));
  }
  row("kernels", std::to_string(program.kernels.size()));
  row("weights", approximateByteSize(program.weights_bytes) +
                     (artifact.hasWeights()      ? ""
                      : pef::isAutograd(program) ? ", which PyTorch holds"
                                                 : ", bound from a checkpoint at run time"));
  if (pef::isTraining(program))
    row("state", approximateByteSize(program.state_bytes) + " of gradients" +
                     (pef::isAutograd(program) ? "" : " and optimizer moments"));
  std::vector<std::string> bounds;
  for (const auto &space : program.spaces)
    if (space->parent < 0)
      bounds.push_back(fmt::format("{} {}", space->bound, space->name));
  row("arena", fmt::format("{} for each stream, planned for {}",
                           approximateByteSize(program.arena_bytes), fmt::join(bounds, " and ")));
  row("scratch", approximateByteSize(program.scratch_bytes) + " for each thread");
  row("memory", approximateByteSize(pef::memoryUse(program, 1)) + " in total, with one stream");
  return text;
}

static std::string explainPadding(const pef::ModelT &model) {
  return model.signature ? fmt::format("padding\n  {}\n", formatPadding(model)) : "";
}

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
    printResult(explainPadding(*artifact.program().model) +
                explainDecisions(*artifact.program().provenance) + explainMesh(artifact.program()));
  else if (!dump)
    printResult(summarizeArtifact(artifact));
  return ExitStatus::Success;
}

} // namespace kiln
