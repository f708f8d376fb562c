// The fuzz target for .pt2 files, which is a program of its own because it needs MLIR. Whatever the
// bytes, the importer must build a valid graph or throw a BadInput.
#include "compiler/import/ImportedModel.h"
#include "test/fuzz/Inputs.h"

#include "mlir/IR/Verifier.h"

namespace kiln {
namespace {

/// An uncompressed zip archive. Its checksums are zero, as the importer does not read them.
std::string zipFiles(const NamedFiles &files) {
  auto bytesOf = [](uint64_t value, size_t size) {
    return std::string(reinterpret_cast<const char *>(&value), size);
  };
  std::string archive, directory;
  for (const auto &[name, contents] : files) {
    std::string fields = std::string(14, '\0') + bytesOf(contents.size(), 4) +
                         bytesOf(contents.size(), 4) + bytesOf(name.size(), 2) + bytesOf(0, 2);
    directory += fmt::format("PK\1\2{}{}{}{}{}", bytesOf(0, 2), fields, std::string(10, '\0'),
                             bytesOf(archive.size(), 4), name);
    archive += fmt::format("PK\3\4{}{}{}", fields, name, contents);
  }
  return archive + directory + "PK\5\6" + bytesOf(0, 4) + bytesOf(files.size(), 2) +
         bytesOf(files.size(), 2) + bytesOf(directory.size(), 4) + bytesOf(archive.size(), 4) +
         bytesOf(0, 2);
}

void readParameters(const ImportedModel &model, llvm::ArrayRef<pef::ParameterT> parameters) {
  constexpr uint64_t mostElements = 1 << 20;
  std::unique_ptr<ParameterSource> source = model.openParameters();
  ThreadPool pool(1);
  for (const pef::ParameterT &parameter : parameters) {
    std::optional<uint64_t> count = pef::elementCount(parameter.shape);
    require(count.has_value(), "a parameter has a size");
    if (std::vector<float> elements(*count <= mostElements ? *count : 0); !elements.empty())
      source->read(parameter, elements, pool);
  }
}

void buildEntry(const ImportedModel &model, Phase phase, graph::EntryRole role) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  int64_t length = model.getMaxLength();
  GraphBuilder builder(&context,
                       model.adapt({.phase = phase, .maxSeqLength = length, .tokenBudget = length}),
                       /*initializerRange=*/0);
  model.buildEntry(builder, role);
  ModelGraph graph = builder.finish();
  require(mlir::succeeded(mlir::verify(*graph.module)), "the graph is valid");
  readParameters(model, graph.interface.parameters);
}

/// The input is an archive, or else its members. Changes to those reach the JSON inside.
void fuzzExportedProgram(std::string_view input) {
  MemoryFile file(input.starts_with("PK") ? std::string(input) : zipFiles(splitFiles(input)));
  ImportedModel model(file.path(), {});
  tolerateBadInput([&] { buildEntry(model, Phase::Inference, graph::EntryRole::Forward); });
  buildEntry(model, Phase::Train, graph::EntryRole::Autograd);
}

} // namespace
} // namespace kiln

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  kiln::tolerateBadInput(
      [&] { kiln::fuzzExportedProgram({reinterpret_cast<const char *>(data), size}); });
  return 0;
}
