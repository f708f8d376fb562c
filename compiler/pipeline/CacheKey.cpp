// The key covers the model's description, the flags, the compiler, the CPU, the hub's commits and
// the contents of each file. Sizes and times of files prove nothing, so they play no part.
#include "compiler/pipeline/CacheKey.h"

#include "compiler/frontend/Model.h"
#include "compiler/pipeline/Sources.h"
#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/device/Cores.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/InputRows.h"
#include "runtime/pef/Checksum.h"
#include "runtime/tasks/Task.h"

#include "llvm-c/Core.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/TargetParser/Host.h"

#include <set>

namespace kiln {

/// Asks for the config, the tokenizer and the weights, so that the record has their files.
static std::unique_ptr<pef::ModelT> resolveSources(const CompileOptions &options) {
  Sources sources(options);
  Model model(sources.readConfig(), sources.getTokenizerFiles(), options);
  pef::ProgramT program;
  program.model = model.describe(sources.getName());
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  ModelGraph graph = model.buildGraph(&context, model.getMaxSeqLength(), /*decide=*/nullptr);
  for (const pef::ParameterT &parameter : graph.parameters)
    program.parameters.push_back(std::make_unique<pef::ParameterT>(parameter));
  sources.collectFiles(program);
  if (options.embedWeights || options.calibrationFile || options.choosesPrecision)
    sources.openParameters(program);
  return std::move(program.model);
}

CacheKey::CacheKey(const CompileOptions &options) : scratchDir(options.scratchDir) {
  std::unique_ptr<pef::ModelT> model = resolveSources(options);
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(pef::Model::Pack(builder, model.get()));
  addFact({reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()});
  for (const GivenFlag &flag : options.givenFlags)
    addFact(fmt::format("--{}={}", flag.name, flag.value));
  for (const auto &[repository, commit] : options.hub.record->commits)
    addFact(fmt::format("{} {}", repository, commit));
  for (const auto &[name, path] : options.hub.record->files)
    addFile(name, path);
  addDataFiles(options, model->task);
  addMachine();
}

void CacheKey::addFact(std::string_view fact) {
  std::string text(fact);
  for (size_t at = 0; !scratchDir.empty() && (at = text.find(scratchDir, at)) != text.npos;)
    text.erase(at, scratchDir.size());
  facts += fmt::format("{}:{}", text.size(), text);
}

void CacheKey::addFile(std::string_view role, const std::filesystem::path &path) {
  // A shipped decision file has no path, and a directory of classes gives only its labels, which
  // the description holds. The compile reports a file that is missing.
  std::error_code ignored;
  std::filesystem::file_status status = std::filesystem::status(path, ignored);
  if (std::filesystem::is_other(status) || path == "-")
    throw badInput("'{}' can be read only once, so the cache cannot hash it; give a regular file, "
                   "or a path for the artifact",
                   path.string());
  if (!std::filesystem::is_regular_file(status))
    return;
  addFact(role);
  files.push_back(path);
}

void CacheKey::addDataFiles(const CompileOptions &options, std::string_view task) {
  addFile("config", options.configName.value_or(""));
  addFile("training", options.trainFile);
  addFile("kernels", options.tileModel);
  for (const std::string &path : options.decisionFiles)
    addFile(path, path);
  if (!options.calibrationFile)
    return;
  addFile("calibration", *options.calibrationFile);
  std::error_code ignored;
  std::set<std::filesystem::path> shards;
  for (const auto &entry : std::filesystem::directory_iterator(*options.calibrationFile, ignored))
    if (isColumnarName(entry.path()))
      shards.insert(entry.path());
  for (const std::filesystem::path &shard : shards)
    addFile("calibration", shard);
  InputKind input = findTask(std::string(task)).input;
  std::optional<Medium> medium = mediumOf(input);
  if (!medium)
    return;
  const char *field = fieldOfMedium(*medium);
  std::unique_ptr<InputRows> rows = InputRows::open(*options.calibrationFile, input, options.data);
  while (std::optional<InputRow> row = rows->next(/*wait=*/true))
    if (row->error.empty() && row->fields.contains(field))
      addFile(field, row->fields[field].get<std::string>());
}

/// Machines that share a home directory may differ in their CPUs.
void CacheKey::addMachine() {
  addFile("compiler", "/proc/self/exe");
  unsigned major = 0, minor = 0, patch = 0;
  LLVMGetVersion(&major, &minor, &patch);
  addFact(fmt::format("LLVM {}.{}.{}", major, minor, patch));
  std::set<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    if (feature.second)
      features.insert(feature.first().str());
  addFact(llvm::sys::getHostCPUName());
  addFact(llvm::join(features, " "));
}

std::string CacheKey::digest() const {
  llvm::BLAKE3 hash;
  hash.update(facts);
  for (const std::filesystem::path &path : files) {
    MappedFile file(path, "input");
    auto release = [&](std::span<const std::byte> chunk) { file.release(chunk); };
    hash.update(fmt::format("{:016x}", pef::checksum(file.bytes(), availableCores(), release)));
  }
  return llvm::toHex(hash.final<16>(), /*LowerCase=*/true);
}

} // namespace kiln
