// The module `kiln._native`: kiln.h for Python, and the two passes of `kiln.optimize`. Every call
// into Kiln releases the GIL.
#include "runtime/api/CApi.h"
#include "runtime/api/JsonOptions.h"
#include "runtime/api/SharedModel.h"
#include "runtime/api/kiln.h"
#include "runtime/base/Error.h"
#include "runtime/engine/Autograd.h"
#include "runtime/tasks/TaskModel.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <cstring>
#include <future>
#include <memory>
#include <vector>

namespace nb = nanobind;

namespace {

using Path = std::filesystem::path;
using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Arrays = std::map<std::string, Array>;

/// A message may quote bytes that are not text.
nb::str toText(const char *bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes, std::strlen(bytes), "replace"));
}

[[noreturn]] void raiseError(bool isBadInput, const char *message) {
  nb::object type =
      nb::module_::import_("kiln.errors").attr(isBadInput ? "BadInputError" : "KilnError");
  PyErr_SetObject(type.ptr(), toText(message).ptr());
  throw nb::python_error();
}

template <typename Function, typename... Args>
void call(Function function, Args... args) {
  KilnStatus status = KilnOk;
  {
    nb::gil_scoped_release release;
    status = function(args...);
  }
  if (status == KilnOk)
    return;
  // A Python signal handler has raised an exception.
  if (status == KilnInterrupted && PyErr_Occurred())
    throw nb::python_error();
  raiseError(status == KilnBadInput, kilnLastError());
}

/// The same for the runtime's C++ interface.
template <typename Body>
auto callRuntime(const Body &body) {
  try {
    nb::gil_scoped_release release;
    return body();
  } catch (const kiln::Error &error) {
    raiseError(error.status() == kiln::ExitStatus::BadInput, error.what());
  }
}

KilnType typeOf(const std::string &name, const Array &array) {
  using enum nb::dlpack::dtype_code;
  struct Row {
    nb::dlpack::dtype_code code;
    int bits;
    KilnType type;
  };
  constexpr Row rows[] = {{Float, 64, KilnF64},   {Float, 32, KilnF32}, {Float, 16, KilnF16},
                          {Bfloat, 16, KilnBF16}, {Int, 64, KilnI64},   {Int, 32, KilnI32},
                          {Int, 16, KilnI16},     {Int, 8, KilnI8},     {UInt, 64, KilnU64},
                          {UInt, 32, KilnU32},    {UInt, 16, KilnU16},  {UInt, 8, KilnU8},
                          {Bool, 8, KilnBool}};
  nb::dlpack::dtype given = array.dtype();
  for (const Row &row : rows)
    if (given.code == static_cast<uint8_t>(row.code) && given.bits == row.bits && given.lanes == 1)
      return row.type;
  throw nb::type_error(("the elements of '" + name + "' are not real numbers").c_str());
}

std::vector<KilnTensor> viewsOf(const Arrays &arrays) {
  std::vector<KilnTensor> views;
  views.reserve(arrays.size());
  for (const auto &[name, array] : arrays)
    views.push_back(
        {name.c_str(), typeOf(name, array), array.ndim(), array.shape_ptr(), array.data()});
  return views;
}

/// The arrays are views, which share ownership of the outputs.
nb::dict arraysOf(KilnOutputs *outputs) {
  nb::capsule owner(outputs,
                    [](void *list) noexcept { kilnFreeOutputs(static_cast<KilnOutputs *>(list)); });
  nb::dict arrays;
  for (size_t i = 0; const KilnTensor *tensor = kilnOutputAt(outputs, i); ++i) {
    std::vector<size_t> shape(tensor->shape, tensor->shape + tensor->rank);
    arrays[tensor->name] = nb::ndarray<nb::numpy, float>(const_cast<void *>(tensor->data),
                                                         shape.size(), shape.data(), owner);
  }
  return arrays;
}

/// The array shares ownership of the elements.
auto arrayOf(const std::vector<int64_t> &shape, const std::shared_ptr<float> &elements) {
  using Owner = std::shared_ptr<float>;
  nb::capsule owner(new Owner(elements),
                    [](void *held) noexcept { delete static_cast<Owner *>(held); });
  std::vector<size_t> extents(shape.begin(), shape.end());
  return nb::ndarray<nb::numpy, float>(elements.get(), extents.size(), extents.data(), owner);
}

/// Rows that the model answers in the background, with numbers instead of JSON.
class PendingRows {
public:
  PendingRows(kiln::SharedModel &model, const char *rows, const char *options) {
    kiln::RowRequest request = kiln::parseRowRequest(rows, "rows", model.inputKind());
    request.options = kiln::parseJson(options, "options");
    request.wantsOutputs = true;
    isCancelled = request.isCancelled;
    auto promise = std::make_shared<std::promise<Replies>>();
    replies = promise->get_future();
    model.submit(std::move(request), [promise](Replies result, const std::exception_ptr &error) {
      error ? promise->set_exception(error) : promise->set_value(std::move(result));
    });
  }

  void cancel() { *isCancelled = true; }

  nb::tuple wait(size_t first) {
    constexpr std::chrono::milliseconds signalInterval(50);
    while (callRuntime([&] { return replies.wait_for(signalInterval); }) !=
           std::future_status::ready)
      if (PyErr_CheckSignals() != 0)
        throw nb::python_error();
    auto values = std::make_shared<std::vector<float>>();
    std::vector<size_t> sizes, tokens;
    size_t truncated = 0;
    callRuntime([&] {
      for (const kiln::RowReply &reply : replies.get()) {
        if (!reply.error.empty())
          throw kiln::badInput("input {}: {}", first + sizes.size(), reply.error);
        values->insert(values->end(), reply.output.begin(), reply.output.end());
        sizes.push_back(reply.output.size());
        tokens.push_back(reply.tokens);
        truncated += reply.isTruncated;
      }
    });
    return nb::make_tuple(arrayOf({std::ssize(*values)}, {values, values->data()}), sizes, tokens,
                          truncated);
  }

private:
  using Replies = std::vector<kiln::RowReply>;

  std::shared_future<Replies> replies;
  std::shared_ptr<std::atomic<bool>> isCancelled;
};

class Model {
public:
  Model(const Path &path, const char *options) { call(kilnLoad, path.c_str(), options, &model); }
  Model(const Model &) = delete;
  Model &operator=(const Model &) = delete;
  ~Model() { kilnRelease(model); }

  nb::str describe() const { return toText(kilnDescribe(model)); }

  nb::str answer(const char *rows, const char *options) {
    char *answers = nullptr;
    int (*runSignalHandlers)(void *) = [](void *) {
      nb::gil_scoped_acquire acquire;
      return PyErr_CheckSignals();
    };
    call(kilnAnswerUntil, model, rows, options, runSignalHandlers, nullptr, &answers);
    return toText(std::unique_ptr<char, void (*)(char *)>(answers, kilnFreeAnswers).get());
  }

  PendingRows submit(const char *rows, const char *options) {
    return callRuntime([&] { return PendingRows(kiln::sharedModelOf(*model), rows, options); });
  }

  std::vector<std::string> tokensOf(const std::vector<int32_t> &ids) {
    return callRuntime([&] {
      std::vector<std::string> tokens;
      kiln::sharedModelOf(*model).withModel([&](kiln::TaskModel &loaded) {
        loaded.loadTokenizer();
        for (int32_t id : ids)
          tokens.push_back(loaded.tokenizer().idToToken(id));
      });
      return tokens;
    });
  }

  template <auto Function>
  nb::dict compute(const Arrays &inputs) {
    KilnOutputs *outputs = nullptr;
    call(Function, model, viewsOf(inputs).data(), inputs.size(), &outputs);
    return arraysOf(outputs);
  }

  /// `settings` are the fields of KilnAdamW.
  nb::tuple step(const Arrays &batch, std::array<double, 6> settings) {
    auto [rate, beta1, beta2, epsilon, weightDecay, maxGradNorm] = settings;
    KilnAdamW adam{rate, beta1, beta2, epsilon, weightDecay, maxGradNorm};
    KilnStepResult result{};
    call(kilnStep, model, viewsOf(batch).data(), batch.size(), &adam, &result);
    return nb::make_tuple(result.number, result.loss, result.gradNorm);
  }

  void saveModel(const Path &directory) { call(kilnSaveModel, model, directory.c_str()); }

  template <auto Function>
  uint64_t moveCheckpoint(const Path &directory) {
    uint64_t steps = 0;
    call(Function, model, directory.c_str(), &steps);
    return steps;
  }

private:
  KilnModel *model = nullptr;
};

kiln::TensorSet tensorsOf(const Arrays &arrays) {
  std::vector<kiln::Tensor> tensors;
  tensors.reserve(arrays.size());
  for (const auto &[name, array] : arrays)
    tensors.push_back({name,
                       static_cast<kiln::DataType>(typeOf(name, array)),
                       {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                       {static_cast<const std::byte *>(array.data()), array.nbytes()}});
  return kiln::TensorSet(std::move(tensors));
}

struct Activations {
  std::shared_ptr<const kiln::Autograd::Activations> kept;
};

class Autograd {
public:
  using Addresses = std::vector<uintptr_t>;

  Autograd(const Path &path, const char *options)
      : passes(callRuntime([&] {
          return std::make_unique<kiln::Autograd>(
              path, kiln::readResourceOptions(kiln::parseJson(options, "options")));
        })) {}
  Autograd(const Autograd &) = delete;
  Autograd &operator=(const Autograd &) = delete;
  ~Autograd() {
    // The child of a fork has none of the threads that the destructor would wait for.
    if (::getpid() != process) [[maybe_unused]]
      kiln::Autograd *abandoned = passes.release();
  }

  std::string describe() const {
    return passes->describe().dump(-1, ' ', false, kiln::Json::error_handler_t::replace);
  }

  nb::tuple forward(const Arrays &inputs, const Addresses &weights, uint64_t seed,
                    bool keepsPadding, bool keepsActivations) {
    kiln::TensorSet tensors = tensorsOf(inputs);
    kiln::Autograd::ForwardResult result = callRuntime([&] {
      return inThisProcess().forward(tensors, weights, {seed, keepsPadding, keepsActivations});
    });
    nb::dict outputs;
    for (const kiln::PooledTensor &output : result.outputs)
      outputs[toText(output.name.c_str())] = arrayOf(output.shape, output.elements);
    return nb::make_tuple(outputs, Activations{std::move(result.activations)});
  }

  nb::dict backward(const Activations &activations, const Arrays &outputGradients,
                    const Addresses &weights, const Addresses &gradients) {
    kiln::TensorSet tensors = tensorsOf(outputGradients);
    auto results = std::make_shared<std::vector<kiln::FloatTensor>>(callRuntime(
        [&] { return inThisProcess().backward(*activations.kept, tensors, weights, gradients); }));
    nb::dict arrays;
    for (kiln::FloatTensor &result : *results)
      arrays[toText(result.name.c_str())] =
          arrayOf(result.shape, {results, result.elements.data()});
    return arrays;
  }

private:
  kiln::Autograd &inThisProcess() {
    if (::getpid() != process)
      throw kiln::failure("the module was optimized before this process was forked; call "
                          "`kiln.optimize` again");
    return *passes;
  }

  const int process = ::getpid();
  std::unique_ptr<kiln::Autograd> passes;
};

} // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param,readability-identifier-naming)
NB_MODULE(_native, module) {
  // A model may well live until the interpreter ends.
  nb::set_leak_warnings(false);
  module.def("version", kilnVersion);
  nb::class_<PendingRows>(module, "PendingRows")
      .def("wait", &PendingRows::wait)
      .def("cancel", &PendingRows::cancel);
  nb::class_<Model>(module, "Model")
      .def(nb::init<const Path &, const char *>())
      .def("describe", &Model::describe)
      .def("answer", &Model::answer)
      .def("submit", &Model::submit)
      .def("tokens_of", &Model::tokensOf)
      .def("run", &Model::compute<kilnRun>)
      .def("differentiate", &Model::compute<kilnDifferentiate>)
      .def("step", &Model::step)
      .def("save_model", &Model::saveModel)
      .def("save_checkpoint", &Model::moveCheckpoint<kilnSaveCheckpoint>)
      .def("resume", &Model::moveCheckpoint<kilnResume>);
  [[maybe_unused]] nb::class_<Activations> activations(module, "Activations");
  using nb::arg;
  nb::class_<Autograd>(module, "Autograd")
      .def(nb::init<const Path &, const char *>())
      .def("describe", &Autograd::describe)
      .def("forward", &Autograd::forward, arg("inputs"), arg("weights"), arg("seed"),
           arg("keeps_padding"), arg("keeps_activations"))
      .def("backward", &Autograd::backward, arg("activations"), arg("output_gradients"),
           arg("weights"), arg("gradients"));
}
