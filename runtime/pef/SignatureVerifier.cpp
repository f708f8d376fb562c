// Checks what only an imported model has, once every index in the other tables is known to be
// valid: its signature, its per-sequence row spaces, and their ports.
#include "runtime/base/Error.h"
#include "runtime/pef/Format.h"
#include "runtime/pef/Sharding.h"
#include "runtime/pef/Signature.h"

#include <set>

namespace kiln::pef {
namespace {

class SignatureVerifier {
public:
  SignatureVerifier(const ProgramT &program, std::string_view source)
      : program(program), signature(program.model->signature.get()), source(source) {}

  void verify() const {
    bool hasFeature = std::ranges::count(program.required_features, importedFeature) > 0;
    require(hasFeature == (signature != nullptr), "the model", "",
            "disagrees with the required features on whether it was imported");
    for (const auto &space : program.spaces)
      if (space->per_sequence)
        verify(*space, *space->per_sequence);
    if (signature)
      verifyOperands();
    for (const auto &entry : program.entry_points)
      verify(*entry);
  }

private:
  /// With these limits, no count of rows or elements in one sequence overflows 64 bits.
  static constexpr int64_t maxFactor = 1 << 24, maxRowElements = int64_t{1} << 32;
  static constexpr size_t maxOperands = 4096, maxRank = 16, maxAxes = 64;

  void require(bool holds, std::string_view kind, std::string_view name,
               std::string_view fault) const {
    if (!holds)
      throw badInput("{} is not valid: {}{} {}; compile it again", source, kind,
                     name.empty() ? "" : fmt::format(" '{:.80}'", name), fault);
  }

  static bool isFormula(int64_t offset, int64_t divisor) {
    return std::abs(offset) <= maxFactor && divisor <= maxFactor;
  }

  void verify(const RowSpaceT &space, const SequenceRows &rows) const {
    require(signature && !space.count && space.parent == -1 && rows.multiplier() > 0 &&
                rows.multiplier() <= maxFactor && isFormula(rows.offset(), rows.divisor()) &&
                space.bound <= INT32_MAX,
            "row space", space.name, "has an impossible formula for the rows of a sequence");
  }

  void verifyOperands() const {
    auto check = [&](bool holds, std::string_view fault) {
      require(holds, "the signature", "", fault);
    };
    const ModelT &model = *program.model;
    check(model.max_seq_length > 0 && model.max_seq_length <= maxFactor &&
              signature->excluded_lengths.size() % 2 == 0,
          "has impossible lengths");
    for (const Tables<OperandT> *operands : {&signature->inputs, &signature->outputs}) {
      check(operands->size() <= maxOperands, "has too many tensors");
      std::set<std::string_view> names;
      for (const auto &operand : *operands) {
        check(names.insert(operand->name).second, "has two tensors of one name");
        verify(*operand);
      }
    }
    check(signature->mask >= -1 && signature->real_value <= 1, "has an impossible mask");
    if (!isBareModule(model))
      return;
    check(!signature->outputs.empty() && !model.signal && !model.embedding &&
              model.labels.empty() && model.label_kind == LabelKind::None && program.caches.empty(),
          "has no output, or the settings of a task that the model lacks");
    check(signature->mask == -1 || (signature->mask < std::ssize(signature->inputs) &&
                                    isOneForEachToken(*signature->inputs[signature->mask])),
          "has an impossible mask");
    bool isBatched = hasAxis(*signature, AxisKind::Batch);
    for (const auto &output : signature->outputs)
      require(isBatched == (findAxis(*output, AxisKind::Batch) != nullptr), "output", output->name,
              "disagrees with the inputs on whether there is a batch");
  }

  static bool isOneForEachToken(const OperandT &operand) {
    const Axis *length = findAxis(operand, AxisKind::Length);
    return length && length->offset() == 0 && length->divisor() == 1 &&
           elementCount(shapeOf(operand, {})) == 1U;
  }

  void verify(const OperandT &operand) const {
    auto check = [&](bool holds) {
      require(holds, "tensor", operand.name, "has an impossible type or shape");
    };
    const std::vector<Axis> &axes = operand.axes;
    check(operand.type <= OperandType::MAX && operand.rank <= maxRank && axes.size() <= maxAxes);
    check(std::ranges::is_sorted(axes, {}, &Axis::dimension) &&
          std::ranges::count(axes, AxisKind::Batch, &Axis::kind) <= 1 &&
          std::ranges::count(axes, AxisKind::Length, &Axis::kind) <= 1);
    int64_t elements = 1;
    for (const Axis &axis : axes) {
      check(axis.kind() <= AxisKind::MAX && axis.dimension() < operand.rank);
      if (axis.kind() == AxisKind::Length)
        check(axis.divisor() > 0 && isFormula(axis.offset(), axis.divisor()));
      if (axis.kind() != AxisKind::Static)
        continue;
      check(axis.size() > 0 && axis.size() <= maxRowElements / elements);
      elements *= axis.size();
    }
  }

  void verify(const EntryPointT &entry) const {
    auto check = [&](bool holds, std::string_view fault) {
      require(holds, "entry point", entry.name, fault);
    };
    bool isAutograd = entry.role == EntryRole::Autograd, isBare = isBareModule(*program.model);
    bool hasHalves = isAutograd || findRole(entry.inputs, PortRole::LossGradient);
    check(entry.first_backward_launch <= (hasHalves ? entry.launches.size() : 0),
          "has its backward pass out of place");
    check(!isAutograd || (isBare && isTraining(program) && rankCount(program) == 1 &&
                          !findRole(program.entry_points, EntryRole::Update)),
          "does not suit the rest of the program");

    std::set<std::pair<PortRole, int32_t>> seen;
    for (const Tables<PortT> *ports : {&entry.inputs, &entry.outputs}) {
      for (const auto &port : *ports) {
        bool isInput = ports == &entry.inputs;
        if (describesSpace(port->role))
          verifySpacePort(*port, isInput);
        if (!belongsToOperand(port->role))
          continue;
        check(isBare && (isAutograd || !belongsToBackward(port->role)) &&
                  seen.emplace(port->role, port->operand).second,
              "has a port that is repeated or does not suit it");
        verifyOperandPort(entry, *port, isInput);
      }
    }
    auto listsRows = [](const auto &port) { return port->role == PortRole::GradientRows; };
    check(std::ranges::count_if(entry.inputs, listsRows) <= 1,
          "lists the rows of more than one gradient");
    if (isAutograd || (isBare && entry.role == EntryRole::Forward))
      for (size_t output = 0; output < signature->outputs.size(); ++output)
        check(seen.contains({PortRole::ModuleOutput, output}), "lacks an output of the signature");
  }

  void verifySpacePort(const PortT &port, bool isInput) const {
    require(signature && isInput && program.buffers[port.buffer]->type == ElementType::I32 &&
                port.counted_space >= 0 && port.counted_space < std::ssize(program.spaces) &&
                findSequenceRows(*program.spaces[port.counted_space]),
            "port", port.name, "describes no row space that is laid out by sequence");
  }

  void verifyOperandPort(const EntryPointT &entry, const PortT &port, bool isInput) const {
    auto check = [&](bool holds, std::string_view fault) {
      require(holds, "port", port.name, fault);
    };
    using enum PortRole;
    const BufferT &buffer = *program.buffers[port.buffer];
    bool isOfInput = port.role == ModuleInput || port.role == InputGradient;
    check(port.operand >= 0 &&
              port.operand < std::ssize(isOfInput ? signature->inputs : signature->outputs),
          "belongs to no tensor of the signature");
    check(isInput != (port.role == ModuleOutput || port.role == InputGradient) &&
              buffer.type == (port.role == GradientRows ? ElementType::I32 : ElementType::F32),
          "has the wrong type or direction");
    check(port.role != GradientRows || findOperandPort(entry, OutputGradient, port.operand),
          "lists the rows of no gradient");
  }

  const ProgramT &program;
  /// Null unless the model was imported.
  const SignatureT *signature;
  std::string_view source;
};

} // namespace

void verifySignature(const ProgramT &program, std::string_view source) {
  SignatureVerifier(program, source).verify();
}

} // namespace kiln::pef
