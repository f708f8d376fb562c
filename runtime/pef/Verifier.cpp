// Checks that a program's tables agree with each other, so that no later code has to.
#include "runtime/base/Error.h"
#include "runtime/pef/Format.h"
#include "runtime/pef/Sharding.h"
#include "runtime/pef/Signature.h"

#include <algorithm>
#include <set>
#include <utility>

namespace kiln::pef {
namespace {

class ProgramVerifier {
public:
  ProgramVerifier(const ProgramT &program, std::string_view source)
      : program(program), source(source) {}

  void verify() const {
    require(program.target && program.model && program.provenance, "the program", "",
            "lacks its target, model or provenance");
    require(program.sources && program.model->text, "the program", "",
            "lacks its sources or its text settings");
    require(!program.target->architecture.empty(), "the target", "", "has no architecture");
    require(!program.model->lora || !program.model->lora->modules.empty(), "the adapter", "",
            "has no module");
    require(isCuda(program) == (program.target->architecture == cudaFeature), "the target", "",
            "disagrees with the required features");
    require(program.arena_bytes <= maxStorageBytes && program.weights_bytes <= maxStorageBytes &&
                program.state_bytes <= maxStorageBytes && program.scratch_bytes <= maxScratchBytes,
            "the program", "", "plans more memory than the format's limits");
    require(program.state_bytes == 0 || isTraining(program) || !program.caches.empty(),
            "the program", "", "has state but is not for training");
    require(program.loss_scaling <= LossScaling::MAX && program.train_batch_size > 0 &&
                program.eval_batch_size > 0,
            "the program", "", "has an unknown loss scaling or a batch size of zero");
    uint64_t ranks = uint64_t{program.tensor_ranks} * program.data_ranks;
    require(ranks > 0 && ranks <= maxRanks &&
                (ranks > 1) == (std::ranges::count(program.required_features, meshFeature) > 0),
            "the program", "", "has an impossible mesh");
    verifyRenamings();
    for (const auto &space : program.spaces)
      verify(*space);
    for (const auto &buffer : program.buffers)
      verify(*buffer);
    for (const auto &entry : program.entry_points)
      verify(*entry);
    for (const auto &parameter : program.parameters)
      verify(*parameter);
    for (const auto &cache : program.caches)
      verify(*cache);
    verify(*program.model);
    require(areRolesValid(program.entry_points), "the program", "",
            "has an entry point whose role is unknown or repeated");
  }

private:
  void require(bool holds, std::string_view kind, std::string_view name,
               std::string_view fault) const {
    if (!holds)
      throw badInput("{} is not valid: {}{} {}; compile it again", source, kind,
                     name.empty() ? "" : fmt::format(" '{}'", name), fault);
  }

  template <typename T>
  static bool indexes(int64_t index, const Tables<T> &tables) {
    return index >= 0 && static_cast<uint64_t>(index) < tables.size();
  }

  /// Each renaming may multiply the number of tensors.
  void verifyRenamings() const {
    constexpr size_t maxNames = 32;
    size_t names = 0;
    for (const auto &renaming : program.model->renamings)
      names += std::max<size_t>(renaming->names.size(), 1);
    require(names <= maxNames, "the model", "", "has too many renamings");
  }

  void verify(const RowSpaceT &space) const {
    require(space.parent == -1 || (indexes(space.parent, program.spaces) &&
                                   program.spaces[space.parent]->parent == -1),
            "row space", space.name, "is a window on no row space, or on another window");
    require(!space.count || (space.parent == -1 && space.count->divisor() > 0 &&
                             space.count->input() <= InputSize::MAX),
            "row space", space.name, "has an impossible formula for its count");
  }

  static bool mayRepeat(EntryRole role) { return role == EntryRole::None; }
  static bool mayRepeat(PortRole role) {
    return role == PortRole::None || describesSpace(role) || belongsToOperand(role);
  }

  template <typename T>
  static bool areRolesValid(const Tables<T> &tables) {
    using Role = decltype(T::role);
    std::set<Role> seen;
    return std::ranges::all_of(tables, [&](const auto &table) {
      return mayRepeat(table->role) ||
             (table->role <= Role::MAX && seen.insert(table->role).second);
    });
  }

  void verify(const CacheT &cache) const {
    auto isCacheBuffer = [&](uint32_t index) {
      if (!indexes(index, program.buffers))
        return false;
      const BufferT &buffer = *program.buffers[index];
      return buffer.storage == Storage::State && buffer.type == ElementType::F32 &&
             buffer.shape.size() == 2 &&
             std::cmp_equal(buffer.shape[0], uint64_t{cache.slots} * cache.positions);
    };
    require(cache.kind <= CacheKind::MAX && cache.slots > 0 && cache.positions > 0 &&
                cache.slots == program.caches.front()->slots &&
                cache.positions == findCache(program, cache.kind)->positions &&
                isCacheBuffer(cache.keys) && isCacheBuffer(cache.values),
            "a cache", "", "does not match its buffers or the other caches");
  }

  void verify(const ModelT &model) const {
    require(model.label_kind <= LabelKind::MAX && model.first_position <= model.positions,
            "the model", "", "has an unknown kind of label or an impossible first position");
    if (!model.signal)
      return;
    const SignalInputT &signal = *model.signal;
    auto isSize = [](uint32_t size) { return size > 0 && size <= 1 << 16; };
    auto isArea = [&](const std::vector<uint32_t> &sizes) {
      return sizes.size() == 2 && std::ranges::all_of(sizes, isSize);
    };
    require(signal.kind <= SignalKind::MAX && isSize(signal.channels) &&
                (signal.kind == SignalKind::Image
                     ? isArea(signal.image_size) && isArea(signal.patch_size)
                     : signal.stride > 0 && signal.receptive_field > 0),
            "the model", "", "has an impossible image or audio input");
  }

  void verify(const BufferT &buffer) const {
    auto check = [&](bool holds, std::string_view fault) {
      require(holds, "buffer", buffer.name, fault);
    };
    check(buffer.storage <= Storage::MAX && buffer.type <= ElementType::MAX,
          "has an unknown storage or element type");
    check(buffer.space == -1 || indexes(buffer.space, program.spaces), "names no row space");
    check(elementCount(buffer.shape).has_value(), "has an impossible shape");
    if (buffer.storage == Storage::Checkpoint)
      return check(buffer.size <= maxStorageBytes, "is larger than the format's limit");
    uint64_t limit = buffer.storage == Storage::Arena   ? program.arena_bytes
                     : buffer.storage == Storage::State ? program.state_bytes
                                                        : program.weights_bytes;
    check(fitsWithin(buffer.offset, buffer.size, limit), "lies outside its storage");
    check(buffer.offset % elementBytes(buffer.type) == 0, "is not aligned");
  }

  void verify(const PortT &port) const {
    require(indexes(port.buffer, program.buffers), "port", port.name, "names no buffer");
    const BufferT &buffer = *program.buffers[port.buffer];
    require(buffer.storage == Storage::Arena, "port", port.name, "is not in the arena");
    require(port.role != PortRole::RowCount || indexes(port.counted_space, program.spaces), "port",
            port.name, "counts no row space");
    uint64_t rows = buffer.space < 0 ? 1 : program.spaces[buffer.space]->bound;
    uint64_t rowBytes = *elementCount(buffer.shape) * elementBytes(buffer.type);
    require(rows == 0 || rowBytes <= buffer.size / rows, "port", port.name,
            "is larger than its buffer");
  }

  void verify(const EntryPointT &entry) const {
    auto check = [&](bool holds, std::string_view fault) {
      require(holds, "entry point", entry.name, fault);
    };
    for (const Tables<PortT> *ports : {&entry.inputs, &entry.outputs}) {
      check(areRolesValid(*ports), "has a port whose role is unknown or repeated");
      for (const auto &port : *ports)
        verify(*port);
    }
    for (const auto &launch : entry.launches) {
      check(launch->collective || indexes(launch->kernel, program.kernels),
            "launches a kernel that does not exist");
      check(launch->skip_if_empty == -1 || indexes(launch->skip_if_empty, program.spaces),
            "makes a launch depend on an unknown row space");
      for (const Argument &argument : launch->arguments) {
        check(argument.kind() <= ArgumentKind::MAX, "passes an unknown kind of argument");
        if (argument.kind() == ArgumentKind::Rows)
          check(indexes(argument.value(), program.spaces), "passes an unknown row space");
        if (argument.kind() == ArgumentKind::Buffer)
          check(indexes(argument.value(), program.buffers), "passes an unknown buffer");
      }
      check(!launch->work || isValid(*launch->work, *launch), "has a launch of impossible work");
      if (launch->collective) {
        std::string_view fault = findCollectiveError(program, *launch);
        check(fault.empty(), fault);
      }
    }
  }

  bool isValid(const WorkT &work, const LaunchT &launch) const {
    auto isSpaceOrNone = [&](int space) { return space == -1 || indexes(space, program.spaces); };
    return work.kind <= WorkKind::MAX && isSpaceOrNone(work.space) &&
           work.owners <= launch.modules.size() &&
           std::ranges::all_of(work.lookups, [&](const Lookup &lookup) {
             return lookup.argument() < launch.arguments.size() && isSpaceOrNone(lookup.space());
           });
  }

  /// Whether training neither changes nor saves the parameter.
  bool isConstant(const ParameterT &parameter) const {
    const LoraT *lora = program.model->lora.get();
    return lora && !isInAdapter(parameter.name, *lora);
  }

  void verify(const ParameterT &parameter) const {
    auto check = [&](bool holds, std::string_view fault) {
      require(holds, "parameter", parameter.name, fault);
    };
    check(indexes(parameter.buffer, program.buffers), "names no buffer");
    const BufferT &buffer = *program.buffers[parameter.buffer];
    check(buffer.storage == Storage::Checkpoint, "is not in a Checkpoint buffer");
    check(elementCount(parameter.shape) && parameter.split_dimension >= -1 &&
              parameter.split_dimension < std::ssize(parameter.shape),
          "has an impossible shape");
    uint64_t count = *elementCount(shardShape(program, parameter));
    check(fitsWithin(parameter.first_element, count, buffer.size / sizeof(float)),
          "lies outside its buffer");
    check(parameter.initializer <= Initializer::MAX, "has an unknown initializer");
    check(parameter.zero_row == -1 || (parameter.zero_row >= 0 && !parameter.shape.empty() &&
                                       parameter.zero_row < parameter.shape.front()),
          "has a zero row outside its shape");

    auto liesIn = [&](int32_t index, Storage storage, uint64_t holders = 1) {
      const BufferT *holder =
          indexes(index, program.buffers) ? program.buffers[index].get() : nullptr;
      return holder && holder->storage == storage && holder->type == ElementType::F32 &&
             fitsWithin(parameter.first_element, count, holder->size / sizeof(float) * holders);
    };
    check(parameter.cutoff == 0 || (parameter.cutoff >= minCutoff && parameter.deviation >= 0),
          "has an initializer that is cut off too soon");
    bool isTrained = parameter.gradient != -1;
    bool needsMaster = isTraining(program) && (isTrained || !isConstant(parameter));
    check(parameter.master == -1
              ? !needsMaster
              : isTraining(program) && liesIn(parameter.master, Storage::Weights),
          "has its master copy out of place");
    uint64_t holders = hasShardedMoments(program, parameter) ? program.data_ranks : 1;
    check(!isTrained || liesIn(parameter.gradient, Storage::State),
          "has its gradient out of place");
    for (int32_t index : {parameter.first_moment, parameter.second_moment})
      check(isTrained && !isAutograd(program) ? liesIn(index, Storage::State, holders)
                                              : index == -1,
            "has its moments out of place");
  }

  const ProgramT &program;
  std::string_view source;
};

} // namespace

void verifyProgram(const ProgramT &program, std::string_view source) {
  ProgramVerifier(program, source).verify();
  verifySignature(program, source);
  if (isCuda(program))
    verifyGpuLaunches(program, source);
}

} // namespace kiln::pef
