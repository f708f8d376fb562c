// Look-ups and sizes in a program.
#include "runtime/pef/Program.h"

#include <algorithm>

namespace kiln::pef {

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

bool isCuda(const ProgramT &program) {
  return std::ranges::count(program.required_features, cudaFeature) > 0;
}

uint32_t longestSequence(const ModelT &model) { return model.positions - (model.uncounted_id + 1); }

uint64_t elementBytes(ElementType type) {
  if (type == ElementType::I8)
    return 1;
  return type == ElementType::BF16 || type == ElementType::F16 ? 2 : 4;
}

std::optional<uint64_t> elementCount(const std::vector<int64_t> &shape) {
  uint64_t count = 1;
  for (int64_t extent : shape)
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count) || count > uint64_t{1} << 60)
      return std::nullopt;
  return count;
}

} // namespace kiln::pef
