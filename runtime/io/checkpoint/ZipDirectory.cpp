// Walks the central directory, including ZIP64 fields. The offsets come from the zip specification.
#include "runtime/io/checkpoint/ZipDirectory.h"

#include "runtime/base/Error.h"

#include <cstring>
#include <utility>

namespace kiln {
namespace {

class ZipBytes {
public:
  ZipBytes(std::string_view archive, std::string_view source) : archive(archive), source(source) {}

  void require(bool condition) const {
    if (!condition)
      throw badInput("{} is truncated or damaged as a zip archive; copy or save it again", source);
  }

  std::string_view slice(uint64_t offset, uint64_t size) const {
    require(offset <= archive.size() && size <= archive.size() - offset);
    return archive.substr(offset, size);
  }

  uint64_t number(uint64_t offset, size_t size) const {
    uint64_t value = 0;
    std::memcpy(&value, slice(offset, size).data(), size);
    return value;
  }

  /// The number of entries, and the offset of the first.
  std::pair<uint64_t, uint64_t> findDirectory() const {
    constexpr size_t longestEnd = 22 + 0xFFFF, locatorSize = 20;
    size_t tail = archive.size() - std::min(archive.size(), longestEnd);
    size_t end = archive.substr(tail).rfind("PK\5\6");
    require(end != std::string_view::npos);
    end += tail;
    if (end < locatorSize || slice(end - locatorSize, 4) != "PK\6\7")
      return {number(end + 10, 2), number(end + 16, 4)};
    uint64_t zip64End = number(end - locatorSize + 8, 8);
    require(slice(zip64End, 4) == "PK\6\6");
    return {number(zip64End + 32, 8), number(zip64End + 48, 8)};
  }

  /// Replaces each field that is 0xFFFFFFFF with the next value of the ZIP64 extra field.
  void readZip64Fields(uint64_t extra, uint64_t size,
                       std::initializer_list<uint64_t *> fields) const {
    for (uint64_t part = extra; part + 4 <= extra + size; part += 4 + number(part + 2, 2)) {
      uint64_t next = part + 4;
      for (uint64_t *field : fields)
        if (number(part, 2) == 1 && *field == UINT32_MAX)
          *field = number(std::exchange(next, next + 8), 8);
    }
  }

private:
  std::string_view archive, source;
};

} // namespace

std::map<std::string_view, std::string_view> listZipArchive(std::string_view archive,
                                                            std::string_view source) {
  ZipBytes zip(archive, source);
  std::map<std::string_view, std::string_view> files;
  for (auto [count, entry] = zip.findDirectory(); count > 0; --count) {
    zip.require(zip.slice(entry, 4) == "PK\1\2");
    uint64_t nameSize = zip.number(entry + 28, 2), extraSize = zip.number(entry + 30, 2);
    uint64_t storedSize = zip.number(entry + 20, 4), size = zip.number(entry + 24, 4);
    uint64_t header = zip.number(entry + 42, 4);
    zip.readZip64Fields(entry + 46 + nameSize, extraSize, {&size, &storedSize, &header});
    if (zip.number(entry + 10, 2) != 0)
      throw badInput("{} has been compressed; load it and save it again with `torch.save`", source);
    zip.require(zip.slice(header, 4) == "PK\3\4");
    uint64_t data = header + 30 + zip.number(header + 26, 2) + zip.number(header + 28, 2);
    files[zip.slice(entry + 46, nameSize)] = zip.slice(data, size);
    entry += 46 + nameSize + extraSize + zip.number(entry + 32, 2);
  }
  return files;
}

} // namespace kiln
