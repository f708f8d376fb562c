// Calls a hand-written function of kernels/cuda/, which takes one struct.
#pragma once

#include "compiler/backend/cuda/KernelBuilder.h"

namespace kiln::cuda {

Format getFormat(mlir::Type element);

/// Collects the struct's fields in declaration order, with nested structs flattened.
class DeviceCall {
public:
  explicit DeviceCall(KernelBuilder &builder) : b(builder) {}

  DeviceCall &addInt(Expr value);
  DeviceCall &addFloat(double value);
  /// A null value gives a null pointer.
  DeviceCall &addAddress(mlir::Value address);
  DeviceCall &addTensor(mlir::Value tensor);
  /// Adds the fields of a `Matrix`.
  DeviceCall &addMatrix(Pointer data, int64_t stride);
  /// Adds a `Matrix` of the tensor's rows, starting at this column.
  DeviceCall &addMatrix(mlir::Value tensor, int64_t firstColumn = 0);
  /// Reserves this much shared memory, and adds its address as a `Word`.
  DeviceCall &addShared(int64_t bytes);

  void call(const llvm::Twine &function);

private:
  KernelBuilder &b;
  llvm::SmallVector<mlir::Value> fields;
};

} // namespace kiln::cuda
