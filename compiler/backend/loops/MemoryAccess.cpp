// A kernel's loads and stores. On a target without bf16 conversions, a bf16 value is handled as the
// upper 16 bits of an fp32 value.
#include "compiler/backend/loops/LoopBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace kiln::loops {

static Type shapedLike(Value model, Type element) {
  auto vector = dyn_cast<VectorType>(model.getType());
  return vector ? vector.clone(element) : element;
}

Pointer Pointer::operator+(Expr elements) const {
  ImplicitLocOpBuilder &b = address.getBuilder();
  Expr offset = elements.convert(b.getI64Type());
  Value index = offset.isLiteral() ? offset.materialize(b, b.getI64Type()) : offset.value();
  Value moved = LLVM::GEPOp::create(b, shapedLike(index, address.value().getType()), element,
                                    address.value(), index);
  return {{b, moved}, element};
}

Type LoopBuilder::getStoredType(Type element) { return element.isBF16() ? getI16Type() : element; }

Expr LoopBuilder::fromStored(Value stored, Type element) {
  if (!element.isBF16())
    return isa<FloatType>(element) ? Expr(*this, stored).convert(getF32Type())
                                   : Expr(*this, stored);
  Expr bits(*this, arith::ExtUIOp::create(*this, shapedLike(stored, getI32Type()), stored));
  return (bits << 16).bitcast(getF32Type());
}

Value LoopBuilder::toStored(Expr value, Type element, std::optional<int64_t> width) {
  Type type = isa<FloatType>(element) ? getF32Type() : element;
  value = {*this, value.materialize(*this, width ? VectorType::get(*width, type) : type)};
  if (!element.isBF16())
    return value.convert(element).value();
  Value upper = (value.bitcast(getI32Type()) >> 16).value();
  return arith::TruncIOp::create(*this, shapedLike(upper, getI16Type()), upper);
}

Expr LoopBuilder::round(Expr value, Type element) {
  if (!element.isBF16())
    return value.convert(element).convert(getF32Type());
  if (roundsBf16 && value.isVector())
    return fromStored(value.convert(element).bitcast(getI16Type()).value(), element);
  Expr bits = value.bitcast(getI32Type());
  Expr odd = (bits >> 16) & 1;
  Expr rounded = ((bits + 0x7FFF + odd) & -0x10000).bitcast(getF32Type());
  return select(equal(value, value), rounded, std::numeric_limits<double>::quiet_NaN());
}

Pointer LoopBuilder::createTable(ElementsAttr values) {
  Type element = values.getElementType();
  LLVM::GlobalOp &table = tables[values];
  if (!table) {
    OpBuilder detached(getContext());
    table = LLVM::GlobalOp::create(
        detached, getLoc(), LLVM::LLVMArrayType::get(element, values.getNumElements()),
        /*isConstant=*/true, LLVM::Linkage::Internal, "table", values, sizeof(int32_t), tableSpace);
    SymbolTable(symbolOwner).insert(table, symbolOwner->getRegion(0).front().begin());
  }
  return {{*this, LLVM::AddressOfOp::create(*this, table)}, element};
}

Expr LoopBuilder::load(Pointer pointer) {
  Type type = getStoredType(pointer.element);
  return fromStored(
      LLVM::LoadOp::create(*this, type, pointer.address.value(), pointer.getElementBytes()),
      pointer.element);
}

Expr LoopBuilder::load(Pointer row, const Lanes &lanes) {
  auto type = VectorType::get(lanes.width, getStoredType(row.element));
  Value address = (row + lanes.first).address.value();
  unsigned alignment = row.getElementBytes();
  if (!lanes.mask)
    return fromStored(LLVM::LoadOp::create(*this, type, address, alignment), row.element);
  Value zeros = Expr(0).materialize(*this, type);
  return fromStored(
      LLVM::MaskedLoadOp::create(*this, type, address, lanes.mask->value(), zeros, alignment),
      row.element);
}

Expr LoopBuilder::gather(Pointer base, Expr offsets, const Lanes &lanes) {
  auto type = VectorType::get(lanes.width, getStoredType(base.element));
  Value mask = lanes.mask.value_or(-1).materialize(*this, type.clone(getI1Type()));
  Value zeros = Expr(0).materialize(*this, type);
  return fromStored(LLVM::masked_gather::create(*this, type, (base + offsets).address.value(), mask,
                                                zeros, base.getElementBytes()),
                    base.element);
}

void LoopBuilder::store(Pointer pointer, Expr value) {
  LLVM::StoreOp::create(*this, toStored(value, pointer.element, {}), pointer.address.value());
}

void LoopBuilder::store(Pointer row, const Lanes &lanes, Expr value) {
  Value stored = toStored(value, row.element, lanes.width);
  Value address = (row + lanes.first).address.value();
  unsigned alignment = row.getElementBytes();
  if (lanes.mask)
    LLVM::MaskedStoreOp::create(*this, stored, address, lanes.mask->value(), alignment);
  else
    LLVM::StoreOp::create(*this, stored, address, alignment);
}

} // namespace kiln::loops
