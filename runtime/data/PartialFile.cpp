// Opens, continues and renames the growing output.
#include "runtime/data/PartialFile.h"

#include "runtime/base/Error.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace kiln {

std::filesystem::path partialPathOf(const std::filesystem::path &path) {
  return path.string() + ".partial";
}

static Error cannotWrite(const std::filesystem::path &name) {
  return failure("cannot write '{}': {}", name.string(), std::strerror(errno));
}

PartialFile::PartialFile(const std::filesystem::path &target, bool resume, const Keep &keep)
    : path(target), partial(partialPathOf(target)) {
  std::error_code ignored; // A folder that cannot be made shows in the error of `open`.
  if (std::filesystem::is_directory(path, ignored) || !path.has_filename())
    throw badInput("cannot write '{}': it is a folder", path.string());
  if (std::filesystem::is_other(path, ignored))
    throw badInput("cannot write '{}': it is not a regular file", path.string());
  std::filesystem::create_directories(path.parent_path(), ignored);
  descriptor = Descriptor(::open(partial.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (descriptor.get() < 0)
    throw badInput("cannot write '{}': {}", path.string(), std::strerror(errno));
  cutToSize(resume, keep);
}

void PartialFile::cutToSize(bool resume, const Keep &keep) {
  if (::flock(descriptor.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw badInput("another process is writing '{}'; wait for it, or choose another --output",
                   partial.string());
  MappedFile earlier(partial, "partial output");
  std::string_view bytes(reinterpret_cast<const char *>(earlier.bytes().data()),
                         earlier.bytes().size());
  if (!resume && !bytes.empty())
    warn(fmt::format("starting '{}' afresh; --resume would have continued it", partial.string()));
  if (::ftruncate(descriptor.get(), resume ? keep(bytes) : 0) != 0 ||
      ::lseek(descriptor.get(), 0, SEEK_END) < 0)
    throw cannotWrite(partial);
}

PartialFile::~PartialFile() {
  if (!partial.empty() && ::lseek(descriptor.get(), 0, SEEK_END) == 0)
    ::unlink(partial.c_str());
}

void PartialFile::commit(std::string_view start) {
  if (::pwrite(descriptor.get(), start.data(), start.size(), 0) != std::ssize(start) ||
      ::fsync(descriptor.get()) != 0 || ::rename(partial.c_str(), path.c_str()) != 0)
    throw cannotWrite(path);
  partial.clear();
}

} // namespace kiln
