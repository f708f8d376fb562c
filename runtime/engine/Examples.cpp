// Computes the labels' loss weights, and writes the labels and dropout RNG keys with the tokens.
#include "runtime/engine/Examples.h"

#include "runtime/base/Error.h"
#include "runtime/device/Stream.h"

namespace kiln {

std::vector<Example> TrainingSet::batch(std::span<const size_t> indices, uint64_t epoch,
                                        uint64_t seed) const {
  std::vector<Example> examples;
  examples.reserve(indices.size());
  for (size_t index : indices)
    examples.push_back(example(index, epoch, seed));
  return examples;
}

LabelledFeed::LabelledFeed(const pef::ProgramT &program, pef::EntryRole entry,
                           std::vector<float> classWeights)
    : tokens(program, entry), entry(entry), kind(program.model->label_kind),
      classes(pef::classCountOf(*program.model)), classWeights(std::move(classWeights)) {}

float LabelledFeed::weightOfClass(int32_t label) const {
  return static_cast<size_t>(label) < classWeights.size() ? classWeights[label] : 1;
}

void LabelledFeed::check(const Example &example) const {
  tokens.check(example.sequence);
  checkLabels(example);
}

void LabelledFeed::checkLabels(const Example &example) const {
  size_t length = example.sequence.ids.size();
  size_t count = kind == LabelKind::Span    ? 2
                 : kind == LabelKind::Class ? 1
                 : kind == LabelKind::Token ? length
                                            : classes;
  size_t given = kind == LabelKind::Targets ? example.targets.size() : example.labels.size();
  if (given != count)
    throw badInput("the example has {} labels, but needs {}", given, count);
  size_t limit = kind == LabelKind::Span ? length : classes;
  for (int32_t label : example.labels)
    if (label != ignoredLabel && static_cast<uint32_t>(label) >= limit)
      throw badInput("the label {} is out of range: labels are 0 to {}, or {} to be ignored", label,
                     limit - 1, ignoredLabel);
}

LabelWeights LabelledFeed::computeLossWeights(std::span<const Example> batch, double scale) const {
  // A span's loss is half the mean over the starts and half the mean over the ends.
  size_t terms = kind == LabelKind::Span ? 2 : 1;
  std::array<double, 2> counts{};
  for (const Example &example : batch) {
    counts[0] += static_cast<double>(example.targets.size());
    for (size_t i = 0; i < example.labels.size(); ++i)
      counts[i % terms] += example.labels[i] == ignoredLabel ? 0 : weightOfClass(example.labels[i]);
  }
  auto weight = [&](double count) {
    return count > 0 ? static_cast<float>(scale / (static_cast<double>(terms) * count)) : 0;
  };
  return {weight(counts[0]), weight(counts[1])};
}

namespace {

/// The values for the label ports of one micro-batch.
struct LabelColumns {
  std::vector<int32_t> labels, rows;
  std::vector<float> targets, weights;

  void add(int32_t label, float weight, size_t row) {
    labels.push_back(label == ignoredLabel ? 0 : label);
    weights.push_back(label == ignoredLabel ? 0 : weight);
    rows.push_back(static_cast<int32_t>(row));
  }
};

} // namespace

template <typename T>
static void fillPort(Stream &stream, pef::EntryRole entry, pef::PortRole role,
                     const std::vector<T> &values) {
  std::span<T> port = stream.input<T>(entry, role);
  if (!port.empty() && port.size() != values.size())
    throw badInput("the artifact's port '{}' does not match its task; compile it again",
                   pef::nameOf(role));
  std::copy_n(values.begin(), port.size(), port.begin());
}

std::vector<size_t> LabelledFeed::writeSequences(const MicroBatch &micro,
                                                 std::span<const size_t> members, RngKey rngKey,
                                                 Stream &stream) const {
  std::vector<uint64_t> exampleKeys;
  std::vector<int32_t> tokenKeys, sequenceKeys;
  for (size_t i = 0; i < members.size(); ++i) {
    const Sequence &sequence = *micro.sequences[i];
    tokens.check(sequence);
    uint64_t key = exampleKeys.emplace_back(rngKey.ofExample(members[i]));
    sequenceKeys.push_back(static_cast<int32_t>(splitMix(key, 0)));
    for (size_t token = 0; token < (limits().padded ? micro.longest : sequence.ids.size()); ++token)
      tokenKeys.push_back(static_cast<int32_t>(splitMix(key, token)));
  }
  std::vector<size_t> firstRows = tokens.write(micro, stream, exampleKeys);
  fillPort(stream, entry, pef::PortRole::RngKeys, tokenKeys);
  fillPort(stream, entry, pef::PortRole::SequenceRngKeys, sequenceKeys);
  // No example has the index of these keys, which are the same in all micro-batches of a step.
  for (uint64_t row = 0; int32_t &key : stream.input<int32_t>(entry, pef::PortRole::SharedRngKeys))
    key = static_cast<int32_t>(splitMix(rngKey.ofExample(UINT32_MAX), row++));
  return firstRows;
}

void LabelledFeed::write(std::span<const Example> batch, std::span<const size_t> members,
                         LabelWeights weights, RngKey rngKey, Stream &stream) const {
  MicroBatch micro;
  for (size_t member : members) {
    checkLabels(batch[member]);
    micro.add(batch[member].sequence);
  }
  std::vector<size_t> firstRows = writeSequences(micro, members, rngKey, stream);

  // A smoothed label has a share in every class, so the code must weigh the classes itself.
  std::span<float> classPort = stream.input<float>(entry, pef::PortRole::ClassWeights);
  for (int32_t label = 0; float &weight : classPort)
    weight = weightOfClass(label++);
  LabelColumns columns;
  auto addLabel = [&](int32_t label, float weight, size_t row) {
    columns.add(label, classPort.empty() ? weight * weightOfClass(label) : weight, row);
  };
  for (size_t i = 0; i < members.size(); ++i) {
    const Example &example = batch[members[i]];
    size_t length = example.sequence.ids.size(), rows = limits().padded ? micro.longest : length;
    for (size_t token = 0; kind == LabelKind::Token && token < rows; ++token) {
      int32_t label = token < length ? example.labels[token] : ignoredLabel;
      if (label != ignoredLabel || !tokens.listsRows())
        addLabel(label, weights[0], firstRows[i] + token);
    }
    for (size_t term = 0; kind != LabelKind::Token && term < example.labels.size(); ++term)
      addLabel(example.labels[term], weights[term], firstRows[i]);
    for (float target : example.targets) {
      columns.targets.push_back(target);
      columns.weights.push_back(weights[0]);
    }
  }

  tokens.listRows(columns.rows, stream);
  fillPort(stream, entry, pef::PortRole::Labels, columns.labels);
  fillPort(stream, entry, pef::PortRole::LabelWeights, columns.weights);
  fillPort(stream, entry, pef::PortRole::Targets, columns.targets);
}

} // namespace kiln
