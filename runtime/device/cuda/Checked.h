// Turns the statuses of NVIDIA's libraries into errors. Kiln declares what it uses of them, so it
// builds without the toolkit; test/cuda/declarations holds those declarations to the real headers.
#pragma once

#include "runtime/base/Error.h"

#include <memory>
#include <span>

namespace kiln::cuda {

/// Wraps a library function that returns zero on success, and throws otherwise. `describe(Status)`
/// supplies the message.
template <typename Status, typename... Args>
struct Checked {
  void operator()(Args... args) const {
    if (Status status = unchecked(args...); status != Status{})
      throw failure("{} failed: {}", name, describe(status));
  }

  void load(const char *symbol, void *address) {
    name = symbol;
    unchecked = reinterpret_cast<decltype(unchecked)>(address);
  }

  const char *name = nullptr;
  Status (*unchecked)(Args...) = nullptr;
};

/// The deleter for a library's handle. `Owner` is the matching smart pointer.
template <typename Object, typename Status>
struct Destroy {
  void operator()(Object *object) const { function(object); }
  Status (*function)(Object *) = nullptr;
};

template <typename Object, typename Status>
using Owner = std::unique_ptr<Object, Destroy<Object, Status>>;

template <typename Object, typename Status>
Owner<Object, Status> own(Object *object, const Checked<Status, Object *> &destroy) {
  return {object, {destroy.unchecked}};
}

/// Calls a function that returns a new handle through its first parameter, and takes ownership.
template <typename Object, typename Status, typename... Args>
Owner<Object, Status> create(const Checked<Status, Object **, Args...> &make,
                             const Checked<Status, Object *> &destroy,
                             std::type_identity_t<Args>... args) {
  Object *object = nullptr;
  make(&object, args...);
  return own(object, destroy);
}

} // namespace kiln::cuda
