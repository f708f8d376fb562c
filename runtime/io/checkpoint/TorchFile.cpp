// A tensor is pickled as a call that rebuilds it from a storage, an offset, a shape and strides.
// The storages are members of the zip archive or, in the legacy format, follow the pickles.
#include "runtime/io/checkpoint/TorchFile.h"

#include "runtime/base/Error.h"
#include "runtime/io/checkpoint/Pickle.h"
#include "runtime/io/checkpoint/Safetensors.h"
#include "runtime/io/checkpoint/ZipDirectory.h"
#include "runtime/pef/Program.h"

#include <algorithm>
#include <cstring>

namespace kiln {
namespace {

std::optional<DataType> typeOfStorage(std::string_view name) {
  constexpr std::pair<std::string_view, DataType> types[] = {
      {"torch.DoubleStorage", DataType::F64}, {"torch.FloatStorage", DataType::F32},
      {"torch.HalfStorage", DataType::F16},   {"torch.BFloat16Storage", DataType::BF16},
      {"torch.LongStorage", DataType::I64},   {"torch.IntStorage", DataType::I32},
      {"torch.ShortStorage", DataType::I16},  {"torch.CharStorage", DataType::I8},
      {"torch.ByteStorage", DataType::U8},    {"torch.BoolStorage", DataType::Bool}};
  for (auto [storage, type] : types)
    if (storage == name)
      return type;
  return std::nullopt;
}

bool rebuildsTensor(std::string_view name) {
  return name == "torch._utils._rebuild_tensor_v2" || name == "torch._utils._rebuild_tensor";
}

bool rebuildsParameter(std::string_view name) { return name == "torch._utils._rebuild_parameter"; }

/// A tensor as a view of its storage. Offset and strides count elements.
struct StridedTensor {
  Tensor storage;
  int64_t offset;
  std::vector<int64_t> strides;
};

class TorchArchive {
public:
  TorchArchive(std::string_view bytes, std::string name)
      : source(std::move(name)), isZip(bytes.starts_with("PK\3\4")),
        pickles(isZip ? openZip(bytes) : bytes, source) {
    if (bytes.starts_with("version https://git-lfs"))
      throw badInput("{} is a Git LFS pointer, not the file itself; run `git lfs pull`", source);
    // The legacy format starts with three pickles: a magic number, a version and system
    // information.
    for (int i = 0; i < (isZip ? 1 : 4); ++i)
      root = &pickles.read();
    rejectNonTensorObjects();
    if (!isZip)
      readTrailingStorages();
  }

  std::vector<StridedTensor> tensors() const {
    std::vector<StridedTensor> found;
    for (size_t i = 0; i + 1 < root->entries.size(); i += 2) {
      const PickleValue *value = root->entries[i + 1];
      if (rebuildsParameter(value->text) && !value->items.empty())
        value = value->items[0];
      if (value->kind == PickleValue::Call && rebuildsTensor(value->text))
        found.push_back(viewOf(root->entries[i]->text, value->items));
    }
    if (found.empty())
      throw badInput("{} is not a dictionary of tensors; save the model's `state_dict()` by itself",
                     source);
    return found;
  }

  void require(bool condition, std::string_view what) const {
    if (!condition)
      throw badInput("{} is truncated or damaged at '{:.200}'; copy or save it again", source,
                     what);
  }

private:
  /// Indexes the storages and returns data.pkl. All members are under one top-level directory.
  std::string_view openZip(std::string_view bytes) {
    std::string_view pickle;
    for (auto [path, contents] : listZipArchive(bytes, source)) {
      std::string_view name = path.substr(path.find('/') + 1);
      if (name == "data.pkl")
        pickle = contents;
      else if (name.starts_with("data/"))
        storages[std::string(name.substr(5))] = contents;
      else if (name == "byteorder" && contents != "little")
        throw badInput("{} is big-endian; load it and save it again on this machine", source);
    }
    return pickle;
  }

  void rejectNonTensorObjects() const {
    for (const PickleValue &value : pickles.values())
      if (value.kind == PickleValue::Name && !typeOfStorage(value.text) &&
          !rebuildsTensor(value.text) && !rebuildsParameter(value.text) &&
          value.text != "collections.OrderedDict")
        throw badInput("{} asks for '{:.200}', but Kiln reads plain tensors and runs no code; save "
                       "the model's `state_dict()`, or use `save_pretrained`",
                       source, value.text);
  }

  /// A reference is ("storage", type, key, device, size).
  std::pair<DataType, std::string> storageOf(const PickleValue &reference) const {
    const auto &items = reference.items;
    require(items.size() >= 5 && typeOfStorage(items[1]->text), "a storage");
    require(items.size() == 5 || items[5]->items.empty(), "a view of a storage");
    return {*typeOfStorage(items[1]->text), items[2]->text};
  }

  /// The legacy format ends with a pickled list of keys, followed by the element count and the
  /// bytes of each storage.
  void readTrailingStorages() {
    std::map<std::string, size_t> elementBytes;
    for (const PickleValue &value : pickles.values())
      if (value.kind == PickleValue::Reference)
        elementBytes[storageOf(value).second] = bytesOf(storageOf(value).first);
    const PickleValue &keys = pickles.read();
    std::string_view rest = pickles.unread();
    for (const PickleValue *key : keys.items) {
      uint64_t count = 0, size = elementBytes[key->text];
      require(size > 0 && rest.size() >= sizeof count, key->text);
      std::memcpy(&count, rest.data(), sizeof count);
      rest.remove_prefix(sizeof count);
      require(count <= rest.size() / size, key->text);
      storages[key->text] = rest.substr(0, count * size);
      rest.remove_prefix(count * size);
    }
  }

  StridedTensor viewOf(const std::string &name, std::span<const PickleValue *const> call) const {
    require(call.size() >= 4 && call[2]->items.size() == call[3]->items.size() &&
                call[2]->items.size() <= SafetensorsFile::maxRank,
            name);
    auto sizeOf = [&](const PickleValue *value) {
      require(value->kind == PickleValue::Integer && value->integer >= 0, name);
      return value->integer;
    };
    auto [type, key] = storageOf(*call[0]);
    require(storages.contains(key), name);
    StridedTensor view{{name, type, {}, std::as_bytes(std::span(storages.at(key)))},
                       sizeOf(call[1])};
    std::ranges::transform(call[2]->items, std::back_inserter(view.storage.shape), sizeOf);
    std::ranges::transform(call[3]->items, std::back_inserter(view.strides), sizeOf);

    std::optional<uint64_t> count = pef::elementCount(view.storage.shape);
    require(count.has_value(), name);
    auto left = static_cast<int64_t>(view.storage.elementCount()) - view.offset - (*count > 0);
    for (size_t i = 0; i < view.strides.size() && *count > 0 && left >= 0; ++i)
      if (int64_t steps = view.storage.shape[i] - 1; steps > 0)
        left = view.strides[i] > left / steps ? -1 : left - steps * view.strides[i];
    require(left >= 0, name);
    return view;
  }

  std::string source;
  bool isZip;
  std::map<std::string, std::string_view> storages;
  PickleReader pickles;
  const PickleValue *root = nullptr;
};

bool isContiguous(const StridedTensor &view) {
  int64_t expected = 1;
  for (size_t i = view.strides.size(); i-- > 0; expected *= view.storage.shape[i])
    if (view.storage.shape[i] > 1 && view.strides[i] != expected)
      return false;
  return true;
}

/// Recursively copies the elements of dimensions `dimension` and up, and advances `to` past them.
void gatherStrided(const StridedTensor &view, size_t dimension, int64_t offset, std::byte *&to) {
  size_t size = bytesOf(view.storage.type);
  if (dimension == view.strides.size())
    to = std::copy_n(&view.storage.bytes[offset * size], size, to);
  else
    for (int64_t i = 0; i < view.storage.shape[dimension]; ++i)
      gatherStrided(view, dimension + 1, offset + i * view.strides[dimension], to);
}

} // namespace

TorchFile::TorchFile(const std::filesystem::path &path) : mapping(path, "checkpoint") {
  std::span<const std::byte> bytes = mapping.bytes();
  TorchArchive archive({reinterpret_cast<const char *>(bytes.data()), bytes.size()},
                       fmt::format("checkpoint '{}'", path.string()));
  // Limit the copies, because a stride of zero can expand one element to a tensor of any size.
  uint64_t copyBudget = 4 * bytes.size() + (64 << 20);
  for (const StridedTensor &view : archive.tensors()) {
    Tensor &tensor = list.emplace_back(view.storage);
    size_t size = *pef::elementCount(tensor.shape) * bytesOf(tensor.type);
    if (size == 0 || isContiguous(view)) {
      tensor.bytes = tensor.bytes.subspan(view.offset * bytesOf(tensor.type), size);
      continue;
    }
    archive.require(size <= copyBudget, tensor.name);
    copyBudget -= size;
    std::byte *to = copies.emplace_back(size).data();
    gatherStrided(view, 0, view.offset, to);
    tensor.bytes = copies.back();
  }
}

const MappedFile *TorchFile::fileOf(const Tensor &tensor) const {
  auto holds = [&](const auto &copy) { return copy.data() == tensor.bytes.data(); };
  return std::ranges::any_of(copies, holds) ? nullptr : &mapping;
}

} // namespace kiln
