// Runs the "bind" entry point, holding each checkpoint tensor only while a launch needs it.
#include "runtime/base/Error.h"
#include "runtime/device/Pages.h"
#include "runtime/device/Stream.h"
#include "runtime/pef/Sharding.h"

#include <map>

namespace kiln {
namespace {

/// A Checkpoint buffer: borrowed from the source if it can be, and otherwise a copy.
class StagedBuffer {
public:
  std::vector<const pef::ParameterT *> parameters;
  size_t lastLaunch = 0;

  const std::byte *acquire(uint64_t size, ParameterSource &source, Device &device) {
    if (address)
      return address;
    auto countOf = [&](const pef::ParameterT *parameter) {
      return *pef::elementCount(pef::shardShape(device.program(), *parameter));
    };
    if (parameters.size() == 1 && countOf(parameters[0]) * sizeof(float) == size)
      if (const float *elements = source.borrow(*parameters[0]))
        return address = reinterpret_cast<const std::byte *>(elements);
    copy = Pages(size);
    for (const pef::ParameterT *parameter : parameters) {
      float *first = reinterpret_cast<float *>(copy.data()) + parameter->first_element;
      source.read(*parameter, {first, countOf(parameter)}, device.pool());
    }
    return address = copy.data();
  }

  void release(ParameterSource &source) {
    for (const pef::ParameterT *parameter : parameters)
      source.release(*parameter);
    copy = Pages();
  }

private:
  const std::byte *address = nullptr;
  Pages copy;
};

std::vector<size_t> checkpointBuffersOf(const pef::LaunchT &launch, const pef::ProgramT &program) {
  std::vector<size_t> buffers;
  for (const pef::Argument &argument : launch.arguments)
    if (argument.kind() == pef::ArgumentKind::Buffer &&
        program.buffers[argument.value()]->storage == pef::Storage::Checkpoint)
      buffers.push_back(argument.value());
  return buffers;
}

} // namespace

void Device::bind(ParameterSource &source) {
  const pef::ProgramT &program = backend->program;
  std::optional<size_t> entry = pef::indexOf(program.entry_points, pef::EntryRole::Bind);
  if (!entry)
    throw badInput("the artifact has no 'bind' entry point, so it cannot take other weights");
  const pef::Tables<pef::LaunchT> &launches = program.entry_points[*entry]->launches;

  std::map<size_t, StagedBuffer> staged;
  for (const auto &parameter : program.parameters)
    staged[parameter->buffer].parameters.push_back(parameter.get());
  for (size_t i = 0; i < launches.size(); ++i)
    for (size_t buffer : checkpointBuffersOf(*launches[i], program))
      staged[buffer].lastLaunch = i;

  backend->reserveWeights();
  hasWeights = true;
  Stream stream(*this);
  for (size_t i = 0; i < launches.size(); ++i) {
    std::vector<size_t> buffers = checkpointBuffersOf(*launches[i], program);
    for (size_t buffer : buffers)
      stream.attach(buffer, staged[buffer].acquire(program.buffers[buffer]->size, source, *this));
    stream.launch(*entry, i, Parallelism::Pool);
    for (size_t buffer : buffers) {
      if (staged[buffer].lastLaunch != i)
        continue;
      stream.attach(buffer, nullptr);
      staged[buffer].release(source);
    }
  }
}

} // namespace kiln
