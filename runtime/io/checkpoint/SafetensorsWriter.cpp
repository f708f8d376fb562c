// Writes the header first, so that the data never has to be in memory at once.
#include "runtime/io/checkpoint/SafetensorsWriter.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/pef/Format.h"
#include "runtime/pef/Program.h"

namespace kiln {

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
