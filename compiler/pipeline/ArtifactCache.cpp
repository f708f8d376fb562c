// An entry is <key>.pef, which appears whole or not at all, and <key>.lock.
#include "compiler/pipeline/ArtifactCache.h"

#include "compiler/pipeline/Compile.h"
#include "runtime/base/Error.h"
#include "runtime/pef/Artifact.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <cstring>

#include "compiler/frontend/Model.h"
#include "compiler/pipeline/Sources.h"
#include "runtime/base/Files.h"
#include "runtime/device/Cores.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/InputRows.h"
#include "runtime/io/hub/SourceRecord.h"
#include "runtime/pef/Checksum.h"
#include "runtime/tasks/Task.h"

#include "llvm-c/Core.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/TargetParser/Host.h"

#include <set>

namespace kiln {

class CacheKey {
public:
  /// Resolves the model's files as a compile does, and throws what that would. `options.hub.record`
  /// must be set, and then keeps a compile with these options to the same commits.
  explicit CacheKey(const CompileOptions &options);

  /// 32 hexadecimal digits. Each call reads the files again.
  std::string digest() const;

private:
  void addFact(std::string_view fact);
  void addFile(std::string_view role, const std::filesystem::path &path);
  void addMachine();
  void addDataFiles(const CompileOptions &options, std::string_view task);

  std::string scratchDir;
  std::string facts;
  std::vector<std::filesystem::path> files;
};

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

static bool isIntactArtifact(const std::filesystem::path &path) try {
  Artifact(path).verifySegments();
  return true;
} catch (const Error &) {
  return false;
}

/// Holds the lock until the result is destroyed. A file system without locks goes on without one.
static Descriptor lockCacheEntry(std::filesystem::path path) {
  std::error_code ignored; // A directory that cannot be made shows in the error of `open`.
  std::filesystem::create_directories(path.parent_path(), ignored);
  path.replace_extension(".lock");
  Descriptor lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (lock.get() < 0)
    throw badInput("cannot write '{}': {}; set KILN_CACHE to another directory", path.string(),
                   std::strerror(errno));
  ::flock(lock.get(), LOCK_EX);
  return lock;
}

std::filesystem::path compileIntoCache(CompileOptions options) {
  options.hub.record = std::make_shared<SourceRecord>();
  CacheKey key(options);
  std::string digest = key.digest();
  options.output = options.artifactCache / (digest + ".pef");
  // Only a compile writes the IR.
  auto isHit = [&] { return !options.dumpIr && isIntactArtifact(options.output); };
  if (isHit())
    return options.output;
  Descriptor lock = lockCacheEntry(options.output);
  if (isHit())
    return options.output;
  compile(options);
  if (key.digest() != digest) {
    std::filesystem::remove(options.output);
    throw failure("a file changed while the model was compiled from it; try again");
  }
  return options.output;
}

} // namespace kiln
