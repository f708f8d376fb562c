// Calls a hand-written function of kernels/cuda/, which takes one struct.
#pragma once

#include "compiler/backend/cuda/KernelBuilder.h"

namespace kiln::cuda {

/// Takes the struct's fields in order, with those of nested structs in their place.
class DeviceCall {
public:
  explicit DeviceCall(KernelBuilder &builder) : b(builder) {}

  DeviceCall &addInt(Expr value);
  DeviceCall &addFloat(double value);
  /// A null value gives a null pointer.
  DeviceCall &addAddress(mlir::Value address);
  DeviceCall &addTensor(mlir::Value tensor);
  /// A Matrix.
  DeviceCall &addMatrix(Pointer data, int64_t stride);
  /// A tensor's rows as a Matrix, from this column on.
  DeviceCall &addMatrix(mlir::Value tensor, int64_t firstColumn = 0);
  /// The start of this much shared memory, as a Word.
  DeviceCall &addShared(int64_t bytes);

  void call(const llvm::Twine &function);

private:
  KernelBuilder &b;
  llvm::SmallVector<mlir::Value> fields;
};

} // namespace kiln::cuda
