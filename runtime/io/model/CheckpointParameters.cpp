// Checks each parameter's tensor, and reads it as fp32.
#include "runtime/io/model/CheckpointParameters.h"

#include "runtime/pef/Format.h"

#include <set>

namespace kiln {

std::string listNames(std::span<const std::string> names) {
  constexpr size_t shown = 4;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), shown); ++i)
    text += fmt::format("{}'{}'", i ? ", " : "", names[i]);
  return names.size() > shown ? fmt::format("{} and {} more", text, names.size() - shown) : text;
}

Error lackingTensorsError(std::string_view checkpoint, std::span<const std::string> names,
                          std::string_view family) {
  return badInput("the checkpoint '{}' lacks {}; check that its weights and config.json belong to "
                  "one {} model",
                  checkpoint, listNames(names), family);
}

void warnOfInitializedTensors(std::string_view checkpoint, std::span<const std::string> names,
                              uint64_t seed) {
  if (!names.empty())
    warn(fmt::format("the checkpoint '{}' does not contain {}, newly initialized from seed {}. "
                     "Train the model before using it for inference",
                     checkpoint, listNames(names), seed));
}

CheckpointParameters::CheckpointParameters(const pef::ProgramT &program,
                                           const ModelDirectory &directory,
                                           const MatchOptions &options)
    : stored(directory, *program.model), random(options.seed) {
  // A parameter called "2_Dense/linear.weight" is a tensor of the checkpoint in that directory.
  std::set<std::string> subdirectories;
  for (const auto &parameter : program.parameters)
    if (size_t slash = parameter->name.rfind('/'); slash != std::string::npos)
      subdirectories.insert(parameter->name.substr(0, slash));
  for (const std::string &subdirectory : subdirectories)
    stored.addSubdirectory(subdirectory);

  std::vector<std::string> missing;
  for (const auto &parameter : program.parameters) {
    StoredTensors::Match match = stored.find(*parameter);
    if (!match.entry.tensor) {
      if (!pef::isLoraFactor(parameter->name))
        (parameter->in_head ? initialized : missing).push_back(parameter->name);
      continue;
    }
    const Tensor &tensor = *match.entry.tensor;
    if (!isFloatingPoint(tensor.type))
      throw badInput("tensor '{}' of the checkpoint '{}' is {}; give weights in F32, F16 or BF16",
                     tensor.name, directory.name(), nameOf(tensor.type));
    if (stored.breaksTie(*parameter))
      throw badInput("the checkpoint '{}' has different values for '{}' and {}, which the artifact "
                     "ties. Compile one with --config_overrides tie_word_embeddings=false",
                     directory.name(), parameter->name, listNames(parameter->aliases));
    if (match.change && !match.change->fits(*parameter))
      throw badInput("the adapter '{}' does not fit '{}', whose shape is {}; check its base model",
                     directory.name(), parameter->name, shapeText(parameter->shape));
    if (tensor.shape == parameter->shape)
      matches[parameter->name] = match;
    else if (options.ignoreMismatchedSizes)
      initialized.push_back(parameter->name);
    else
      throw badInput(
          "tensor '{}' of the checkpoint '{}' has the shape {}, and the model needs {}; "
          "check its config.json, or give --ignore_mismatched_sizes to initialize it randomly",
          tensor.name, directory.name(), shapeText(tensor.shape), shapeText(parameter->shape));
  }
  if (!missing.empty())
    throw lackingTensorsError(directory.name(), missing, program.model->family);
  for (const std::string &name : initialized)
    if (const pef::LoraT *lora = program.model->lora.get(); lora && !pef::isInAdapter(name, *lora))
      throw badInput("the checkpoint '{}' lacks '{}', which this artifact's adapter would not "
                     "hold; compile one for that checkpoint",
                     directory.name(), name);
  stored.rejectUnexpectedTensors(program.parameters);
  warnOfInitializedTensors(directory.name(), initialized, options.seed);
}

void CheckpointParameters::read(const pef::ParameterT &parameter, std::span<float> elements,
                                ThreadPool &pool) {
  auto found = matches.find(parameter.name);
  if (found == matches.end())
    return random.read(parameter, elements, pool);
  const StoredTensors::Match &match = found->second;
  pool.forRanges(elements.size(), size_t{1} << 17, [&](size_t begin, size_t end) {
    match.entry.tensor->read(elements.subspan(begin, end - begin), begin);
  });
  if (match.change)
    match.change->merge(parameter, elements, pool);
}

const float *CheckpointParameters::borrow(const pef::ParameterT &parameter) {
  auto found = matches.find(parameter.name);
  if (found == matches.end() || found->second.change)
    return nullptr;
  auto [tensor, file] = found->second.entry;
  if (!file || tensor->type != DataType::F32)
    return nullptr;
  size_t offset = tensor->bytes.data() - file->bytes().data();
  if (offset % alignof(float) != 0 ||
      offset + tensor->bytes.size() + pef::readableSlack > file->bytes().size())
    return nullptr;
  return reinterpret_cast<const float *>(tensor->bytes.data());
}

void CheckpointParameters::release(const pef::ParameterT &parameter) {
  if (auto found = matches.find(parameter.name); found != matches.end() && found->second.entry.file)
    found->second.entry.file->release(found->second.entry.tensor->bytes);
}

} // namespace kiln
