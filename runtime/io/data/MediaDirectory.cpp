// Walks a directory tree, following symbolic links up to a maximum depth.
#include "runtime/io/data/MediaDirectory.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/FileFormat.h"

#include <algorithm>

namespace kiln {

const char *fieldOfModality(Modality modality) {
  return modality == Modality::Image ? "image" : "audio";
}

bool isMediaFile(const std::filesystem::path &path, Modality modality) {
  // Formats that Kiln cannot decode are listed too, so that they cause an error instead of being
  // skipped.
  std::string_view extensions =
      modality == Modality::Image
          ? ".jpg .jpeg .jfif .png .bmp .gif .webp .tif .tiff .heic .avif "
          : ".wav .flac .ogg .oga .opus .mp3 .aif .aiff .au .m4a .aac .wma .webm "
            ".mp4 .mka .mkv .mov .caf .amr .w64 .sph ";
  std::string extension = extensionOf(path);
  return !extension.empty() && extensions.find(extension + " ") != std::string_view::npos;
}

bool isMediaFile(const std::filesystem::path &path) {
  return isMediaFile(path, Modality::Image) || isMediaFile(path, Modality::Audio);
}

bool isMediaDirectory(const std::filesystem::path &path) {
  std::error_code absent;
  // `datasets` allows a metadata.parquet in a directory of images.
  auto isShard = [](const std::filesystem::path &file) {
    return isShardName(file) && file.stem() != "metadata";
  };
  return path != "-" && std::filesystem::is_directory(path, absent) &&
         std::ranges::none_of(std::filesystem::directory_iterator(path, absent), isShard);
}

std::vector<std::filesystem::path> listMedia(const std::filesystem::path &directory,
                                             Modality modality) {
  namespace fs = std::filesystem;
  constexpr int maxDepth = 16;
  std::vector<fs::path> files;
  try {
    fs::recursive_directory_iterator entry(directory,
                                           fs::directory_options::follow_directory_symlink);
    for (; entry != fs::end(entry); ++entry) {
      std::string name = entry->path().filename();
      if (entry.depth() > maxDepth)
        throw badInput("'{}' has directories more than {} deep; does a link lead back into it?",
                       directory.string(), maxDepth);
      if (name.starts_with('.') || name == "__MACOSX")
        entry.disable_recursion_pending();
      else if (isMediaFile(name, modality) && !entry->is_directory())
        files.push_back(entry->path().lexically_relative(directory));
    }
  } catch (const fs::filesystem_error &error) {
    throw badInput("cannot read the directory '{}': {}", directory.string(),
                   error.code().message());
  }
  if (files.empty())
    throw badInput("the directory '{}' holds no {}", directory.string(),
                   modality == Modality::Image ? "JPEG or PNG file"
                                               : "WAV, FLAC, MP3 or other audio file");
  std::ranges::sort(files);
  return files;
}

std::filesystem::path resolveListedPath(const std::filesystem::path &path,
                                        const std::filesystem::path &list) {
  std::error_code absent;
  std::filesystem::path beside = list.parent_path() / path;
  return !std::filesystem::exists(path, absent) && std::filesystem::exists(beside, absent) ? beside
                                                                                           : path;
}

} // namespace kiln
