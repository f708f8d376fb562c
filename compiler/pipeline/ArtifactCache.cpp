// An entry's key covers the model's description, the flags, the compiler, the CPU, the hub's
// commits and the contents of each file. Sizes and modification times do not prove that a file is
// unchanged, so they are not used.
#include "compiler/pipeline/ArtifactCache.h"

#include "compiler/pipeline/Compile.h"
#include "compiler/pipeline/PretrainedModel.h"
#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/device/Cores.h"
#include "runtime/io/data/FileFormat.h"
#include "runtime/io/data/InputRows.h"
#include "runtime/io/hub/HubOptions.h"
#include "runtime/pef/Artifact.h"
#include "runtime/pef/CacheDirectory.h"
#include "runtime/pef/Checksum.h"
#include "runtime/pef/CpuFeatures.h"
#include "runtime/tasks/Task.h"

#include "llvm-c/Core.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/TargetParser/Host.h"

#include <set>

namespace kiln {
namespace {

/// Everything that determines the contents of an artifact, gathered without compiling it.
class CacheKey {
public:
  /// Resolves the model's files as a compile does, and throws what that would. `sources.hub.record`
  /// must be set. It then pins a compile with these settings to the same commits.
  explicit CacheKey(const CompileSettings &settings);

  /// 32 hexadecimal digits. Each call reads the files again.
  std::string digest() const;

private:
  void addFact(std::string_view fact);
  void addFile(std::string_view role, const std::filesystem::path &path);
  void addMachine();
  void addDataFiles(const CompileSettings &settings, std::string_view task);

  std::string scratchDir;
  std::string facts;
  std::vector<std::filesystem::path> files;
};

} // namespace

CacheKey::CacheKey(const CompileSettings &settings) : scratchDir(settings.cache->scratchDir) {
  std::unique_ptr<pef::ModelT> model = settings.sources.isGiven() ? resolvePretrainedFiles(settings)
                                                                  : std::make_unique<pef::ModelT>();
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(pef::Model::Pack(builder, model.get()));
  addFact({reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()});
  for (const GivenFlag &flag : settings.output.givenFlags)
    addFact(fmt::format("--{}={}", flag.name, flag.value));
  for (const auto &[repository, commit] : settings.sources.hub.record->commits)
    addFact(fmt::format("{} {}", repository, commit));
  for (const auto &[name, path] : settings.sources.hub.record->files)
    addFile(name, path);
  addDataFiles(settings, model->task);
  addMachine();
}

void CacheKey::addFact(std::string_view fact) {
  std::string text(fact);
  for (size_t at = 0; !scratchDir.empty() && (at = text.find(scratchDir, at)) != text.npos;)
    text.erase(at, scratchDir.size());
  facts += fmt::format("{}:{}", text.size(), text);
}

void CacheKey::addFile(std::string_view role, const std::filesystem::path &path) {
  // Only regular files are hashed. A shipped decision file is part of the compiler, a directory of
  // images contributes only its labels, which the description holds, and the compile itself reports
  // a missing file.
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

void CacheKey::addDataFiles(const CompileSettings &settings, std::string_view task) {
  addFile("config", settings.sources.configName.value_or(""));
  addFile("program", settings.exported.program.value_or(""));
  addFile("training", settings.trainingData.file);
  addFile("kernels", settings.target.standInFile);
  for (const std::string &path : settings.decisions.files)
    addFile(path, path);
  if (!settings.calibration || !settings.calibration->file)
    return;
  const std::filesystem::path &sample = *settings.calibration->file;
  addFile("calibration", sample);
  std::error_code ignored;
  std::set<std::filesystem::path> shards;
  for (const auto &entry : std::filesystem::directory_iterator(sample, ignored))
    if (isShardName(entry.path()))
      shards.insert(entry.path());
  for (const std::filesystem::path &shard : shards)
    addFile("calibration", shard);
  InputKind input = findTask(std::string(task)).input;
  std::optional<Modality> medium = modalityOf(input);
  if (!medium)
    return;
  const char *field = fieldOfModality(*medium);
  std::unique_ptr<InputRows> rows = InputRows::open(sample, input, settings.calibration->format);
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
  addFact(instructionSetLimit());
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

std::filesystem::path compileIntoCache(CompileSettings settings) {
  settings.trainingData.hub.record = settings.sources.hub.record = std::make_shared<SourceRecord>();
  uint64_t bound = getCacheSizeBound();
  // Both the key and the compile look for the model's files.
  dropRepeatedMessages();
  CacheKey key(settings);
  std::string digest = key.digest();
  std::filesystem::path entry = settings.cache->directory / (digest + ".pef");
  settings.output.path = entry;
  // --dump-ir needs a real compile, so it never hits the cache.
  auto isHit = [&] { return !settings.output.dumpIr && isIntactArtifact(entry); };
  if (isHit()) {
    markCacheEntryUsed(entry);
    return entry;
  }
  FileDescriptor lock = lockCacheEntry(entry);
  if (isHit())
    return entry;
  compile(std::move(settings));
  if (key.digest() != digest) {
    std::filesystem::remove(entry);
    throw failure("a file changed while the model was compiled from it; try again");
  }
  pruneCache(entry.parent_path(), bound, /*kept=*/entry);
  return entry;
}

} // namespace kiln
