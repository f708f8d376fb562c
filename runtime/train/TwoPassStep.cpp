// Calls the two halves of the Accumulate entry point.
#include "runtime/train/TwoPassStep.h"

#include "runtime/base/Interrupts.h"
#include "runtime/engine/Packing.h"
#include "runtime/mesh/DeviceMesh.h"

#include <cmath>

namespace kiln {

static constexpr pef::EntryRole accumulation = pef::EntryRole::Accumulate;

static size_t findOutputWidth(const pef::ProgramT &program, const pef::EntryPointT &entry) {
  const pef::BufferT &gradient =
      *program.buffers[pef::findRole(entry.inputs, pef::PortRole::LossGradient)->buffer];
  auto isLikeGradient = [&](const pef::BufferT &buffer) {
    return buffer.space >= 0 &&
           buffer.space == pef::findSpace(program, pef::InputSize::Sequences) &&
           buffer.type == pef::ElementType::F32 && buffer.shape == gradient.shape;
  };
  if (entry.outputs.size() != 1 || !isLikeGradient(gradient) ||
      !isLikeGradient(*program.buffers[entry.outputs.front()->buffer]))
    throw badInput(
        "the artifact's port 'loss_gradient' does not match its output; compile it again");
  return *pef::elementCount(gradient.shape);
}

TwoPassStep::TwoPassStep(DeviceMesh &mesh, const LabelledFeed &feed, RngKey rngKey)
    : mesh(mesh), feed(feed), rngKey(rngKey),
      entry(*pef::findRole(mesh.program().entry_points, accumulation)),
      width(findOutputWidth(mesh.program(), entry)), keptRows(mesh.replicas()) {}

double TwoPassStep::accumulate(std::span<const Example> batch, const BatchLossFunction &loss,
                               double scale, bool isLast) {
  pack(batch);
  outputs.resize(sequences.size() * width);
  runForward();
  gradients.assign(outputs.size(), 0);
  double value = loss(batch, outputs, gradients, mesh.device().pool());
  for (float &gradient : gradients)
    gradient *= static_cast<float>(scale);
  runBackward(isLast);
  return value;
}

void TwoPassStep::pack(std::span<const Example> batch) {
  earlier += sequences.size();
  sequences.clear();
  for (size_t column = 0; column <= batch.front().companions.size(); ++column)
    for (const Example &example : batch)
      sequences.push_back(column == 0 ? &example.sequence : &example.companions[column - 1]);
  packings = packBatch(sequences, feed.limits(), mesh.replicas());
  // The last call all-reduces the gradients, so a replica without sequences must still make it.
  for (Packing &packing : packings)
    packing.resize(std::max<size_t>(packing.size(), 1));
}

void TwoPassStep::writeSequences(const Members &members, Stream &stream) const {
  InterruptDelay::throwIfInterrupted();
  MicroBatch micro;
  Members inStep;
  for (size_t member : members) {
    micro.add(*sequences[member]);
    inStep.push_back(earlier + member);
  }
  feed.writeSequences(micro, inStep, rngKey, stream);
}

void TwoPassStep::writeGradients(const Members &members, Stream &stream) const {
  std::span<float> port = stream.input<float>(accumulation, pef::PortRole::LossGradient);
  for (size_t i = 0; i < members.size(); ++i)
    std::copy_n(&gradients[members[i] * width], width, &port[i * width]);
}

void TwoPassStep::runForward() {
  std::vector<MeshCall> calls;
  for (size_t replica = 0; replica < packings.size(); ++replica) {
    for (const Members &members : packings[replica]) {
      auto write = [&, replica](Stream &stream) {
        writeSequences(members, stream);
        keptRows[replica].assign(stream.rows().begin(), stream.rows().end());
      };
      auto read = [&](const CallOutputs &ports) {
        for (size_t i = 0; i < members.size(); ++i)
          std::copy_n(&ports[0][i * width], width, &outputs[members[i] * width]);
      };
      calls.push_back({replica, write, read});
    }
  }
  mesh.call(accumulation, calls, CallPart::Forward);
}

/// All replicas must reach the all-reduce in the same round of calls.
void TwoPassStep::runBackward(bool isLast) {
  bool recomputes = std::ranges::any_of(packings, [](auto &packing) { return packing.size() > 1; });
  auto ignore = [](const CallOutputs &) {};
  std::vector<MeshCall> kept, recomputed;
  for (size_t replica = 0; replica < packings.size(); ++replica) {
    Packing &packing = packings[replica];
    auto writeKept = [&, replica, members = std::exchange(packing.back(), {})](Stream &stream) {
      for (size_t space = 0; space < keptRows[replica].size(); ++space)
        stream.setRows(space, keptRows[replica][space]);
      writeGradients(members, stream);
      stream.setSize(pef::InputSize::IsLastMicroBatch, isLast && !recomputes);
    };
    kept.push_back({replica, writeKept, ignore});
    if (packing.size() > 1)
      packing.pop_back();
    for (const Members &members : packing) {
      auto write = [&, endsStep = isLast && &members == &packing.back()](Stream &stream) {
        writeSequences(members, stream);
        writeGradients(members, stream);
        stream.setSize(pef::InputSize::IsLastMicroBatch, endsStep);
      };
      recomputed.push_back({replica, write, ignore});
    }
  }
  mesh.call(accumulation, kept, CallPart::Backward);
  if (recomputes)
    mesh.call(accumulation, recomputed);
}

double computeProbeLoss(std::span<const Example> /*batch*/, std::span<const float> outputs,
                        std::span<float> gradients, ThreadPool & /*pool*/) {
  double loss = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    gradients[i] = static_cast<float>(std::cos(i) / static_cast<double>(outputs.size()));
    loss += gradients[i] * outputs[i];
  }
  return loss;
}

} // namespace kiln
