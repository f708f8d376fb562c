// Brings the description in an artifact of release 0.1.0 to today's form. No other code knows how
// that release wrote it.
#include "runtime/pef/Program.h"

#include <algorithm>
#include <utility>

namespace kiln::pef {

/// That release recorded the Dense modules only as parameters, without their activations.
static void recoverSteps(const ProgramT &program, EmbeddingT &embedding) {
  auto addStep = [&] { return embedding.steps.emplace_back(new EmbeddingStepT).get(); };
  for (const auto &parameter : program.parameters) {
    if (!parameter->name.ends_with("/linear.weight") || parameter->shape.size() != 2)
      continue;
    EmbeddingStepT &step = *addStep();
    step.directory = parameter->name.substr(0, parameter->name.rfind('/'));
    step.outputs = parameter->shape[0];
    step.inputs = parameter->shape[1];
    step.has_bias = findNamed(program.parameters, step.directory + "/linear.bias") != nullptr;
  }
  if (embedding.normalizes)
    addStep()->kind = StepKind::Normalize;
}

void upgradeDescription(ProgramT &program) {
  ModelT &model = *program.model;
  if (model.text)
    return;
  model.text = std::make_unique<TextInputT>();
  if (EmbeddingT *embedding = model.embedding.get()) {
    model.text->prompt = std::exchange(embedding->prompt, "");
    model.text->lower_cases = std::exchange(embedding->lower_cases, false);
    model.text->max_length = model.max_seq_length;
    recoverSteps(program, *embedding);
  }
  // These families have no tied tensors. Their aliases were the names in a checkpoint.
  if (model.family == "vit" || model.family == "deit")
    for (const auto &parameter : program.parameters)
      parameter->stored_names = std::exchange(parameter->aliases, {});
}

} // namespace kiln::pef
