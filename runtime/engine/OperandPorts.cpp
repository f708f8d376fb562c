// Each task of the pool is a few whole rows.
#include "runtime/engine/OperandPorts.h"

#include "runtime/base/Error.h"
#include "runtime/device/ThreadPool.h"

#include <bit>

namespace kiln {

OperandPorts::OperandPorts(const pef::OperandT &operand, const ModuleBatch &batch,
                           std::span<const size_t> members, bool keepsPadding, ThreadPool &pool)
    : operand(operand), layout(operand, batch.size), pool(pool) {
  for (size_t sequence : members) {
    size_t tokens = batch.sequences[sequence].ids.size();
    size_t computed = tokens == 0 ? 0 : layout.rowsOf(tokens);
    for (size_t row = 0; row < computed; ++row)
      rows.push_back({sequence, row, keepsPadding || !batch.isPadding(layout, sequence, row)});
    for (size_t row = computed; row < layout.rowsOf(batch.size.length); ++row)
      cutRows.push_back({sequence, row, /*isReal=*/false});
  }
}

void OperandPorts::requireSize(size_t portElements, size_t expected) const {
  if (portElements != expected)
    throw badInput("the artifact's ports for '{}' do not match its signature; compile it again",
                   operand.name);
}

template <typename Work>
void OperandPorts::forEach(size_t count, size_t width, const Work &work) const {
  // Copying this many elements takes longer than waking a thread.
  constexpr size_t taskElements = 1 << 16;
  pool.forRanges(count, std::max<size_t>(taskElements / width, 1), [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i)
      work(i);
  });
}

void OperandPorts::readOutput(std::span<const float> port, float *tensor) const {
  size_t width = layout.width();
  requireSize(port.size(), rows.size() * width);
  forEach(rows.size() + cutRows.size(), width, [&](size_t i) {
    const Row &row = i < rows.size() ? rows[i] : cutRows[i - rows.size()];
    if (row.isReal)
      return layout.scatter(port.subspan(i * width, width), row.sequence, row.index * width,
                            tensor);
    layout.forEachRun(
        row.sequence, row.index * width, width,
        [&](size_t place, size_t, size_t size) { std::fill_n(tensor + place, size, 0.0F); });
  });
}

void OperandPorts::writeGradient(const float *tensor, std::span<float> port) const {
  size_t width = layout.width();
  requireSize(port.size(), rows.size() * width);
  forEach(rows.size(), width, [&](size_t i) {
    std::span<float> values = port.subspan(i * width, width);
    if (tensor && rows[i].isReal)
      layout.gather(tensor, rows[i].sequence, rows[i].index * width, values);
    else
      std::ranges::fill(values, 0.0F);
  });
}

/// It tests the bits apart from the sign, in blocks that the compiler can vectorize.
static bool hasNonzero(std::span<const float> values) {
  constexpr size_t block = 1024;
  for (size_t first = 0; first < values.size(); first += block) {
    uint32_t bits = 0;
    for (float value : values.subspan(first, std::min(block, values.size() - first)))
      bits |= std::bit_cast<uint32_t>(value);
    if (bits << 1 != 0)
      return true;
  }
  return false;
}

std::vector<int32_t> OperandPorts::listNonzeroRows(const float *tensor, size_t width) const {
  size_t parts = width == 0 ? 0 : layout.width() / width;
  requireSize(parts * width, layout.width());
  std::vector<uint8_t> isNonzero(tensor ? rows.size() * parts : 0);
  forEach(isNonzero.size(), width, [&](size_t i) {
    const Row &row = rows[i / parts];
    if (row.isReal)
      layout.forEachRun(row.sequence, (row.index * parts + i % parts) * width, width,
                        [&](size_t place, size_t, size_t size) {
                          isNonzero[i] = isNonzero[i] || hasNonzero({tensor + place, size});
                        });
  });
  std::vector<int32_t> listed;
  for (size_t i = 0; i < isNonzero.size(); ++i)
    if (isNonzero[i])
      listed.push_back(static_cast<int32_t>(i));
  return listed;
}

void OperandPorts::writeGradientRows(const float *tensor, std::span<const int32_t> listed,
                                     size_t width, std::span<float> port) const {
  requireSize(port.size(), listed.size() * width);
  size_t parts = layout.width() / width;
  forEach(listed.size(), width, [&](size_t i) {
    const Row &row = rows[listed[i] / parts];
    layout.gather(tensor, row.sequence, (row.index * parts + listed[i] % parts) * width,
                  port.subspan(i * width, width));
  });
}

/// Sequences may share an input, so one thread adds up its gradient.
void OperandPorts::addGradient(std::span<const float> port, float *tensor) const {
  size_t width = layout.width();
  requireSize(port.size(), rows.size() * width);
  for (size_t i = 0; i < rows.size(); ++i)
    layout.forEachRun(rows[i].sequence, rows[i].index * width, width,
                      [&](size_t place, size_t done, size_t size) {
                        for (size_t k = 0; k < size; ++k)
                          tensor[place + k] += port[i * width + done + k];
                      });
}

} // namespace kiln
