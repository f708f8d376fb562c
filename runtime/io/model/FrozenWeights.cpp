// One tensor at a time is in memory.
#include "runtime/io/model/FrozenWeights.h"

#include "runtime/pef/Checksum.h"

namespace kiln {

uint64_t hashFrozenWeights(const pef::ProgramT &program, ParameterSource &source,
                           ThreadPool &pool) {
  std::vector<uint64_t> sums;
  std::vector<float> elements;
  for (const auto &parameter : program.parameters) {
    if (parameter->master >= 0)
      continue;
    elements.resize(*pef::elementCount(parameter->shape));
    source.read(*parameter, elements, pool);
    source.release(*parameter);
    sums.push_back(pef::checksum(std::as_bytes(std::span(elements))));
  }
  return pef::checksum(std::as_bytes(std::span(sums)));
}

/// The directory may itself hold the adapter that training went on from, which must not be applied.
static ModelDirectory openBaseModel(const pef::LoraT &lora, HubOptions hub) {
  if (lora.base.empty())
    throw badInput("--merge_adapter needs the base model's checkpoint, and the artifact has only a "
                   "config; give --model_name_or_path");
  hub.revision = lora.revision.empty() ? "main" : lora.revision;
  hub.subfolder.clear();
  RepositoryFiles files = RepositoryFiles::open(lora.base, hub);
  return {files, files, files};
}

FrozenWeights::FrozenWeights(const pef::ProgramT &program, const pef::LoraT &lora, HubOptions hub,
                             ThreadPool &pool)
    : name(lora.base), stored(openBaseModel(lora, std::move(hub)), *program.model) {
  if (hashFrozenWeights(program, *this, pool) != lora.frozen_checksum)
    throw badInput("'{}' no longer has the weights that the artifact was compiled from, so the "
                   "adapter cannot be merged into them; compile it again",
                   name);
}

void FrozenWeights::read(const pef::ParameterT &parameter, std::span<float> elements,
                         ThreadPool & /*pool*/) {
  auto [tensor, file] = stored.find(parameter).entry;
  if (!tensor || tensor->shape != parameter.shape)
    throw badInput(
        "'{}' does not store '{}' as the model has it, so Kiln cannot merge the adapter; "
        "drop --merge_adapter, and use PEFT's merge_and_unload()",
        name, parameter.name);
  tensor->read(elements);
  if (file)
    file->release(tensor->bytes);
}

} // namespace kiln
