// All sizes are upper bounds: they assume a call that fills every row space.
#include "tools/kiln/MeshReports.h"

#include "runtime/base/ByteSize.h"
#include "runtime/pef/Sharding.h"

#include <fmt/ranges.h>

namespace kiln {

Json describeMesh(const pef::ProgramT &program) {
  Json sharded = Json::array();
  for (const auto &parameter : program.parameters)
    if (parameter->split_dimension >= 0)
      sharded.push_back({{"name", parameter->name},
                         {"shape", parameter->shape},
                         {"dimension", parameter->split_dimension},
                         {"share", pef::shardShape(program, *parameter)}});
  return {{"tensor", program.tensor_ranks},
          {"data", program.data_ranks},
          {"shard_optimizer", program.shards_optimizer},
          {"sharded_parameters", sharded}};
}

/// The size of the full, unsharded tensors that a collective operates on.
static uint64_t bytesExchanged(const pef::ProgramT &program, const pef::LaunchT &launch) {
  auto sizeOf = [&](size_t i) { return program.buffers[launch.arguments[i].value()]->size; };
  if (launch.collective->kind != pef::CollectiveKind::AllReduce)
    return std::max(sizeOf(0), sizeOf(1));
  uint64_t bytes = 0;
  for (size_t i = 0; i < launch.arguments.size() / 2; ++i)
    bytes += sizeOf(i);
  return bytes;
}

Json describeCollectives(const pef::ProgramT &program, const pef::EntryPointT &entry) {
  constexpr std::array kinds{"all_reduce", "all_gather", "reduce_scatter"};
  Json list = Json::array();
  for (const auto &launch : entry.launches)
    if (const auto &collective = launch->collective; collective && !collective->is_wait)
      list.push_back({{"kind", kinds[static_cast<size_t>(collective->kind)]},
                      {"axis", collective->axis == pef::MeshAxis::Tensor ? "tensor" : "data"},
                      {"modules", launch->modules},
                      {"bytes", bytesExchanged(program, *launch)},
                      {"bytes_sent", pef::bytesSent(program, *launch)}});
  return list;
}

static std::string explainParameter(const pef::ProgramT &program,
                                    const pef::ParameterT &parameter) {
  std::string text = fmt::format("  {} {}: ", parameter.name, parameter.shape);
  text += parameter.split_dimension < 0
              ? "replicated"
              : fmt::format("dimension {} sharded, {} on each rank", parameter.split_dimension,
                            pef::shardShape(program, parameter));
  bool shardsMoments = parameter.gradient >= 0 && pef::hasShardedMoments(program, parameter);
  return text + (shardsMoments ? "; moments sharded over data\n" : "\n");
}

static std::string explainCollectives(const pef::ProgramT &program, const pef::EntryPointT &entry) {
  std::string lines;
  uint64_t sent = 0;
  for (const Json &collective : describeCollectives(program, entry)) {
    std::vector<std::string> modules = collective["modules"];
    if (modules.size() > 3)
      modules = {modules.front() + " to " + modules.back()};
    lines += fmt::format("  {} over {}, {} bytes{}{}\n", collective["kind"].get<std::string>(),
                         collective["axis"].get<std::string>(), collective["bytes"].get<uint64_t>(),
                         modules.empty() ? "" : ": ", fmt::join(modules, ", "));
    sent += collective["bytes_sent"].get<uint64_t>();
  }
  return lines.empty() ? ""
                       : fmt::format("collectives of {}, in which each rank sends up to {}\n{}",
                                     entry.name, approximateByteSize(sent), lines);
}

std::string explainMesh(const pef::ProgramT &program) {
  if (pef::rankCount(program) == 1)
    return "";
  std::string text = fmt::format("tensors on {}\n", pef::formatMesh(program));
  for (const auto &parameter : program.parameters)
    text += explainParameter(program, *parameter);
  for (const auto &entry : program.entry_points)
    text += explainCollectives(program, *entry);
  return text;
}

} // namespace kiln
