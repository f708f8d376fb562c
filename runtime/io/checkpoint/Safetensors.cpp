// A safetensors file is the length of a JSON header, the header, and then the tensors' bytes.
#include "runtime/io/checkpoint/Safetensors.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/pef/Format.h"
#include "runtime/pef/Program.h"

#include <algorithm>
#include <cstring>

namespace kiln {

static std::string_view asText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

static std::string_view headerOf(std::span<const std::byte> bytes, const std::string &source) {
  if (asText(bytes).starts_with("version https://git-lfs"))
    throw badInput("{} is a Git LFS pointer, not the file itself; run `git lfs pull`", source);
  uint64_t size = 0;
  if (bytes.size() <= sizeof size || asText(bytes)[sizeof size] != '{')
    throw badInput("{} is not a safetensors file; copy or save it again", source);
  std::memcpy(&size, bytes.data(), sizeof size);
  if (size > SafetensorsFile::maxHeaderBytes)
    throw badInput("{} is damaged: its header claims {} bytes, and the limit is {}", source, size,
                   SafetensorsFile::maxHeaderBytes);
  if (!pef::fitsWithin(sizeof size, size, bytes.size()))
    throw badInput("{} is truncated within its header; copy or save it again", source);
  return asText(bytes.subspan(sizeof size, size));
}

/// Returns the array of at most `limit` non-negative integers under `key`, or nullopt.
static std::optional<std::vector<int64_t>> sizesAt(const Json &entry, const char *key,
                                                   size_t limit) {
  auto list = entry.find(key);
  auto isSize = [](const Json &item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
  };
  if (list == entry.end() || !list->is_array() || list->size() > limit ||
      !std::all_of(list->begin(), list->end(), isSize))
    return std::nullopt;
  return list->get<std::vector<int64_t>>();
}

static Tensor parseTensor(const std::string &name, const Json &entry,
                          std::span<const std::byte> data, const std::string &source) {
  auto shape = sizesAt(entry, "shape", SafetensorsFile::maxRank);
  auto offsets = sizesAt(entry, "data_offsets", 2);
  auto typeName = entry.find("dtype");
  if (!shape || !offsets || offsets->size() != 2 || offsets->front() > offsets->back() ||
      typeName == entry.end() || !typeName->is_string())
    throw badInput("{} is damaged: tensor '{:.200}' needs a dtype, a shape of at most {} sizes and "
                   "two data_offsets",
                   source, name, SafetensorsFile::maxRank);
  std::optional<DataType> type = dataTypeNamed(typeName->get<std::string>());
  if (!type)
    throw badInput(
        "{}: tensor '{:.200}' has the unsupported type {:.40}; save it as F32, F16 or BF16", source,
        name, typeName->dump());
  uint64_t begin = offsets->front(), size = offsets->back() - offsets->front();
  std::optional<uint64_t> count = pef::elementCount(*shape);
  if (!count || *count * bytesOf(*type) != size)
    throw badInput("{} is damaged: tensor '{:.200}' is {} {} but takes {} bytes", source, name,
                   nameOf(*type), shapeText(*shape), size);
  if (!pef::fitsWithin(begin, size, data.size()))
    throw badInput("{} is truncated: tensor '{:.200}' extends past its end; copy or save it again",
                   source, name);
  return {name, *type, std::move(*shape), data.subspan(begin, size)};
}

/// The format requires every byte of the data section to belong to exactly one tensor.
static void requireExactCover(std::vector<Tensor> &tensors, std::span<const std::byte> data,
                              const std::string &source) {
  std::ranges::sort(tensors, {}, [](const Tensor &tensor) {
    return std::pair(tensor.bytes.data(), tensor.bytes.size());
  });
  const std::byte *end = data.data();
  for (const Tensor &tensor : tensors) {
    if (tensor.bytes.data() != end)
      throw badInput("{} is damaged: tensor '{:.200}' does not start where the one before it ends",
                     source, tensor.name);
    end += tensor.bytes.size();
  }
  if (end != data.data() + data.size())
    throw badInput("{} is damaged: it has extra bytes after its last tensor", source);
}

SafetensorsFile::SafetensorsFile(const std::filesystem::path &path, std::string_view role)
    : mapping(path, role) {
  std::string source = fmt::format("{} '{}'", role, path.string());
  std::string_view text = headerOf(mapping.bytes(), source);
  std::span<const std::byte> data = mapping.bytes().subspan(sizeof(uint64_t) + text.size());
  Json header = parseJson(text, "the header of " + source);
  std::vector<Tensor> stored;
  for (const auto &[name, entry] : header.items())
    if (name != "__metadata__")
      stored.push_back(parseTensor(name, entry, data, source));
  requireExactCover(stored, data, source);
  assign(std::move(stored));
}

/// Writes the header first, so that the data never has to be in memory at once.
SafetensorsWriter::SafetensorsWriter(const std::filesystem::path &path,
                                     std::span<const Tensor> tensors)
    : file(path) {
  // `transformers` rejects a checkpoint without this metadata.
  Json header = {{"__metadata__", {{"format", "pt"}}}};
  for (const Tensor &tensor : tensors) {
    std::optional<uint64_t> count = pef::elementCount(tensor.shape);
    if (!count || header.contains(tensor.name))
      throw failure("tensor '{}' is written twice or has an impossible shape", tensor.name);
    uint64_t begin = remainingBytes;
    remainingBytes += *count * bytesOf(tensor.type);
    header[tensor.name] = {{"dtype", nameOf(tensor.type)},
                           {"shape", tensor.shape},
                           {"data_offsets", {begin, remainingBytes}}};
  }
  std::string text = header.dump();
  uint64_t size = pef::alignUp(text.size(), sizeof size);
  text.resize(size, ' ');
  file.write(std::as_bytes(std::span(&size, 1)));
  file.write(text);
}

void SafetensorsWriter::write(std::span<const std::byte> bytes) {
  if (bytes.size() > remainingBytes)
    throw failure("a safetensors file was given more data than its header declares");
  remainingBytes -= bytes.size();
  file.write(bytes);
}

void SafetensorsWriter::commit() {
  if (remainingBytes != 0)
    throw failure("a safetensors file is still missing {} bytes of data", remainingBytes);
  file.commit();
}

void writeSafetensors(const std::filesystem::path &path, std::span<const Tensor> tensors) {
  SafetensorsWriter writer(path, tensors);
  for (const Tensor &tensor : tensors)
    writer.write(tensor.bytes);
  writer.commit();
}

} // namespace kiln
