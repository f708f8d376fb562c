// Opens, resumes and renames the partial output. A row's hash is always written before its output.
#include "runtime/io/data/PartialFile.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/Json.h"
#include "runtime/base/OutputFile.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>

#include <cerrno>
#include <cstring>

namespace kiln {

std::array<std::filesystem::path, 2> partialPathsOf(const std::filesystem::path &path) {
  std::string partial = followLinks(path).string() + ".partial";
  return {partial, partial + ".job"};
}

static Error cannotWrite(const std::filesystem::path &name) {
  return failure("cannot write '{}': {}", name.string(), std::strerror(errno));
}

static void truncateTo(const FileDescriptor &file, uint64_t bytes,
                       const std::filesystem::path &name) {
  if (::ftruncate(file.get(), bytes) != 0 || ::lseek(file.get(), 0, SEEK_END) < 0)
    throw cannotWrite(name);
}

PartialFile::PartialFile(const OutputRequest &request, const Keep &keep)
    : path(request.path), destination(prepareDestination(path)), partial(partialPathsOf(path)[0]),
      jobPath(partialPathsOf(path)[1]) {
  auto open = [&](const std::filesystem::path &name) {
    FileDescriptor file(::open(name.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
    if (file.get() < 0)
      throw badInput("cannot write '{}': {}", name.string(), std::strerror(errno));
    inheritPermissions(file, destination);
    return file;
  };
  JobIdentity identity = request.identify();
  descriptor = open(partial);
  if (::flock(descriptor.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw badInput("another process is writing '{}'; wait for it, or choose another --output",
                   partial.string());
  if (MappedFile earlier(partial, "partial output"); !earlier.text().empty() && request.resume)
    kept = keep(earlier.text(), requireSameJob(identity));
  else if (!earlier.text().empty())
    warn(fmt::format("overwriting '{}'; --resume would have continued it", partial.string()));

  job = open(jobPath);
  truncateTo(descriptor, kept.bytes, partial);
  truncateTo(job, kept.rows > 0 ? firstHash + kept.rows * sizeof(uint64_t) : 0, jobPath);
  if (kept.rows == 0)
    writeAll(job.get(), Json(identity).dump() + '\n', jobPath);
}

uint64_t PartialFile::requireSameJob(const JobIdentity &identity) {
  std::optional<MappedFile> record;
  if (std::error_code ignored; std::filesystem::exists(jobPath, ignored))
    record.emplace(jobPath, "record of the earlier run");
  std::string_view text = record ? record->text() : "";
  firstHash = text.substr(0, 4096).find('\n') + 1;
  Json earlier = Json::parse(text.substr(0, firstHash), nullptr, /*allow_exceptions=*/false);
  if (!earlier.is_object())
    throw badInput("cannot tell which run wrote '{}', since '{}' is missing or damaged; start over "
                   "without --resume",
                   partial.string(), jobPath.string());
  std::vector<std::string> differences;
  for (const auto &[subject, hash] : identity)
    if (earlier.contains(subject) && earlier[subject] != hash)
      differences.push_back(subject);
  if (!differences.empty())
    throw badInput(
        "the run that wrote '{}' had {}; repeat its command, or start over without --resume",
        partial.string(), fmt::join(differences, " and "));
  return (text.size() - firstHash) / sizeof(uint64_t);
}

bool PartialFile::answers(uint64_t index, uint64_t rowHash) const {
  uint64_t earlier = 0;
  return ::pread(job.get(), &earlier, sizeof earlier, firstHash + index * sizeof earlier) ==
             sizeof earlier &&
         earlier == rowHash;
}

PartialFile::~PartialFile() {
  if (!partial.empty() && ::lseek(descriptor.get(), 0, SEEK_END) == 0) {
    ::unlink(jobPath.c_str());
    ::unlink(partial.c_str());
  }
}

void PartialFile::append(std::string_view bytes) { writeAll(descriptor.get(), bytes, path); }

void PartialFile::appendRow(std::string_view bytes, uint64_t rowHash) {
  writeAll(job.get(), {reinterpret_cast<const char *>(&rowHash), sizeof rowHash}, path);
  append(bytes);
}

void PartialFile::commit(std::string_view start) {
  if (::pwrite(descriptor.get(), start.data(), start.size(), 0) != std::ssize(start) ||
      ::fsync(descriptor.get()) != 0 || ::rename(partial.c_str(), destination.c_str()) != 0)
    throw cannotWrite(path);
  ::unlink(jobPath.c_str());
  partial.clear();
}

} // namespace kiln
