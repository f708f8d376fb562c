// Only rank 0 acts on the flags and reads the data. All ranks must have the same flags and data, so
// that a difference is not silently ignored. File paths may differ between machines.
#include "tools/kiln/MeshCommand.h"

#include "runtime/pef/Checksum.h"
#include "tools/flags/CommandLine.h"

#include <algorithm>

namespace kiln {

namespace fs = std::filesystem;

static constexpr std::array<std::string_view, 5> dataFlags{
    "train_file", "validation_file", "test_file", "data_dir", "input_tensors"};
static constexpr std::array<std::string_view, 6> perMachineFlags{
    "p", "output_folder", "threads", "device", "token", "local_files_only"};

Resources resourcesFrom(const CommandLine &line) {
  Resources resources;
  line.read("threads", resources.threads);
  line.read("device", resources.gpu);
  return resources;
}

static uint64_t checksumOfText(std::string_view text) {
  return pef::checksum(std::as_bytes(std::span(text)));
}

/// For a directory, this covers the contents of its top-level files, and the names and sizes of the
/// files in its subdirectories.
static uint64_t checksumOfData(const fs::path &path) {
  std::error_code ignored;
  if (std::optional<uint64_t> checksum = pef::checksumOfFile(path))
    return *checksum;
  uint64_t sum = 0;
  for (fs::recursive_directory_iterator walk(path, ignored); walk != fs::end(walk);
       walk.increment(ignored))
    if (walk->is_regular_file(ignored))
      sum += checksumOfText(
          fmt::format("{} {}", walk->path().lexically_relative(path).string(),
                      walk.depth() == 0 ? checksumOfData(walk->path()) : walk->file_size(ignored)));
  return sum;
}

static std::vector<Fingerprint> fingerprintsOf(const CommandLine &line) {
  std::vector<Fingerprint> fingerprints;
  for (const Flag &flag : kilnFlags()) {
    if (std::ranges::count(perMachineFlags, flag.name()) > 0)
      continue;
    Fingerprint &fingerprint = fingerprints.emplace_back(Fingerprint{dashed(flag.name())});
    if (const Json *value = line.find(flag.name()))
      fingerprint.value =
          std::ranges::count(dataFlags, flag.name()) > 0
              ? checksumOfData(value->get<std::string>())
              : checksumOfText(value->dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  return fingerprints;
}

ExitStatus runAsRanks(const fs::path &artifact, const CommandLine &line,
                      std::span<const std::string> args,
                      std::function<ExitStatus(World *)> onRankZero) {
  return runOnMesh({artifact, resourcesFrom(line), args, [&] { return fingerprintsOf(line); },
                    std::move(onRankZero)});
}

} // namespace kiln
