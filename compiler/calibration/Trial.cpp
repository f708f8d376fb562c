// Runs a trial artifact, and observes the inputs of its matmuls.
#include "compiler/calibration/Trial.h"

#include "runtime/base/Error.h"
#include "runtime/device/Stream.h"

namespace kiln {

static RunOptions getTrialOptions(const std::filesystem::path &path, const DataOptions &format) {
  RunOptions run;
  run.artifact = path;
  run.data = format;
  return run;
}

static Artifact openAndRemove(const std::filesystem::path &path) {
  Artifact artifact(path);
  std::filesystem::remove(path);
  return artifact;
}

Trial::Trial(const std::filesystem::path &path, const DataOptions &format)
    : runOptions(getTrialOptions(path, format)), artifact(openAndRemove(path)),
      model(artifact, runOptions, /*withTokenizer=*/true) {}

std::vector<std::string> Trial::listInt8Modules() const {
  std::vector<std::string> paths;
  for (const auto &module : artifact.program().provenance->modules)
    if (const pef::SettingT *precision = pef::findSetting(module->settings, "precision");
        precision && precision->value == R"("int8")")
      paths.push_back(module->path);
  return paths;
}

/// A matmul's left operand is its launch's first argument.
std::optional<LinearInput> Trial::findInput(const pef::LaunchT &launch) {
  const pef::ProgramT &program = artifact.program();
  if (!launch.work || launch.work->kind != pef::WorkKind::Matmul)
    return std::nullopt;
  size_t index = launch.arguments.front().value();
  const pef::BufferT &buffer = *program.buffers[index];
  if (buffer.type != pef::ElementType::F32 || buffer.space < 0)
    return std::nullopt;

  Stream &stream = model.mesh().stream();
  LinearInput input{.channels = static_cast<size_t>(buffer.shape.front())};
  input.elements = {reinterpret_cast<const float *>(stream.buffer(index).data()),
                    stream.rows()[buffer.space] * input.channels};
  for (const auto &module : program.provenance->modules)
    if (module->op == "linear" && std::ranges::count(launch.modules, module->path) > 0)
      input.modules.push_back(module->path);
  return input;
}

std::vector<float> Trial::run(std::span<const Sequence> sequences,
                              const std::function<void(const LinearInput &)> &observe) {
  constexpr pef::EntryRole role = pef::EntryRole::Forward;
  const pef::EntryPointT &entry = *pef::findRole(artifact.program().entry_points, role);
  Feed feed(artifact.program(), role);
  Stream &stream = model.mesh().stream();
  std::vector<float> outputs;
  while (!sequences.empty()) {
    MicroBatch batch;
    for (;
         !sequences.empty() && (batch.tokens == 0 || batch.hasRoomFor(sequences[0], feed.limits()));
         sequences = sequences.subspan(1))
      batch.add(sequences.front());
    feed.write(batch, stream);
    // No launch overwrites its own operands, so they are still there when it has ended.
    stream.call(role, Parallelism::Pool, [&](size_t launch) {
      if (std::optional<LinearInput> input = findInput(*entry.launches[launch]); input && observe)
        observe(*input);
    });
    std::span<const float> rows = stream.output<float>(role, entry.outputs.front()->role);
    outputs.insert(outputs.end(), rows.begin(), rows.end());
  }
  return outputs;
}

} // namespace kiln
