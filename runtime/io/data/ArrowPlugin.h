// The interface between the runtime and its Apache Arrow plugin, which throws std::runtime_error.
#pragma once

#include <nlohmann/json.hpp>

#include <memory>
#include <optional>
#include <span>

namespace kiln {

/// One Parquet or Arrow IPC file, read a few rows at a time.
class ArrowFile {
public:
  virtual ~ArrowFile() = default;

  virtual std::vector<std::string> columns() const = 0;
  /// A value of the schema's metadata, or empty.
  virtual std::string metadata(const std::string &key) const = 0;
  /// Known only for Parquet.
  virtual std::optional<uint64_t> rowCount() const = 0;

  /// Chooses the columns that rows will have. Call it once, before `next`.
  virtual void select(std::span<const std::string> columns) = 0;

  struct Row {
    /// An object. Lists are arrays, structs are objects, NaN is null, and dates are text.
    nlohmann::json cells;
    /// The approximate memory use of the cells. If it exceeds the limit, the cells are incomplete.
    uint64_t bytes = 0;
  };
  /// Returns nullopt at the end of the file.
  virtual std::optional<Row> next() = 0;

  virtual double fractionRead() const = 0;
};

struct ArrowLimits {
  /// The limit on decoded pages and record batches in memory at one time, over all open files.
  uint64_t bufferBytes;
  uint64_t rowBytes;
  int depth;
};

struct ArrowPlugin {
  std::unique_ptr<ArrowFile> (*open)(const std::string &path, const ArrowLimits &limits);
};

} // namespace kiln
