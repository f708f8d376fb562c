// The directory changes only through renames, so a kill at any moment leaves only temporary files.
#include "runtime/train/OutputDirectory.h"

#include "runtime/base/Error.h"
#include "runtime/io/model/ModelDirectory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>

namespace kiln {

/// Where a checkpoint is written, and where one waits to be removed.
static constexpr std::string_view incomingName = ".kiln-incoming", outgoingName = ".kiln-outgoing";

/// Matches those two directories, and an AtomicFile's `<name>.<extension>.<process>.tmp`.
static bool isTemporaryFile(const std::filesystem::path &name) {
  std::string process = name.stem().extension(), type = name.stem().stem().extension();
  return name == incomingName || name == outgoingName ||
         (name.extension() == ".tmp" && process.size() > 1 &&
          process.find_first_not_of("0123456789", 1) == std::string::npos &&
          (type == ".safetensors" || type == ".json" || type == ".jsonl" || type == ".txt"));
}

static void removeTree(const std::filesystem::path &path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (error)
    warn(fmt::format("cannot remove '{}': {}", path.string(), error.message()));
}

OutputDirectory::OutputDirectory(std::filesystem::path path) : location(std::move(path)) {
  std::error_code error;
  std::filesystem::create_directories(location, error);
  if (error || ::access(location.c_str(), R_OK | W_OK | X_OK) != 0)
    throw badInput("cannot write to --output_dir '{}': {}", location.string(),
                   error ? error.message() : std::strerror(errno));
  descriptor = FileDescriptor(::open(location.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // A file system without locks returns another error, and the directory then stays unlocked.
  if (::flock(descriptor.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw badInput(
        "another run is training in --output_dir '{}'; stop it, or choose another directory",
        location.string());
}

std::vector<std::string> OutputDirectory::names() const {
  std::vector<std::string> all;
  for (const auto &entry : std::filesystem::directory_iterator(location))
    all.push_back(entry.path().filename());
  return all;
}

bool OutputDirectory::isEmpty() const { return std::ranges::all_of(names(), isTemporaryFile); }

std::optional<std::string> OutputDirectory::findModelOrResult() const {
  for (const std::string &name : names())
    if (isModelFileName(name) || isResultFileName(name))
      return name;
  return std::nullopt;
}

void OutputDirectory::markStale(uint64_t step) {
  std::error_code ignored;
  auto mark = [&](const std::filesystem::path &path) {
    stale[path] = std::filesystem::last_write_time(path, ignored);
  };
  for (const std::string &name : names())
    if (isModelFileName(name) || isResultFileName(name))
      mark(location / name);
  for (uint64_t other : checkpointSteps())
    if (other > step)
      mark(checkpoint(other));
  for (const auto &entry : std::filesystem::directory_iterator(location / "runs/kiln", ignored))
    if (step == 0 && entry.path().filename().native().starts_with("events.out.tfevents."))
      mark(entry.path());
}

void OutputDirectory::removeStale(const std::function<bool(const std::string &)> &keeps) {
  std::error_code ignored;
  for (const auto &[path, written] : stale)
    if (std::filesystem::last_write_time(path, ignored) == written &&
        std::filesystem::exists(std::filesystem::symlink_status(path, ignored)) &&
        !(keeps && keeps(path.filename()))) {
      move(path, location / outgoingName);
      removeTree(location / outgoingName);
    }
}

void OutputDirectory::removeTemporaryFiles() const {
  for (const std::string &name : names())
    if (isTemporaryFile(name))
      removeTree(location / name);
}

uint64_t OutputDirectory::freeBytes() const {
  std::error_code ignored;
  std::filesystem::space_info space = std::filesystem::space(location, ignored);
  // Some network file systems report no size at all.
  return space.capacity == 0 ? UINT64_MAX : space.available;
}

std::vector<uint64_t> OutputDirectory::checkpointSteps() const {
  std::vector<uint64_t> steps;
  for (const std::string &name : names()) {
    uint64_t step = 0;
    std::from_chars(name.data() + (name.find('-') + 1), name.data() + name.size(), step);
    if (name == checkpointName(step) && std::filesystem::is_directory(location / name))
      steps.push_back(step);
  }
  std::ranges::sort(steps);
  return steps;
}

void OutputDirectory::move(const std::filesystem::path &from,
                           const std::filesystem::path &to) const {
  if (::rename(from.c_str(), to.c_str()) != 0)
    throw failure("cannot rename '{}' to '{}': {}", from.string(), to.string(),
                  std::strerror(errno));
  // After a power failure, a later removal must not be on disk without this rename.
  ::fsync(descriptor.get());
}

void OutputDirectory::writeCheckpoint(
    uint64_t step, const std::function<void(const std::filesystem::path &)> &fill) const {
  std::filesystem::path incoming = location / incomingName, outgoing = location / outgoingName;
  try {
    std::filesystem::create_directory(incoming);
    fill(incoming);
  } catch (const std::exception &error) {
    removeTree(incoming);
    const auto *known = dynamic_cast<const Error *>(&error);
    throw Error(known ? known->status() : ExitStatus::Failure,
                fmt::format("cannot save '{}': {}. Earlier checkpoints are intact",
                            checkpoint(step).string(), error.what()));
  }
  if (std::filesystem::exists(checkpoint(step)))
    move(checkpoint(step), outgoing);
  move(incoming, checkpoint(step));
  removeTree(outgoing);
}

void OutputDirectory::pruneCheckpoints(uint64_t limit, uint64_t newest, uint64_t best) const {
  std::vector<uint64_t> steps = checkpointSteps();
  std::erase_if(steps, [&](uint64_t step) { return step > newest; });
  size_t left = steps.size();
  for (uint64_t step : steps) {
    if (limit == 0 || left <= limit || step == newest || step == best)
      continue;
    move(checkpoint(step), location / outgoingName);
    removeTree(location / outgoingName);
    --left;
  }
}

} // namespace kiln
