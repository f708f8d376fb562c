// Builds the argument struct on the stack. LLVM removes it once the callee is inlined.
#include "compiler/backend/cuda/DeviceCall.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace kiln::cuda {

Format getFormat(Type element) {
  return element.isBF16() ? Format::Bf16 : element.isF16() ? Format::F16 : Format::F32;
}

DeviceCall &DeviceCall::addInt(Expr value) {
  fields.push_back(value.convert(b.getI32Type()).materialize(b, b.getI32Type()));
  return *this;
}

DeviceCall &DeviceCall::addFloat(double value) {
  fields.push_back(Expr(value).materialize(b, b.getF32Type()));
  return *this;
}

DeviceCall &DeviceCall::addAddress(Value address) {
  Type generic = LLVM::LLVMPointerType::get(b.getContext());
  if (!address) {
    fields.push_back(LLVM::ZeroOp::create(b, generic));
    return *this;
  }
  if (address.getType() != generic)
    address = LLVM::AddrSpaceCastOp::create(b, generic, address);
  // This turns the callee's tests for an absent operand into constants.
  LLVM::AssumeOp::create(b, LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, address,
                                                 LLVM::ZeroOp::create(b, generic)));
  fields.push_back(address);
  return *this;
}

DeviceCall &DeviceCall::addTensor(Value tensor) {
  return addAddress(tensor ? b.getData(tensor).address.value() : nullptr);
}

DeviceCall &DeviceCall::addMatrix(Pointer data, int64_t stride) {
  Format format = getFormat(data.element);
  return addAddress(data.address.value()).addInt(stride).addInt(static_cast<int>(format));
}

DeviceCall &DeviceCall::addMatrix(Value tensor, int64_t firstColumn) {
  ArrayRef<int64_t> shape = cast<RankedTensorType>(tensor.getType()).getShape();
  return addMatrix(b.getData(tensor) + firstColumn, ShapedType::getNumElements(shape.drop_front()));
}

DeviceCall &DeviceCall::addShared(int64_t bytes) {
  Value start = b.getShared(b.getI8Type(), bytes).address.value();
  fields.push_back(LLVM::PtrToIntOp::create(b, b.getI32Type(), start));
  return *this;
}

void DeviceCall::call(const Twine &function) {
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  Type type = LLVM::LLVMStructType::getLiteral(b.getContext(),
                                               llvm::to_vector(ValueRange(fields).getTypes()));
  // LLVM splits only the allocations of the entry block into registers.
  auto entry = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), &b.getEntryBlock());
  Value memory = LLVM::AllocaOp::create(
      entry, pointer, type, Expr(1).materialize(entry, b.getI32Type()), /*alignment=*/8);
  for (auto [index, field] : llvm::enumerate(fields)) {
    std::array<LLVM::GEPArg, 2> indices{0, static_cast<int32_t>(index)};
    LLVM::StoreOp::create(b, field, LLVM::GEPOp::create(b, pointer, type, memory, indices));
  }

  std::string name = function.str();
  auto callee = dyn_cast_if_present<LLVM::LLVMFuncOp>(
      SymbolTable::lookupSymbolIn(b.getDevice().getParentOp(), name));
  if (!callee) {
    auto outer = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), &b.getDevice());
    Type nothing = LLVM::LLVMVoidType::get(b.getContext());
    callee = LLVM::LLVMFuncOp::create(outer, name, LLVM::LLVMFunctionType::get(nothing, pointer));
  }
  LLVM::CallOp::create(b, callee, memory);
}

} // namespace kiln::cuda
