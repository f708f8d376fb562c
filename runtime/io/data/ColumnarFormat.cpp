// Reads tables with Apache Arrow: a Parquet or Arrow file, a set of shards, or a directory that
// `save_to_disk` wrote.
#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/SharedLibrary.h"
#include "runtime/io/data/ArrowPlugin.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/CsvReader.h"
#include "runtime/io/data/DatasetCard.h"
#include "runtime/io/data/Table.h"
#include "runtime/io/hub/HubCache.h"

#include <algorithm>
#include <malloc.h>

#include <fstream>

namespace kiln {
namespace {

namespace fs = std::filesystem;

/// A row may embed an audio file, so its limit is higher than that of a line of text.
constexpr ArrowLimits arrowLimits{maxDataFileBytes, /*rowBytes=*/256 << 20, maxJsonDepth};
/// A few bytes of Parquet can encode any number of rows. This many rows take at least 2 GiB.
constexpr uint64_t maxInMemoryRows = 1 << 25;

const ArrowPlugin &arrowPlugin() {
  static constexpr unsigned char image[] = {
#include "KilnArrowPlugin.inc"
  };
  static const auto &plugin = *static_cast<const ArrowPlugin *>(
      loadPlugin(image, "Parquet and Arrow files need Apache Arrow",
                 "install version " KILN_ARROW_VERSION
                 " (pyarrow beside the wheel, kiln-arrow on Debian), or add the "
                 "directory of that version of pyarrow to LD_LIBRARY_PATH"));
  return plugin;
}

std::vector<fs::path> listShards(const fs::path &directory) {
  std::error_code ignored;
  if (fs::exists(directory / "dataset_dict.json", ignored))
    throw badInput("'{}' holds several splits; give the directory of one, or give it as "
                   "--dataset_name",
                   directory.string());
  std::vector<fs::path> shards;
  // The directory may also hold the cache files of `Dataset.map`, which are Arrow files too.
  if (fs::path path = directory / "state.json"; fs::exists(path, ignored)) {
    Json state = parseJson(readFile(path, "dataset's state", maxLineBytes), path.string());
    for (const Json &entry : state.contains("_data_files") ? state["_data_files"] : Json()) {
      Json name = entry.contains("filename") ? entry["filename"] : Json();
      if (!name.is_string() || !isSafeRelativePath(name.get<std::string>()))
        throw badInput("'{}' names a file that is not in its directory", path.string());
      shards.push_back(directory / name.get<std::string>());
    }
  } else {
    for (const fs::directory_entry &entry : fs::directory_iterator(directory, ignored)) {
      std::string name = entry.path().filename();
      if (name.starts_with('.') || name.starts_with('_'))
        continue;
      if (entry.is_directory(ignored))
        throw badInput(
            "cannot read '{}' as one table, since it holds the directory '{}'; give a file, "
            "or give a dataset with splits as --dataset_name",
            directory.string(), name);
      if (isShardName(name))
        shards.push_back(entry.path());
    }
    std::ranges::sort(shards, isNaturallyBefore);
    // The hub names a shard after its split, as in test-00000-of-00001.parquet.
    auto isOf = [](std::string_view split) {
      return
          [split](const fs::path &shard) { return shard.filename().native().starts_with(split); };
    };
    if (std::ranges::any_of(shards, isOf("train")) && !std::ranges::all_of(shards, isOf("train")))
      throw badInput("'{}' holds several splits; give one file, or give it as --dataset_name",
                     directory.string());
  }
  if (shards.empty())
    throw badInput("cannot read '{}': it is a directory with no Parquet or Arrow file; give a file",
                   directory.string());
  return shards;
}

class ColumnarTable final : public TableFormat {
public:
  ColumnarTable(const DataSource &source, bool inMemory)
      : name(source.file), shards(source.shards), declared(source.classNames), inMemory(inMemory),
        readsAllRows(!source.reachesLimit(maxInMemoryRows)) {
    if (std::error_code ignored; shards.empty())
      shards = fs::is_directory(source.file, ignored) ? listShards(source.file)
                                                      : std::vector{source.file};
    open();
    selected = file->columns();
    if (selected.size() > maxColumns)
      throw badInput("'{}' has more than the limit of {} columns", name, maxColumns);
    columns.emplace("'" + name + "'", selected);
    classNames = shardClassNames;
    arrayName = "";
    translateErrors([&] { file->select(selected); });
  }

  std::optional<TableRow> next(bool) override {
    std::optional<ArrowFile::Row> read;
    while (translateErrors([&] { read = file->next(); }), !read) {
      if (shard + 1 == shards.size())
        return std::nullopt;
      ++shard;
      open();
      translateErrors([&] { file->select(selected); });
    }
    TableRow row{++rows, std::move(read->cells)};
    checkSizeLimits(rows, bytes += read->bytes);
    try {
      if (read->bytes > arrowLimits.rowBytes)
        throw badInput("the row is larger than the limit of {} MiB", arrowLimits.rowBytes >> 20);
      for (const auto &[column, names] : shardClassNames)
        if (auto cell = row.cells.find(column); cell != row.cells.end())
          replaceClassIdsWithNames(*cell, names);
    } catch (const Error &error) {
      row.error = error.what();
    }
    return row;
  }

  std::optional<double> fractionRead() const override {
    return (static_cast<double>(shard) + file->fractionRead()) / static_cast<double>(shards.size());
  }

  bool restartWithColumns(std::span<const std::string> wanted) override {
    std::erase_if(selected, [&](auto &column) { return std::ranges::count(wanted, column) == 0; });
    shard = rows = bytes = 0;
    open();
    translateErrors([&] { file->select(selected); });
    return true;
  }

private:
  void translateErrors(const std::function<void()> &work) const {
    try {
      work();
    } catch (const std::bad_alloc &) {
      throw;
    } catch (const std::exception &error) {
      // This is the message of Arrow's CappedMemoryPool.
      if (std::string_view(error.what()).find("cap exceeded") != std::string_view::npos)
        throw badInput("'{}' has pages or batches that need more than the limit of {} GiB; save it "
                       "with smaller ones",
                       shards[shard].string(), arrowLimits.bufferBytes >> 30);
      throw badInput("cannot read '{}' as Parquet or Arrow: {:.300}", shards[shard].string(),
                     error.what());
    }
  }

  void open() {
    const ArrowPlugin &plugin = arrowPlugin();
    if (std::error_code ignored; fs::is_other(shards[shard], ignored))
      throw badInput("'{}' is a pipe or a device, but Parquet and Arrow need a regular file",
                     shards[shard].string());
    translateErrors([&] {
      file = plugin.open(shards[shard], arrowLimits);
      std::string metadata = file->metadata("huggingface");
      Json stored = metadata.empty() ? Json() : parseJson(metadata, "its features");
      Json::json_pointer features("/info/features");
      shardClassNames = stored.contains(features) ? findClassNames(stored[features]) : ClassNames();
    });
    shardClassNames.insert(declared.begin(), declared.end());
    if (readsAllRows)
      checkSizeLimits(rows + file->rowCount().value_or(0), bytes);
  }

  void checkSizeLimits(uint64_t rowCount, uint64_t byteCount) const {
    if (inMemory && (rowCount > maxInMemoryRows || byteCount > maxDataFileBytes))
      throw badInput("'{}' is larger than the limit of {} rows and {} GiB for a dataset, which is "
                     "held in memory; take a part with --max_train_samples, or give it as --input",
                     name, maxInMemoryRows, maxDataFileBytes >> 30);
  }

  std::string name;
  std::vector<fs::path> shards;
  ClassNames declared, shardClassNames;
  bool inMemory, readsAllRows;
  std::vector<std::string> selected;
  std::unique_ptr<ArrowFile> file;
  uint64_t shard = 0, rows = 0, bytes = 0;
};

} // namespace

bool isColumnar(const DataSource &source) {
  std::error_code ignored;
  if (!source.shards.empty() || isShardName(source.file))
    return true;
  if (source.file == "-" || !fs::is_regular_file(source.file, ignored))
    return source.file != "-" && fs::is_directory(source.file, ignored);
  // The hub cache names blobs by their hash, without an extension, so check the magic bytes.
  std::string start(6, '\0');
  std::ifstream(source.file).read(start.data(), std::ssize(start));
  return start.starts_with("PAR1\x15") || start == "ARROW1" ||
         start.starts_with("\xFF\xFF\xFF\xFF");
}

std::unique_ptr<TableFormat> openColumnar(const DataSource &source, bool inMemory) {
  // By default glibc raises this threshold dynamically, and each thread's arena then retains the
  // pages that Arrow has freed.
  if (!inMemory)
    ::mallopt(M_MMAP_THRESHOLD, 128 << 10);
  return std::make_unique<ColumnarTable>(source, inMemory);
}

} // namespace kiln
