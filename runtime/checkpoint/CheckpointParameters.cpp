// Matches names as `from_pretrained` does, and reads the matched tensors as fp32.
#include "runtime/checkpoint/CheckpointParameters.h"

#include "runtime/base/Error.h"
#include "runtime/pef/Format.h"

#include <array>

namespace kiln {

/// Today's spelling of a name whose last part has an older one.
static std::string modernName(const std::string &name) {
  constexpr auto renamings = std::to_array<std::pair<std::string_view, std::string_view>>({
      {".gamma", ".weight"},
      {".beta", ".bias"},
      {".weight_g", ".parametrizations.weight.original0"},
      {".weight_v", ".parametrizations.weight.original1"},
  });
  for (auto [old, modern] : renamings)
    if (name.ends_with(old))
      return name.substr(0, name.size() - old.size()).append(modern);
  return name;
}

/// The names under which a checkpoint may hold the parameter, the best first.
static std::vector<std::string> candidateNames(const pef::ParameterT &parameter,
                                               const std::string &prefix) {
  std::vector<std::string> names = {parameter.name};
  names.insert(names.end(), parameter.aliases.begin(), parameter.aliases.end());
  std::string start = prefix + ".";
  for (size_t i = 0, count = names.size(); i < count && !prefix.empty(); ++i)
    names.push_back(names[i].starts_with(start) ? names[i].substr(start.size()) : start + names[i]);
  return names;
}

static std::string listOf(const std::vector<std::string> &names) {
  constexpr size_t shown = 4;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), shown); ++i)
    text += fmt::format("{}'{}'", i ? ", " : "", names[i]);
  return names.size() > shown ? fmt::format("{} and {} more", text, names.size() - shown) : text;
}

CheckpointParameters::CheckpointParameters(const pef::ProgramT &program, const ModelFolder &folder,
                                           const MatchOptions &options)
    : checkpoint(folder), fresh(options.seed) {
  // A tensor that is stored under today's name wins over one that is renamed to it.
  std::map<std::string, Checkpoint::Entry> stored = checkpoint.entries();
  for (const auto &[name, entry] : checkpoint.entries())
    stored.try_emplace(modernName(name), entry);
  for (const auto &parameter : program.parameters) {
    std::string inside = parameter->name.substr(0, parameter->name.rfind('/'));
    if (inside == parameter->name || subfolders.contains(inside))
      continue;
    const Checkpoint &own = subfolders.try_emplace(inside, folder.subfolder(inside)).first->second;
    for (const auto &[name, entry] : own.entries())
      stored[fmt::format("{}/{}", inside, name)] = entry;
  }

  std::vector<std::string> missing, drawn, renewed;
  for (const auto &parameter : program.parameters) {
    std::vector<std::string> names = candidateNames(*parameter, program.model->prefix);
    auto name = std::ranges::find_if(names, [&](const auto &one) { return stored.contains(one); });
    if (name == names.end()) {
      (parameter->in_head ? drawn : missing).push_back(parameter->name);
      continue;
    }
    Checkpoint::Entry entry = stored.at(*name);
    const Tensor &tensor = *entry.tensor;
    if (!isFloatingPoint(tensor.type))
      throw badInput("tensor '{}' of the checkpoint '{}' is {}; give weights in F32, F16 or BF16",
                     tensor.name, folder.name(), nameOf(tensor.type));
    if (tensor.shape == parameter->shape)
      matches[parameter->name] = entry;
    else if (options.ignoreMismatchedSizes)
      renewed.push_back(parameter->name);
    else
      throw badInput("tensor '{}' of the checkpoint '{}' has the shape {}, and the model needs {}; "
                     "check its config.json, or give --ignore_mismatched_sizes to draw it afresh",
                     tensor.name, folder.name(), shapeText(tensor.shape),
                     shapeText(parameter->shape));
  }
  if (!missing.empty())
    throw badInput("the checkpoint '{}' lacks {}; check that its weights and config.json belong "
                   "to one {} model",
                   folder.name(), listOf(missing), program.model->family);
  if (!drawn.empty())
    warn(fmt::format("the checkpoint '{}' lacks the head's {}, newly initialised from seed {}; "
                     "train the model before using its answers",
                     folder.name(), listOf(drawn), options.seed));
  if (!renewed.empty())
    warn(fmt::format("the checkpoint '{}' has other shapes for {}, newly initialised from seed {}",
                     folder.name(), listOf(renewed), options.seed));
}

void CheckpointParameters::read(const pef::ParameterT &parameter, std::span<float> elements,
                                ThreadPool &pool) {
  auto match = matches.find(parameter.name);
  if (match == matches.end())
    return fresh.read(parameter, elements, pool);
  pool.forRanges(elements.size(), size_t{1} << 17, [&](size_t begin, size_t end) {
    match->second.tensor->read(elements.subspan(begin, end - begin), begin);
  });
}

const float *CheckpointParameters::borrow(const pef::ParameterT &parameter) {
  auto match = matches.find(parameter.name);
  if (match == matches.end() || !match->second.file || match->second.tensor->type != DataType::F32)
    return nullptr;
  std::span<const std::byte> bytes = match->second.tensor->bytes,
                             file = match->second.file->bytes();
  size_t offset = bytes.data() - file.data();
  if (offset % alignof(float) != 0 || offset + bytes.size() + pef::readableSlack > file.size())
    return nullptr;
  return reinterpret_cast<const float *>(bytes.data());
}

void CheckpointParameters::release(const pef::ParameterT &parameter) {
  if (auto match = matches.find(parameter.name); match != matches.end() && match->second.file)
    match->second.file->release(match->second.tensor->bytes);
}

} // namespace kiln
