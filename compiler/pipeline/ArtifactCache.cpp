// An entry is <key>.pef, which appears whole or not at all, and <key>.lock.
#include "compiler/pipeline/ArtifactCache.h"

#include "compiler/pipeline/CacheKey.h"
#include "compiler/pipeline/Compile.h"
#include "runtime/base/Error.h"
#include "runtime/pef/Artifact.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <cstring>

namespace kiln {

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
