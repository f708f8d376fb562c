// What the runtime asks of its plug-in on Apache Arrow. Failures are std::runtime_error.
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
  /// Known for Parquet alone.
  virtual std::optional<uint64_t> rowCount() const = 0;

  /// Chooses the columns that rows will have. Call it once, before `next`.
  virtual void select(std::span<const std::string> columns) = 0;

  struct Row {
    /// An object. Lists are arrays, structs are objects, NaN is null, and dates are text.
    nlohmann::json cells;
    /// About the memory that the cells take. Past the limit, they are incomplete.
    uint64_t bytes = 0;
  };
  /// Nothing at the end.
  virtual std::optional<Row> next() = 0;

  virtual double fractionRead() const = 0;
};

struct ArrowLimits {
  /// For the decoded pages and batches that are in memory at one time, of all open files.
  uint64_t bufferBytes;
  uint64_t rowBytes;
  int depth;
};

struct ArrowPlugin {
  std::unique_ptr<ArrowFile> (*open)(const std::string &path, const ArrowLimits &limits);
};

} // namespace kiln
