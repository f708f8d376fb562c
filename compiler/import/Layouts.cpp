// Gives each combination of a length and static axes a row space, and moves values between layouts.

#include "compiler/import/Emitter.h"

using namespace mlir;

namespace kiln::aten {

Axes Layout::axes() const {
  Axes all = rows;
  for (const Axes &dim : features)
    llvm::append_range(all, dim);
  return all;
}

Layout::Kind Stored::kind() const {
  graph::RowsAttr rows = graph::getRows(value.getType());
  return !rows ? Layout::Shared : rows.getFixed() ? Layout::Fixed : Layout::Sequences;
}

void Emitter::moveTo(const Node &next) {
  node = &next;
  path = next.path.empty() ? rootPath : next.path;
  b.setLoc(NameLoc::get(b.getStringAttr(path)));
}

std::string Emitter::describeNode() const {
  return fmt::format("{:.80} in {:.200}{}", node->target, path,
                     node->line.empty() ? "" : fmt::format(" ({:.300})", node->line));
}

Value Emitter::place(Value value, OpKind kind, StringRef other) {
  Operation *op = value.getDefiningOp();
  if (!other.empty())
    op->setLoc(NameLoc::get(b.getStringAttr(other)));
  placed.insert(op);
  b.place(op, {other.empty() ? path : other.str(), kind});
  return value;
}

Value Emitter::placeOutput(Value value, OpKind kind) {
  placed.insert(value.getDefiningOp());
  return b.placeOutput(value.getDefiningOp(), {path, kind});
}

void Emitter::notePadding(std::string_view reason) {
  if (findings.paddingReason.empty())
    findings.paddingReason = fmt::format("{} {}", describeNode(), reason);
}

graph::RowsAttr Emitter::getSpace(Layout::Kind kind, ArrayRef<Axis> rows) {
  Axes lengths = lengthsOf(rows);
  if (lengths.size() > 1 || (lengths.size() == 1 && !rows[0].isLength()))
    throw badInput("it uses a tensor with two lengths as only attention can");
  int64_t multiplier = count(without(rows, lengths));
  if (multiplier == 0)
    throw badInput("a tensor is empty");
  if (kind == Layout::Fixed)
    return graph::RowsAttr::get(b.getContext(), fmt::format("fixed_{}", multiplier), multiplier,
                                /*first=*/-1, /*fixed=*/true);
  Extent length = lengths.empty() ? Extent{.divisor = 0} : lengths[0].extent;
  graph::RowsAttr base = lengths.empty() ? b.getSequenceRows() : b.getTokenRows();
  std::string name = base.getName().str();
  int64_t bound = base.getBound();
  if (length.offset != 0) {
    name += fmt::format("_{}_{}", length.offset > 0 ? "plus" : "minus", std::abs(length.offset));
    bound += std::max<int64_t>(length.offset, 0) * b.getSequenceRows().getBound();
  }
  if (length.divisor > 1) {
    name += fmt::format("_over_{}", length.divisor);
    bound = std::max<int64_t>(bound / length.divisor, 1);
  }
  if (multiplier > 1)
    name += fmt::format("_times_{}", multiplier);
  if (name == base.getName())
    return base;
  if (static_cast<double>(bound) * static_cast<double>(multiplier) > INT32_MAX ||
      std::max(std::abs(length.offset), length.divisor) > INT32_MAX)
    throw badInput("a tensor would have more than {} rows", INT32_MAX);
  b.getInterface().sequenceRows[name] =
      pef::SequenceRows(length.offset, length.divisor, multiplier);
  return graph::RowsAttr::get(b.getContext(), name, bound * multiplier);
}

Value Emitter::describeSpace(graph::RowsAttr space, pef::PortRole role) {
  std::string port = fmt::format("{}.{}", pef::nameOf(role), space.getName().str());
  b.getInterface().ports[port] = {role, space.getName().str()};
  bool isSpans = role == pef::PortRole::SpaceSpans;
  return b.getInput(port, isSpans ? graph::getRowsType(b.getSequenceRows(), 2, b.getI32Type())
                                  : graph::getRowsType(space, {}, b.getI32Type()));
}

RankedTensorType Emitter::getType(const Layout &layout) {
  if (count(layout.axes()) == 0)
    throw badInput("a tensor is empty");
  auto shape = llvm::map_to_vector(layout.features, [&](const Axes &dim) { return count(dim); });
  if (layout.kind == Layout::Shared)
    return RankedTensorType::get(shape, b.getF32Type());
  return graph::getRowsType(getSpace(layout.kind, layout.rows), shape, b.getF32Type());
}

Axes Emitter::getRowAxes(const Stored &stored) const {
  if (stored.kind() == Layout::Shared)
    return {};
  auto type = cast<RankedTensorType>(stored.value.getType());
  int64_t width = ShapedType::getNumElements(type.getShape().drop_front());
  size_t least = !stored.axes.empty() && stored.axes[0].isLength() ? 1 : 0;
  for (size_t rows = least; rows <= stored.axes.size(); ++rows)
    if (count(ArrayRef(stored.axes).drop_front(rows)) == width)
      return Axes(ArrayRef(stored.axes).take_front(rows));
  return Axes(ArrayRef(stored.axes).take_front(least));
}

size_t Emitter::findLargest(ArrayRef<Stored> values) const {
  auto getRank = [&](const Stored &one) {
    return std::pair(one.kind() == Layout::Sequences, count(one.axes));
  };
  return std::ranges::max_element(values, {}, getRank) - values.begin();
}

Value Emitter::reshape(Value value, Type type) {
  return value.getType() == type ? value : b.createOrFold<graph::ReshapeOp>(type, value);
}

/// Cuts `from` into the longest runs that are also consecutive in `to`.
static SmallVector<Axes> findRuns(ArrayRef<Axis> from, ArrayRef<Axis> to) {
  SmallVector<Axes> runs;
  for (Axis axis : from) {
    const Axis *found = llvm::find(to, axis);
    if (runs.empty() || found == to.begin() || found[-1] != runs.back().back())
      runs.emplace_back();
    runs.back().push_back(axis);
  }
  return runs;
}

Value Emitter::arrange(Stored stored, const Layout &layout) {
  RankedTensorType type = getType(layout);
  Axes wanted = layout.axes(), length = lengthsOf(layout.rows);
  bool isPerSequence = stored.kind() == Layout::Sequences;
  Axes own = lengthsOf(ArrayRef(stored.axes).take_front(isPerSequence ? 1 : 0));
  if (!without(stored.axes, wanted).empty() || (!own.empty() && own != length) ||
      (isPerSequence && layout.kind != Layout::Sequences))
    throw badInput("it needs a tensor in an order that Kiln cannot give it");

  if (layout.kind == Layout::Sequences && !isPerSequence) {
    Axes rows(ArrayRef(layout.rows).take_until([&](Axis axis) {
      return llvm::is_contained(stored.axes, axis);
    }));
    Axes rest = without(wanted, rows);
    SmallVector<Axes> features(rest.empty() ? 0 : 1, rest);
    Value row = arrange(stored, {Layout::Shared, {}, features});
    return reshape(graph::map(b, getType({layout.kind, rows, features}), row, graph::itself), type);
  }
  if (own != length) {
    Value table = reshape(stored.value, getType({layout.kind, {}, {stored.axes}}));
    Value owners = describeSpace(getSpace(layout.kind, length), pef::PortRole::SpaceSequenceIds);
    stored = {graph::GatherOp::create(b, getType({layout.kind, length, {stored.axes}}), table,
                                      owners, /*padding_row=*/nullptr),
              join(length, stored.axes)};
  }

  // The rows that both have in common stay rows, so that no reshape is needed for them.
  Layout::Kind kind = isPerSequence ? Layout::Sequences : Layout::Shared;
  Axes rows = isPerSequence ? getRowAxes(stored) : Axes();
  rows.erase(std::ranges::mismatch(rows, layout.rows).in1, rows.end());
  Axes from = without(stored.axes, rows), to = without(wanted, rows);
  auto view = [&](SmallVector<Axes> features) {
    llvm::erase(features, Axes());
    return getType({kind, rows, features});
  };
  Value value = stored.value;
  if (Axes missing = without(to, from); !missing.empty()) {
    SmallVector<Axes> wide =
        isPerSequence ? SmallVector<Axes>{from, missing} : SmallVector<Axes>{missing, from};
    value = graph::map(b, view(wide), reshape(value, view({from})), graph::itself);
    from = join(wide[0], wide[1]);
  }
  if (from != to) {
    SmallVector<Axes> before = findRuns(from, to), after = findRuns(to, from);
    SmallVector<int64_t> order(isPerSequence ? 1 : 0, 0);
    for (const Axes &run : after)
      order.push_back(llvm::find(before, run) - before.begin() + (isPerSequence ? 1 : 0));
    value = graph::TransposeOp::create(b, view(after), reshape(value, view(before)), order);
  }
  return reshape(value, type);
}

} // namespace kiln::aten
