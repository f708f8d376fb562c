// `kiln cache`: lists and prunes the artifacts that were compiled without a path of their own.
#include "runtime/base/ByteSize.h"
#include "runtime/pef/Artifact.h"
#include "runtime/pef/CacheDirectory.h"
#include "tools/kiln/CachedCompile.h"
#include "tools/kiln/Commands.h"

#include <fmt/chrono.h>

namespace kiln {

static std::string describeCached(const std::filesystem::path &path) try {
  Artifact artifact(path);
  const pef::ProgramT &program = artifact.program();
  return fmt::format("{}, {} {}, {}", program.model->source,
                     program.model->task.empty() ? "module" : program.model->task,
                     pef::isTraining(program) ? "training" : "inference", program.target->name);
} catch (const Error &) {
  return "unreadable";
}

static std::string summarizeEntries(std::span<const CacheEntry> entries) {
  uint64_t bytes = 0;
  for (const CacheEntry &entry : entries)
    bytes += entry.bytes;
  return fmt::format("{} artifact{}, {}", entries.size(), entries.size() == 1 ? "" : "s",
                     approximateByteSize(bytes));
}

static uint64_t readSizeBound(const CommandLine &line) {
  std::optional<std::string> given = line.get<std::string>("max_size");
  if (!given)
    return getCacheSizeBound();
  if (std::optional<uint64_t> bytes = *given == "0" ? 0 : parseByteSize(*given))
    return *bytes;
  throw badInput("--max_size takes a size such as 8GiB or 500MB, or 0, not '{:.80}'", *given);
}

ExitStatus cacheCommand(const CommandLine &line) {
  std::filesystem::path directory = getCacheDirectory();
  uint64_t bound = readSizeBound(line);
  std::string text;
  if (line.getAction() == "prune") {
    text = fmt::format("removed {}\n", summarizeEntries(pruneCache(directory, bound)));
  } else if (line.getAction() != "list" || line.find("max_size")) {
    throw badInput("give `kiln cache list`, or `kiln cache prune` with an optional --max_size");
  } else {
    for (const auto &[path, bytes, lastUse] : listCacheEntries(directory)) {
      std::time_t time =
          std::chrono::system_clock::to_time_t(std::chrono::file_clock::to_sys(lastUse));
      text += fmt::format("{}  {:%Y-%m-%d %H:%M}  {:>9}  {}\n", path.filename().string(),
                          fmt::gmtime(time), approximateByteSize(bytes), describeCached(path));
    }
  }
  printResult(fmt::format("{}'{}' holds {}, and is limited to {}\n", text, directory.string(),
                          summarizeEntries(listCacheEntries(directory)),
                          formatByteSize(getCacheSizeBound())));
  return ExitStatus::Success;
}

} // namespace kiln
