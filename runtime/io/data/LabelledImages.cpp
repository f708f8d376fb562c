// An image's class is the first directory of its path.
#include "runtime/io/data/LabelledImages.h"

#include "runtime/base/Error.h"
#include "runtime/base/SplitMix.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/tokenizer/Utf8.h"

#include <algorithm>
#include <numeric>

namespace kiln {

/// Sorted paths are grouped by class, so a subset must be taken from a shuffle. The shuffle depends
/// only on the paths, so that every run holds out the same images.
static void shuffleByName(std::vector<std::filesystem::path> &files) {
  std::ranges::sort(files, {}, [](const std::filesystem::path &file) {
    const std::string &name = file.native();
    auto mix = [](uint64_t key, unsigned char letter) { return splitMix(key, letter); };
    return std::accumulate(name.begin(), name.end(), uint64_t{0}, mix);
  });
}

static std::vector<LabelledText> readClassDirectories(DataSource source, bool labelled,
                                                      BadExamples &bad) {
  std::vector<std::filesystem::path> files = listMedia(source.file, Modality::Image);
  if (!source.isWholeFile() || (source.limit && labelled))
    shuffleByName(files);
  std::vector<LabelledText> examples;
  for (const std::filesystem::path &file : files) {
    std::string path = source.file / file, directory = *file.begin();
    if (labelled && directory == "train" && std::distance(file.begin(), file.end()) > 2)
      throw badInput("'{}' holds splits, not classes; give '{}'", source.file.string(),
                     (source.file / directory).string());
    LabelledText example{quoteJson(file.string()), path, path};
    auto readLabel = [&] {
      if (!file.has_parent_path())
        throw badInput("the image is not in a class directory");
      example.labels = {normalizeLabel(toValidUtf8(directory))};
    };
    if (!labelled || bad.passes(path, readLabel))
      examples.push_back(std::move(example));
  }
  source.isShuffled = false;
  source.selectExamples(examples);
  return examples;
}

LabelledTexts readLabelledImages(const DataSource &source, bool labelled, BadExamples &bad) {
  if (source.shards.empty() && isMediaDirectory(source.file))
    return {readClassDirectories(source, labelled, bad)};
  return readLabelledTexts(source, labelled, bad, Modality::Image);
}

} // namespace kiln
