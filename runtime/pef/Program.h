// The program of an artifact as plain C++ values (`ProgramT` and its parts), and look-ups in it.
#pragma once

#include "runtime/pef/Program_generated.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::pef {

template <typename T>
using Tables = std::vector<std::unique_ptr<T>>;

/// The table with this name, or null. Use it for parameters; all else is found by its role.
template <typename T>
const T *findNamed(const Tables<T> &tables, std::string_view name) {
  for (const auto &table : tables)
    if (table->name == name)
      return table.get();
  return nullptr;
}

/// The index of the entry point or port with this role.
template <typename T>
std::optional<size_t> indexOf(const Tables<T> &tables, decltype(T::role) role) {
  for (size_t i = 0; i < tables.size(); ++i)
    if (tables[i]->role == role)
      return i;
  return std::nullopt;
}

/// The entry point or port with this role, or null.
template <typename T>
const T *findRole(const Tables<T> &tables, decltype(T::role) role) {
  std::optional<size_t> index = indexOf(tables, role);
  return index ? tables[*index].get() : nullptr;
}

/// The index of the entry point with this role. Throws if there is none.
size_t requireEntry(const ProgramT &program, EntryRole role);

/// The conventional name of a role, in snake case: "decode_step", "input_ids".
std::string nameOf(EntryRole role);
std::string nameOf(PortRole role);
std::string nameOf(BatchLoss loss);

/// The role whose conventional name this is, or None.
template <typename Role>
Role roleNamed(std::string_view name) {
  for (int value = 0; value <= static_cast<int>(Role::MAX); ++value)
    if (nameOf(static_cast<Role>(value)) == name)
      return static_cast<Role>(value);
  return Role::None;
}

/// The input size that a row space's count depends on, or None.
InputSize inputSizeOf(const RowSpaceT &space);

/// The first row space whose count depends on this input size.
std::optional<size_t> findSpace(const ProgramT &program, InputSize input);

/// The row space of the real tokens, or of all positions in a padded program.
std::optional<size_t> findTokenSpace(const ProgramT &program);

/// Whether every sequence of a call takes as many rows as the longest.
bool isPadded(const ProgramT &program);

int64_t evaluate(const RowCount &count, int64_t inputSize);

/// The rows that remain after a convolution without padding is applied to `count` rows.
RowCount convolve(const RowCount &count, int64_t kernelSize, int64_t stride);

/// The fewest frames of audio that give this many tokens.
int64_t framesFor(const SignalInputT &signal, uint64_t tokens);

/// The first cache of this kind, or null.
const CacheT *findCache(const ProgramT &program, CacheKind kind);

/// The setting with this key, or null.
const SettingT *findSetting(const Tables<SettingT> &settings, std::string_view key);

/// The segment of this kind and, for a File, this name, or null.
const SegmentT *findSegment(const ProgramT &program, SegmentKind kind, std::string_view name = "");

/// The required feature of a program that has State storage and writes its weights.
constexpr std::string_view trainingFeature = "training";

bool isTraining(const ProgramT &program);

/// The required feature, and the architecture, of a program whose Code segment is PTX.
constexpr std::string_view cudaFeature = "cuda";

bool isCuda(const ProgramT &program);

/// The least `cutoff` of a truncated initializer. It accepts about one draw in twelve.
constexpr float minCutoff = 0.1F;

/// The required feature of a program whose model has a Lora table.
constexpr std::string_view loraFeature = "lora";

/// Whether this is the name of an adapter's A or B.
bool isLoraFactor(std::string_view name);

/// Whether a parameter lies beneath one of these modules.
bool isInModules(std::string_view name, std::span<const std::string> modules);

/// Whether the parameter is saved with the adapter. All others are constant.
bool isInAdapter(std::string_view name, const LoraT &lora);

/// The required feature of a program that has a ClassWeights port or a LossGradient port.
constexpr std::string_view lossPortsFeature = "loss_ports";

/// Whether training computes the loss itself, from the outputs of the Accumulate entry point.
bool takesLossGradient(const ProgramT &program);

/// The required feature of a program that has a RoundWeights entry point.
constexpr std::string_view roundedWeightsFeature = "rounded_weights";

/// The required feature of a program in which a Matmul has an activation.
constexpr std::string_view matmulActivationFeature = "matmul_activation";

bool hasMatmulActivation(const ProgramT &program);

/// The required feature of a program that has a row space with a fixed count.
constexpr std::string_view fixedRowsFeature = "fixed_rows";

/// The required feature of a program that has a buffer of the type I16.
constexpr std::string_view int16Feature = "int16";

/// The most tokens that the model's positions allow in one sequence.
uint32_t longestSequence(const ModelT &model);

/// The labels of a classifier, or else the tokens of the vocabulary.
uint32_t classCountOf(const ModelT &model);

/// The runtime's own code, the tokenizer, the inputs in flight and the rounding of huge pages.
constexpr uint64_t runtimeAllowance = 96 << 20;

/// The bytes of a process that runs the program with this many streams, as `memory_budget` counts.
uint64_t memoryUse(const ProgramT &program, uint64_t streams);

/// Turns the root table of a format-1 file into the equivalent program of the current format.
/// `program` need not have been verified.
void upgradeFormat1(ProgramT &program);

uint64_t elementBytes(ElementType type);

/// The product of the dimensions. Nothing if one is negative or the product passes 2^60.
std::optional<uint64_t> elementCount(const std::vector<int64_t> &shape);

/// Checks every required field, index, offset and size outside the segment table. Afterwards
/// `target`, `model`, `model->text`, `sources` and `provenance` are not null. `source` names the
/// program in errors.
void verifyProgram(const ProgramT &program, std::string_view source);

/// The part of verifyProgram that concerns a GPU: blocks, grids, alignment and matmuls.
void verifyGpuLaunches(const ProgramT &program, std::string_view source);

} // namespace kiln::pef
