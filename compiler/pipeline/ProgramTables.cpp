// Each plan op becomes one table of the schema.
#include "compiler/pipeline/ProgramTables.h"

#include "compiler/pipeline/KernelWork.h"
#include "dialects/graph/Annotations.h"
#include "runtime/base/Error.h"
#include "runtime/pef/Sharding.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace kiln {
namespace {

template <typename T>
T &appendTable(pef::Tables<T> &tables) {
  return *tables.emplace_back(std::make_unique<T>());
}

pef::ElementType toElementType(Type element) {
  if (element.isBF16())
    return pef::ElementType::BF16;
  if (element.isF16())
    return pef::ElementType::F16;
  if (element.isInteger(8))
    return pef::ElementType::I8;
  if (element.isInteger(16))
    return pef::ElementType::I16;
  return element.isF32() ? pef::ElementType::F32 : pef::ElementType::I32;
}

/// The row spaces that every front end and the passes share.
pef::InputSize getStandardInputSize(StringRef space) {
  return llvm::StringSwitch<pef::InputSize>(space)
      .Case("sequences", pef::InputSize::Sequences)
      .Case("tokens", pef::InputSize::Tokens)
      .Case("positions", pef::InputSize::PaddedTokens)
      .Case("labelled", pef::InputSize::LabelledTokens)
      .Case("last_call", pef::InputSize::IsLastMicroBatch)
      .Default(pef::InputSize::None);
}

class Tabulator {
public:
  Tabulator(const GraphInterface &interface, graph::MeshAttr mesh)
      : interface(interface), context(mesh.getContext()) {
    program.tensor_ranks = mesh.getTensor();
    program.data_ranks = mesh.getData();
    program.shards_optimizer = mesh.getShardOptimizer();
    for (const pef::ParameterT &parameter : interface.parameters) {
      program.parameters.push_back(std::make_unique<pef::ParameterT>(parameter));
      parameterNamed[parameter.name] = program.parameters.back().get();
    }
  }

  void add(plan::GlobalOp global) {
    auto index = static_cast<int32_t>(program.buffers.size());
    globals[global.getSymName()] = index;
    pef::BufferT &buffer = addBuffer(global.getType(), global.getOffset().value_or(0));
    buffer.name = global.getSymName();
    if (global.getStorage() == plan::Storage::Checkpoint) {
      buffer.storage = pef::Storage::Checkpoint;
    } else {
      bool isState = global.getStorage() == plan::Storage::State;
      buffer.storage = isState ? pef::Storage::State : pef::Storage::Weights;
      uint64_t &bytes = isState ? program.state_bytes : program.weights_bytes;
      bytes = std::max(bytes, buffer.offset + buffer.size);
    }
    if (global.getParts())
      assignParts(global, index);
  }

  void add(plan::KernelOp op) {
    kernels[op.getSymName()] = {static_cast<uint32_t>(program.kernels.size()), measureKernel(op)};
    appendTable(program.kernels).name = op.getSymName();
  }

  void add(plan::EntryOp op) {
    pef::EntryPointT &entry = appendTable(program.entry_points);
    entry.name = op.getSymName();
    entry.role = static_cast<pef::EntryRole>(graph::getEntryRole(op));
    program.arena_bytes = std::max(program.arena_bytes, *op.getArena());
    llvm::StringMap<int> labelCounts;
    for (plan::AllocOp alloc : op.getOps<plan::AllocOp>()) {
      uint32_t index = program.buffers.size();
      allocations[alloc] = index;
      pef::BufferT &buffer = addBuffer(alloc.getType().getTensor(), *alloc.getOffset());
      if (StringAttr label = graph::getLabel(alloc)) {
        int count = ++labelCounts[label];
        buffer.name = label.str() + (count > 1 ? "#" + std::to_string(count) : "");
      }
      addPort(entry.inputs, alloc.getInput(), index);
      addPort(entry.outputs, alloc.getOutput(), index);
    }
    // The runtime takes the main result from the first output, whichever is written first.
    for (pef::PortRole lesser : {pef::PortRole::Embedding, pef::PortRole::UnnormalizedEmbedding})
      if (std::optional<size_t> port = pef::indexOf(entry.outputs, lesser))
        std::swap(entry.outputs[*port], entry.outputs.back());
    for (Operation &step : *op.getBody()) {
      if (auto launch = dyn_cast<plan::LaunchOp>(step))
        describeLaunch(launch, appendTable(entry.launches));
      else if (auto collective = dyn_cast<plan::CollectiveOp>(step))
        describeCollective(collective, appendTable(entry.launches));
    }
    if (entry.role == pef::EntryRole::Autograd ||
        pef::findRole(entry.inputs, pef::PortRole::LossGradient))
      findBackwardPass(op, entry);
  }

  void add(const NamedCache &named) {
    pef::CacheT &cache = appendTable(program.caches) = named.table;
    cache.keys = globals.at(named.keys);
    cache.values = globals.at(named.values);
  }

  /// Call this last, when all row spaces are known.
  void linkRowCountPorts() {
    // The pass `unpad` may have replaced the padded space that the front end named.
    std::optional<size_t> counted = interface.countedSpace == "positions"
                                        ? pef::findTokenSpace(program)
                                        : findSpaceNamed(interface.countedSpace);
    for (const auto &entry : program.entry_points)
      if (std::optional<size_t> port = pef::indexOf(entry->inputs, pef::PortRole::RowCount))
        entry->inputs[*port]->counted_space = static_cast<int32_t>(*counted);
  }

  /// Call this after the entry points. It creates the spaces of an imported model that have no
  /// buffer.
  void linkSpacePorts() {
    if (interface.tokenBound == 0)
      return;
    requireSpace("tokens");
    requireSpace("sequences");
    for (const auto &entry : program.entry_points)
      for (const auto &port : entry->inputs)
        if (std::string name = interface.ports.lookup(port->name).space; !name.empty())
          port->counted_space = requireSpace(name);
  }

  pef::ProgramT program;

private:
  int32_t requireSpace(StringRef name) {
    if (std::optional<size_t> found = findSpaceNamed(name))
      return static_cast<int32_t>(*found);
    return getSpace(graph::RowsAttr::get(context, name, getMostRows(name)));
  }

  /// An upper bound on the rows of a space that has no buffer.
  int64_t getMostRows(StringRef name) const {
    int64_t sequences = interface.sequenceBound;
    auto own = interface.sequenceRows.find(name);
    if (own == interface.sequenceRows.end())
      return name == "sequences" ? sequences : interface.tokenBound;
    const pef::SequenceRows &rows = own->second;
    if (rows.divisor() == 0)
      return sequences * rows.multiplier();
    int64_t tokens = interface.tokenBound + sequences * std::max(rows.offset(), 0);
    return std::max<int64_t>(tokens / rows.divisor(), 1) * rows.multiplier();
  }

  /// The backward pass starts after the last launch that writes one of the module's outputs.
  void findBackwardPass(plan::EntryOp op, pef::EntryPointT &entry) const {
    auto isPort = [&](const pef::Tables<pef::PortT> &ports, Value buffer, bool isBackward) {
      auto found = allocations.find(buffer);
      return found != allocations.end() && llvm::any_of(ports, [&](const auto &port) {
               return port->buffer == found->second &&
                      pef::belongsToBackward(port->role) == isBackward;
             });
    };
    auto isOutput = [&](Value buffer) { return isPort(entry.outputs, buffer, false); };
    auto isGradient = [&](Value buffer) { return isPort(entry.inputs, buffer, true); };
    auto isLabelled = [](graph::RowsAttr rows) { return rows && rows.getName() == "labelled"; };

    auto steps = llvm::filter_to_vector(llvm::make_pointer_range(*op.getBody()),
                                        llvm::IsaPred<plan::LaunchOp, plan::CollectiveOp>);
    for (auto [index, step] : llvm::enumerate(steps))
      if (auto launch = dyn_cast<plan::LaunchOp>(step);
          launch && llvm::any_of(launch.getOutputs(), isOutput))
        entry.first_backward_launch = index + 1;
    steps.truncate(entry.first_backward_launch);
    llvm::erase_if(steps, llvm::IsaPred<plan::CollectiveOp>);
    for (auto launch : llvm::map_range(steps, llvm::CastTo<plan::LaunchOp>))
      if (llvm::any_of(launch.getOperands(), isGradient) ||
          llvm::any_of(plan::getRowSpaces(plan::getSignature(launch)), isLabelled) ||
          isLabelled(launch.getSkipIfEmpty().value_or(nullptr)))
        throw failure("the kernel {} needs the outputs' gradients, but it is launched before the "
                      "last output is written. This is a bug in Kiln",
                      launch.getKernel().str());
  }

  std::optional<size_t> findSpaceNamed(StringRef name) const {
    for (auto [index, space] : llvm::enumerate(program.spaces))
      if (space->name == name)
        return index;
    return std::nullopt;
  }

  void addPort(pef::Tables<pef::PortT> &ports, std::optional<StringRef> name,
               uint32_t buffer) const {
    if (!name)
      return;
    pef::PortT &port = appendTable(ports);
    port.name = *name;
    port.buffer = buffer;
    if (auto named = interface.ports.find(*name); named != interface.ports.end()) {
      port.role = named->second.role;
      port.operand = named->second.operand;
    } else {
      port.role = pef::roleNamed<pef::PortRole>(*name);
    }
  }

  void assignParts(plan::GlobalOp global, int32_t buffer) {
    // In the order of graph::Role.
    constexpr std::array roles{&pef::ParameterT::master, &pef::ParameterT::gradient,
                               &pef::ParameterT::first_moment, &pef::ParameterT::second_moment};
    uint64_t first = 0;
    for (StringRef part : global.getPartsAttr().getAsValueRange<StringAttr>()) {
      pef::ParameterT &parameter = *parameterNamed.at(part);
      if (std::optional<graph::Role> role = global.getRole())
        parameter.*roles[static_cast<size_t>(*role)] = buffer;
      else
        parameter.buffer = buffer;
      if (global.getSplit())
        parameter.split_dimension = *global.getSplit();
      parameter.first_element = first;
      first += ShapedType::getNumElements(pef::shardShape(program, parameter));
    }
  }

  int32_t getSpace(graph::RowsAttr rows) {
    if (auto found = spaces.find(rows); found != spaces.end())
      return found->second;
    pef::RowSpaceT &space = appendTable(program.spaces);
    space.name = rows.getName();
    space.bound = rows.getBound();
    if (rows.isWindow()) {
      // A window's rows are gathered from its parent's, so the parent is already known.
      space.parent = static_cast<int32_t>(*findSpaceNamed(space.name));
      space.first_row = rows.getFirst();
      space.name += "@" + std::to_string(space.first_row);
    } else if (rows.getFixed()) {
      space.count =
          std::make_unique<pef::RowCount>(pef::InputSize::None, space.bound, /*divisor=*/1);
      if (!llvm::is_contained(program.required_features, pef::fixedRowsFeature))
        program.required_features.emplace_back(pef::fixedRowsFeature);
    } else if (auto each = interface.sequenceRows.find(space.name);
               each != interface.sequenceRows.end()) {
      space.per_sequence = std::make_unique<pef::SequenceRows>(each->second);
    } else if (auto own = interface.rowCounts.find(space.name); own != interface.rowCounts.end()) {
      space.count = std::make_unique<pef::RowCount>(own->second);
    } else if (pef::InputSize size = getStandardInputSize(space.name);
               size != pef::InputSize::None) {
      space.count = std::make_unique<pef::RowCount>(size, /*offset=*/0, /*divisor=*/1);
    }
    return spaces[rows] = program.spaces.size() - 1;
  }

  pef::BufferT &addBuffer(RankedTensorType type, uint64_t offset) {
    pef::BufferT &buffer = appendTable(program.buffers);
    buffer.offset = offset;
    buffer.size = kernel::getByteSize(type);
    buffer.type = toElementType(type.getElementType());
    graph::RowsAttr rows = graph::getRows(type);
    buffer.space = rows ? getSpace(rows) : -1;
    buffer.shape = type.getShape().drop_front(rows ? 1 : 0).vec();
    return buffer;
  }

  pef::Argument toArgument(Value operand) const {
    if (auto constant = operand.getDefiningOp<arith::ConstantIntOp>())
      return {pef::ArgumentKind::Constant, constant.value()};
    if (auto rank = operand.getDefiningOp<graph::RankOp>())
      return {rank.getAxis() == graph::Axis::Tensor ? pef::ArgumentKind::TensorRank
                                                    : pef::ArgumentKind::DataRank,
              0};
    if (auto address = operand.getDefiningOp<plan::AddressOp>())
      return {pef::ArgumentKind::Buffer, globals.at(address.getGlobal())};
    return {pef::ArgumentKind::Buffer, allocations.at(operand)};
  }

  /// What a launch and a collective have in common.
  template <typename Op>
  void describeStep(Op op, double flops, pef::LaunchT &launch) {
    double bytes = 0;
    for (Value operand : op.getOperands()) {
      const pef::Argument &argument = launch.arguments.emplace_back(toArgument(operand));
      if (argument.kind() == pef::ArgumentKind::Buffer)
        bytes += program.buffers[argument.value()]->size;
    }
    for (StringRef path : graph::getModulePaths(op.getLoc()))
      launch.modules.push_back(path.str());
    if (std::optional<graph::RowsAttr> rows = op.getSkipIfEmpty())
      launch.skip_if_empty = getSpace(*rows);
    launch.cost = std::make_unique<pef::Cost>(flops, bytes);
  }

  void describeLaunch(plan::LaunchOp op, pef::LaunchT &launch) {
    const auto &[index, measured] = kernels.at(op.getKernel());
    launch.kernel = index;
    describeStep(op, measured.flops, launch);
    SmallVector<int32_t> used;
    for (graph::RowsAttr rows : plan::getRowSpaces(plan::getSignature(op)))
      launch.arguments.emplace_back(pef::ArgumentKind::Rows, used.emplace_back(getSpace(rows)));
    launch.work = std::make_unique<pef::WorkT>(getLaunchWork(measured, op, used));
  }

  void describeCollective(plan::CollectiveOp op, pef::LaunchT &launch) {
    describeStep(op, /*flops=*/0, launch);
    launch.collective = std::make_unique<pef::CollectiveT>();
    launch.collective->kind = static_cast<pef::CollectiveKind>(op.getKind());
    launch.collective->axis = static_cast<pef::MeshAxis>(op.getAxis());
    launch.collective->is_wait = op.getWait();
    launch.collective->dimension = op.getDimension();
  }

  const GraphInterface &interface;
  MLIRContext *context;
  llvm::StringMap<pef::ParameterT *> parameterNamed;
  llvm::StringMap<uint32_t> globals;
  /// Each kernel's index and work.
  llvm::StringMap<std::pair<uint32_t, KernelWork>> kernels;
  DenseMap<Value, uint32_t> allocations;
  DenseMap<graph::RowsAttr, int32_t> spaces;
};

} // namespace

pef::ProgramT tabulatePlan(ModuleOp plan, const GraphInterface &interface) {
  Tabulator tabulator(interface, graph::getMesh(plan));
  for (auto global : plan.getOps<plan::GlobalOp>())
    tabulator.add(global);
  for (auto kernel : plan.getOps<plan::KernelOp>())
    tabulator.add(kernel);
  for (auto entry : plan.getOps<plan::EntryOp>())
    tabulator.add(entry);
  for (const NamedCache &cache : interface.caches)
    tabulator.add(cache);
  tabulator.linkSpacePorts();
  tabulator.linkRowCountPorts();
  auto hasMaster = [](const auto &parameter) { return parameter->master >= 0; };
  if (llvm::any_of(tabulator.program.parameters, hasMaster))
    tabulator.program.required_features.emplace_back(pef::trainingFeature);
  if (pef::rankCount(tabulator.program) > 1)
    tabulator.program.required_features.emplace_back(pef::meshFeature);
  auto isInt16 = [](const auto &buffer) { return buffer->type == pef::ElementType::I16; };
  if (llvm::any_of(tabulator.program.buffers, isInt16))
    tabulator.program.required_features.emplace_back(pef::int16Feature);
  return std::move(tabulator.program);
}

} // namespace kiln
