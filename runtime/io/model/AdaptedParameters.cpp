// Every change must find its parameter, because the importer may have folded or dropped a weight.
#include "runtime/io/model/AdaptedParameters.h"

namespace kiln {

AdaptedParameters::AdaptedParameters(std::unique_ptr<ParameterSource> base, pef::ProgramT &program,
                                     const ModelDirectory &directory)
    : base(std::move(base)), adapter(directory.transformer, *directory.adapter) {
  if (program.model->lora)
    adapter.keepFactorsApart(*program.model->lora);
  for (const auto &[name, change] : adapter.changes()) {
    auto parameter =
        std::ranges::find(program.parameters, name, [](auto &one) { return one->name; });
    // A tied weight would also change for the module that PEFT leaves alone.
    if (parameter == program.parameters.end() || !(*parameter)->aliases.empty() ||
        !change.fits(**parameter) ||
        (change.replacement && change.replacement->shape != (*parameter)->shape))
      throw badInput("the adapter '{}' changes '{:.200}', which the imported model lacks, ties or "
                     "has in another shape. Check its base model and --task_name, or merge it with "
                     "PEFT's merge_and_unload()",
                     directory.name(), name);
    if (change.replacement)
      (*parameter)->origin = pef::Origin::Checkpoint;
  }
}

void AdaptedParameters::read(const pef::ParameterT &parameter, std::span<float> elements,
                             ThreadPool &pool) {
  auto found = adapter.changes().find(parameter.name);
  if (found == adapter.changes().end())
    return base->read(parameter, elements, pool);
  const TensorChange &change = found->second;
  if (change.replacement)
    change.replacement->read(elements);
  else
    base->read(parameter, elements, pool);
  change.merge(parameter, elements, pool);
}

} // namespace kiln
