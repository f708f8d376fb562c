// The program of an artifact as plain C++ values (`ProgramT` and its parts), with look-ups by name.
#pragma once

#include "runtime/pef/Program_generated.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace kiln::pef {

template <typename T>
using Tables = std::vector<std::unique_ptr<T>>;

/// The position of the table called `name`: an entry point, a port, a row space, a parameter.
template <typename T>
std::optional<size_t> indexOf(const Tables<T> &tables, std::string_view name) {
  for (size_t i = 0; i < tables.size(); ++i)
    if (tables[i]->name == name)
      return i;
  return std::nullopt;
}

/// The table called `name`, or null.
template <typename T>
const T *findNamed(const Tables<T> &tables, std::string_view name) {
  std::optional<size_t> index = indexOf(tables, name);
  return index ? tables[*index].get() : nullptr;
}

/// The setting with this key, or null.
const SettingT *findSetting(const Tables<SettingT> &settings, std::string_view key);

/// The segment of this kind and, for a File, this name, or null.
const SegmentT *findSegment(const ProgramT &program, SegmentKind kind, std::string_view name = "");

/// The required feature of a program that has State storage and writes its weights.
constexpr std::string_view trainingFeature = "training";

bool isTraining(const ProgramT &program);

/// The required feature of a program whose State storage is a decoder's caches.
constexpr std::string_view cacheFeature = "cache";

/// The required feature, and the architecture, of a program whose Code segment is PTX.
constexpr std::string_view cudaFeature = "cuda";

bool isCuda(const ProgramT &program);

/// The required feature of a program whose model has an `uncounted_id`.
constexpr std::string_view countedPositionsFeature = "counted_positions";

/// The required feature of a program that has buffers of I8.
constexpr std::string_view int8Feature = "int8";

/// The required feature of a program whose model has a score function, a prompt or settings for
/// its tokenizer.
constexpr std::string_view textSettingsFeature = "text_settings";

/// The most tokens that the model's positions allow in one sequence.
uint32_t longestSequence(const ModelT &model);

/// Fills in what earlier releases left out of the model's description, or kept elsewhere.
/// Afterwards `model->text` is not null.
void upgradeDescription(ProgramT &program);

uint64_t elementBytes(ElementType type);

/// The product of the dimensions. Nothing if one is negative or the product passes 2^60.
std::optional<uint64_t> elementCount(const std::vector<int64_t> &shape);

/// Checks every required field, index, offset and size outside the segment table. Afterwards
/// `target`, `model` and `provenance` are not null. `source` names the program in errors.
void verifyProgram(const ProgramT &program, std::string_view source);

/// The part of verifyProgram that concerns a GPU: blocks, grids, alignment and matmuls.
void verifyGpuLaunches(const ProgramT &program, std::string_view source);

} // namespace kiln::pef
