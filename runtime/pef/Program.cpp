// Look-ups and sizes in a program.
#include "runtime/pef/Program.h"

#include "runtime/base/Error.h"

#include <algorithm>
#include <cctype>

namespace kiln::pef {

size_t requireEntry(const ProgramT &program, EntryRole role) {
  if (std::optional<size_t> index = indexOf(program.entry_points, role))
    return *index;
  throw badInput("the artifact has no '{}' entry point; compile it again", nameOf(role));
}

static std::string toSnakeCase(std::string_view camelCase) {
  std::string name;
  for (unsigned char letter : camelCase) {
    if (std::isupper(letter) && !name.empty())
      name += '_';
    name += static_cast<char>(std::tolower(letter));
  }
  return name;
}

std::string nameOf(EntryRole role) { return toSnakeCase(EnumNameEntryRole(role)); }
std::string nameOf(PortRole role) { return toSnakeCase(EnumNamePortRole(role)); }
std::string nameOf(BatchLoss loss) { return toSnakeCase(EnumNameBatchLoss(loss)); }

InputSize inputSizeOf(const RowSpaceT &space) {
  return space.count ? space.count->input() : InputSize::None;
}

std::optional<size_t> findSpace(const ProgramT &program, InputSize input) {
  for (size_t i = 0; i < program.spaces.size(); ++i)
    if (inputSizeOf(*program.spaces[i]) == input)
      return i;
  return std::nullopt;
}

bool isPadded(const ProgramT &program) {
  return !findSpace(program, InputSize::Tokens) && findSpace(program, InputSize::PaddedTokens);
}

std::optional<size_t> findTokenSpace(const ProgramT &program) {
  return findSpace(program, isPadded(program) ? InputSize::PaddedTokens : InputSize::Tokens);
}

int64_t evaluate(const RowCount &count, int64_t inputSize) {
  return std::max<int64_t>(inputSize + count.offset(), 0) / count.divisor();
}

RowCount convolve(const RowCount &count, int64_t kernelSize, int64_t stride) {
  // floor((floor(x / d) + b) / s) equals floor((x + b * d) / (d * s)).
  return {count.input(),
          static_cast<int32_t>(count.offset() + (stride - kernelSize) * count.divisor()),
          static_cast<uint32_t>(count.divisor() * stride)};
}

int64_t framesFor(const SignalInputT &signal, uint64_t tokens) {
  return static_cast<int64_t>((tokens - 1) * signal.stride + signal.receptive_field);
}

const CacheT *findCache(const ProgramT &program, CacheKind kind) {
  for (const auto &cache : program.caches)
    if (cache->kind == kind)
      return cache.get();
  return nullptr;
}

const SettingT *findSetting(const Tables<SettingT> &settings, std::string_view key) {
  for (const auto &setting : settings)
    if (setting->key == key)
      return setting.get();
  return nullptr;
}

const SegmentT *findSegment(const ProgramT &program, SegmentKind kind, std::string_view name) {
  for (const auto &segment : program.segments)
    if (segment->kind == kind && (kind != SegmentKind::File || segment->name == name))
      return segment.get();
  return nullptr;
}

bool isTraining(const ProgramT &program) {
  return std::ranges::count(program.required_features, trainingFeature) > 0;
}

bool hasMatmulActivation(const ProgramT &program) {
  return std::ranges::any_of(program.kernels, [](const auto &kernel) {
    return kernel->matmul && kernel->matmul->activation != MatmulActivation::None;
  });
}

bool isCuda(const ProgramT &program) {
  return std::ranges::count(program.required_features, cudaFeature) > 0;
}

uint32_t longestSequence(const ModelT &model) { return model.positions - model.first_position; }

bool isLoraFactor(std::string_view name) {
  return name.ends_with(".lora_A.weight") || name.ends_with(".lora_B.weight");
}

bool isInModules(std::string_view name, std::span<const std::string> modules) {
  return std::ranges::any_of(modules, [&](const std::string &module) {
    return name.starts_with(module + ".") || name.starts_with(module + "/");
  });
}

bool isInAdapter(std::string_view name, const LoraT &lora) {
  return isLoraFactor(name) || isInModules(name, lora.saved_modules);
}

bool takesLossGradient(const ProgramT &program) {
  const EntryPointT *entry = findRole(program.entry_points, EntryRole::Accumulate);
  return entry && findRole(entry->inputs, PortRole::LossGradient);
}

uint32_t classCountOf(const ModelT &model) {
  return model.labels.empty() ? model.vocabulary_size : model.labels.size();
}

uint64_t memoryUse(const ProgramT &program, uint64_t streams) {
  return runtimeAllowance + program.weights_bytes + program.state_bytes +
         streams * (program.arena_bytes + program.scratch_bytes);
}

uint64_t elementBytes(ElementType type) {
  if (type == ElementType::I8)
    return 1;
  return type == ElementType::BF16 || type == ElementType::F16 || type == ElementType::I16 ? 2 : 4;
}

std::optional<uint64_t> elementCount(const std::vector<int64_t> &shape) {
  uint64_t count = 1;
  for (int64_t extent : shape)
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count) || count > uint64_t{1} << 60)
      return std::nullopt;
  return count;
}

} // namespace kiln::pef
