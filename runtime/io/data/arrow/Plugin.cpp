// Reads Parquet and Arrow IPC files with Apache Arrow, and gives their rows as JSON values.
#include "runtime/base/SharedLibrary.h"
#include "runtime/io/data/ArrowPlugin.h"

#include <arrow/api.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include <cmath>
#include <numeric>

namespace kiln {
namespace {

using Json = nlohmann::json;

void check(const arrow::Status &status) {
  if (!status.ok())
    throw std::runtime_error(status.message());
}

template <typename T>
T valueOf(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

/// Converts the cells of one row, and stops once they exceed the size limit.
class CellReader {
public:
  explicit CellReader(uint64_t limit) : limit(limit) {}

  Json read(const arrow::Array &array, int64_t index) {
    using namespace arrow;
    bytes += sizeof(Json);
    if (array.IsNull(index) || bytes > limit)
      return nullptr;
    auto as = [&]<typename A>(std::type_identity<A>) -> const A & {
      return static_cast<const A &>(array);
    };
    // clang-format off
#define KILN_CASE(id, A, how) case Type::id: return how(as(std::type_identity<A>()), index)
    switch (array.type_id()) {
    KILN_CASE(BOOL, BooleanArray, number);
    KILN_CASE(INT8, Int8Array, number);     KILN_CASE(UINT8, UInt8Array, number);
    KILN_CASE(INT16, Int16Array, number);   KILN_CASE(UINT16, UInt16Array, number);
    KILN_CASE(INT32, Int32Array, number);   KILN_CASE(UINT32, UInt32Array, number);
    KILN_CASE(INT64, Int64Array, number);   KILN_CASE(UINT64, UInt64Array, number);
    KILN_CASE(FLOAT, FloatArray, number);   KILN_CASE(DOUBLE, DoubleArray, number);
    KILN_CASE(STRING, StringArray, text);   KILN_CASE(BINARY, BinaryArray, binary);
    KILN_CASE(LARGE_STRING, LargeStringArray, text);
    KILN_CASE(LARGE_BINARY, LargeBinaryArray, binary);
    KILN_CASE(STRING_VIEW, StringViewArray, text);
    KILN_CASE(BINARY_VIEW, BinaryViewArray, binary);
    KILN_CASE(LIST, ListArray, list);       KILN_CASE(LARGE_LIST, LargeListArray, list);
    KILN_CASE(MAP, ListArray, list);        KILN_CASE(FIXED_SIZE_LIST, FixedSizeListArray, list);
    KILN_CASE(LIST_VIEW, ListViewArray, list);
    KILN_CASE(LARGE_LIST_VIEW, LargeListViewArray, list);
    KILN_CASE(STRUCT, StructArray, object);
    KILN_CASE(DICTIONARY, DictionaryArray, entry);
    KILN_CASE(EXTENSION, ExtensionArray, stored);
#undef KILN_CASE
    // clang-format on
    default:
      if (is_nested(array.type_id()))
        throw std::runtime_error("the type " + array.type()->ToString() + " is not supported");
      return valueOf(array.GetScalar(index))->ToString();
    }
  }

  uint64_t bytes = 0;

private:
  static Json number(const auto &array, int64_t index) {
    auto value = array.Value(index);
    return std::isnan(static_cast<double>(value)) ? Json() : Json(value);
  }

  Json text(const auto &array, int64_t index) {
    std::string_view view = array.GetView(index);
    return (bytes += view.size()) > limit ? Json() : Json(view);
  }

  Json binary(const auto &array, int64_t index) {
    std::string_view view = array.GetView(index);
    return (bytes += view.size()) > limit
               ? Json()
               : Json::binary(std::vector<uint8_t>(view.begin(), view.end()));
  }

  Json list(const auto &array, int64_t index) {
    Json items = Json::array();
    for (int64_t i = 0; i < array.value_length(index) && bytes <= limit; ++i)
      items.push_back(read(*array.values(), array.value_offset(index) + i));
    return items;
  }

  Json object(const arrow::StructArray &array, int64_t index) {
    Json members = Json::object();
    for (int field = 0; field < array.num_fields() && bytes <= limit; ++field) {
      const std::string &name = array.type()->field(field)->name();
      bytes += name.size() + 4 * sizeof(Json);
      members[name] = read(*array.field(field), index);
    }
    return members;
  }

  Json entry(const arrow::DictionaryArray &array, int64_t index) {
    return read(*array.dictionary(), array.GetValueIndex(index));
  }

  Json stored(const arrow::ExtensionArray &array, int64_t index) {
    return read(*array.storage(), index);
  }

  uint64_t limit;
};

void collectLeaves(const parquet::arrow::SchemaField &field, std::vector<int> &leaves) {
  if (field.is_leaf())
    leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField &child : field.children)
    collectLeaves(child, leaves);
}

/// The pool is never destroyed, because Arrow's I/O threads may free a buffer after its file is
/// closed.
arrow::MemoryPool &sharedPool(const ArrowLimits &limits) {
  // Use the system allocator, because Arrow's default one retains freed memory.
  static auto &pool = *new arrow::CappedMemoryPool(arrow::system_memory_pool(),
                                                   static_cast<int64_t>(limits.bufferBytes));
  return pool;
}

class File final : public ArrowFile {
public:
  File(const std::string &path, const ArrowLimits &limits)
      : limits(limits), pool(sharedPool(limits)),
        input(valueOf(arrow::io::ReadableFile::Open(path, &pool))) {
    std::string start = valueOf(input->Read(6))->ToString();
    start.starts_with("PAR") ? openParquet() : openIpc(/*hasFooter=*/start == "ARROW1");
  }

  std::vector<std::string> columns() const override { return schema->field_names(); }

  std::string metadata(const std::string &key) const override {
    return schema->metadata() ? schema->metadata()->Get(key).ValueOr("") : "";
  }

  std::optional<uint64_t> rowCount() const override {
    if (!parquetFile)
      return std::nullopt;
    return parquetFile->parquet_reader()->metadata()->num_rows();
  }

  void select(std::span<const std::string> columns) override {
    selected.assign(columns.begin(), columns.end());
    std::vector<int> leaves;
    for (const std::string &name : selected) {
      int field = schema->GetFieldIndex(name);
      if (field < 0)
        throw std::runtime_error("it has no column '" + name + "', or several");
      if (parquetFile)
        collectLeaves(parquetFile->manifest().schema_fields[field], leaves);
    }
    if (!parquetFile)
      return;
    std::vector<int> groups(parquetFile->num_row_groups());
    std::iota(groups.begin(), groups.end(), 0);
    batches = valueOf(parquetFile->GetRecordBatchReader(groups, leaves));
  }

  std::optional<Row> next() override {
    while (rowInBatch == rowsInBatch)
      if (!readBatch())
        return std::nullopt;
    CellReader reader(limits.rowBytes);
    Json cells = Json::object();
    for (size_t column = 0; column < selected.size(); ++column)
      cells[selected[column]] = reader.read(*arrays[column], rowInBatch);
    ++rowInBatch;
    ++rowsRead;
    return Row{std::move(cells), reader.bytes};
  }

  double fractionRead() const override {
    auto fraction = [](double part, double whole) { return whole > 0 ? part / whole : 1; };
    if (std::optional<uint64_t> rows = rowCount())
      return fraction(rowsRead, *rows);
    return ipcFile ? fraction(batchesRead, ipcFile->num_record_batches())
                   : fraction(stream->Tell().ValueOr(0), input->GetSize().ValueOr(0));
  }

private:
  void openParquet() {
    // Without these settings a whole row group, or the whole file, would be read at once.
    parquet::ReaderProperties pages(&pool);
    pages.enable_buffered_stream();
    pages.set_buffer_size(1 << 16);
    pages.set_page_checksum_verification(true);
    // A list takes two levels of a Parquet schema.
    pages.set_schema_depth_limit(2 * limits.depth);
    parquet::ArrowReaderProperties rows(/*use_threads=*/false);
    rows.set_pre_buffer(false);
    rows.set_batch_size(32);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.Open(input, pages));
    parquetFile = valueOf(builder.memory_pool(&pool)->properties(rows)->Build());
    check(parquetFile->GetSchema(&schema));
  }

  void openIpc(bool hasFooter) {
    auto options = arrow::ipc::IpcReadOptions::Defaults();
    options.memory_pool = &pool;
    options.use_threads = false;
    options.max_recursion_depth = limits.depth;
    // Reading from the file directly would allocate any length that a message claims. This stream
    // is bounded by the file's size.
    stream = valueOf(arrow::io::RandomAccessFile::GetStream(input, 0, valueOf(input->GetSize())));
    if (hasFooter)
      ipcFile = valueOf(arrow::ipc::RecordBatchFileReader::Open(input, options));
    else
      batches = valueOf(arrow::ipc::RecordBatchStreamReader::Open(stream, options));
    schema = ipcFile ? ipcFile->schema() : batches->schema();
  }

  bool readBatch() {
    arrays.clear();
    std::shared_ptr<arrow::RecordBatch> batch;
    if (!ipcFile)
      check(batches->ReadNext(&batch));
    else if (batchesRead < ipcFile->num_record_batches())
      batch = valueOf(ipcFile->ReadRecordBatch(batchesRead++));
    if (!batch) {
      if (rowCount().value_or(rowsRead) != rowsRead)
        throw std::runtime_error("its number of rows differs from that in its footer");
      return false;
    }
    // IPC offsets are used as stored, so they need full validation. UTF-8 is checked row by row.
    check(parquetFile ? batch->Validate() : batch->ValidateFull());
    for (const std::string &name : selected)
      arrays.push_back(batch->GetColumnByName(name));
    rowInBatch = 0;
    rowsInBatch = batch->num_rows();
    return true;
  }

  ArrowLimits limits;
  arrow::MemoryPool &pool;
  std::shared_ptr<arrow::io::ReadableFile> input;
  std::shared_ptr<arrow::io::InputStream> stream;
  std::unique_ptr<parquet::arrow::FileReader> parquetFile;
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> ipcFile;
  /// The reader for Parquet or for an IPC stream.
  std::shared_ptr<arrow::RecordBatchReader> batches;
  std::shared_ptr<arrow::Schema> schema;
  std::vector<std::string> selected;
  /// The selected columns of the current batch.
  arrow::ArrayVector arrays;
  int64_t rowInBatch = 0, rowsInBatch = 0;
  uint64_t rowsRead = 0;
  int batchesRead = 0;
};

std::unique_ptr<ArrowFile> openFile(const std::string &path, const ArrowLimits &limits) {
  return std::make_unique<File>(path, limits);
}

} // namespace
} // namespace kiln

KILN_PLUGIN(kiln::ArrowPlugin){kiln::openFile};
