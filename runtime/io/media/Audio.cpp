// Decodes, downmixes and resamples block by block, so that only the result is held in full.
#include "runtime/io/media/Audio.h"

#include "runtime/base/Error.h"
#include "runtime/base/SharedLibrary.h"
#include "runtime/io/media/AudioPlugin.h"
#include "runtime/io/media/MediaFile.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>
#include <numeric>
#include <soxr.h>
#include <utility>

namespace kiln {

using namespace std::string_view_literals;

namespace {

constexpr size_t audioBlockFrames = 1 << 12;

const AudioPlugin &audioPlugin() {
  static constexpr unsigned char image[] = {
#include "KilnAudioPlugin.inc"
  };
#ifdef KILN_BUNDLED_AVFORMAT
  // The loader uses the Python module's search path for this call, but not for a plugin's needs.
  static const SharedLibrary bundled(std::array{KILN_BUNDLED_AVFORMAT},
                                     "reading audio needs the wheel's copy of FFmpeg",
                                     "install the wheel again");
#endif
  static const auto &plugin = *static_cast<const AudioPlugin *>(
      loadPlugin(image, "reading audio needs FFmpeg's libraries",
                 "install them (libavformat" KILN_AVFORMAT_MAJOR " on Debian)"));
  return plugin;
}

/// libsoxr is the resampler that librosa uses. It is loaded on the first call.
struct SoxrLibrary {
  static const SoxrLibrary &get() {
    static const SoxrLibrary functions = [] {
      SharedLibrary library(std::array{"libsoxr.so.0", KILN_SOXR_LIBRARY},
                            "resampling audio needs libsoxr", "install it (libsoxr0 on Debian)");
      SoxrLibrary loaded{};
      library.load(loaded.create, "soxr_create");
      library.load(loaded.process, "soxr_process");
      library.load(loaded.destroy, "soxr_delete");
      return loaded;
    }();
    return functions;
  }

  decltype(&soxr_create) create;
  decltype(&soxr_process) process;
  decltype(&soxr_delete) destroy;
};

class Resampler {
public:
  Resampler(uint32_t from, uint32_t to) {
    if (from == to)
      return;
    soxr_error_t error = nullptr;
    const SoxrLibrary &library = SoxrLibrary::get();
    state = {library.create(from, to, 1, &error, nullptr, nullptr, nullptr), library.destroy};
    if (error)
      throw badInput("cannot resample it: {}", error);
  }

  /// An empty block flushes the resampler.
  void append(std::span<const float> block, std::vector<float> &samples) {
    if (!state) {
      samples.insert(samples.end(), block.begin(), block.end());
      return;
    }
    const float *input = block.empty() ? nullptr : block.data();
    for (size_t produced = audioBlockFrames; produced == audioBlockFrames || !block.empty();) {
      size_t consumed = 0, before = samples.size();
      samples.resize(before + audioBlockFrames);
      if (soxr_error_t error =
              SoxrLibrary::get().process(state.get(), input ? block.data() : nullptr, block.size(),
                                         &consumed, &samples[before], audioBlockFrames, &produced))
        throw badInput("cannot resample it: {}", error);
      samples.resize(before + produced);
      block = block.subspan(consumed);
    }
  }

private:
  std::unique_ptr<soxr, void (*)(soxr_t)> state{nullptr, nullptr};
};

std::vector<float> decodeAndResample(std::string_view bytes, uint32_t rate) {
  std::vector<float> samples;
  std::optional<Resampler> resampler;
  int fileRate = 0;
  double seconds = 0;
  auto checkDuration = [&](double more) {
    if (seconds + more > maxAudioHours * 3600)
      throw badInput("it is longer than the limit of {} hours; cut it into parts", maxAudioHours);
  };
  auto append = [&](int blockRate, std::span<const float> block) {
    if (blockRate < 1000 || std::cmp_greater(blockRate, maxSamplingRate))
      throw badInput("its sampling rate is {} Hz, and the limits are 1000 and {}", blockRate,
                     maxSamplingRate);
    if (std::exchange(fileRate, blockRate) != blockRate) {
      if (resampler)
        resampler->append({}, samples);
      resampler.emplace(blockRate, rate);
    }
    seconds += static_cast<double>(block.size()) / blockRate;
    checkDuration(0);
    if (!block.empty())
      resampler->append(block, samples);
  };
  const AudioPlugin &plugin = audioPlugin();
  constexpr size_t maxConcatenatedFiles = 1 << 14;
  for (size_t files = 0, size = 0; !bytes.empty(); bytes.remove_prefix(size)) {
    if (++files > maxConcatenatedFiles)
      throw badInput("it concatenates more than the limit of {} files", maxConcatenatedFiles);
    size = firstAudioFileBytes(bytes);
    try {
      plugin.decode(bytes.substr(0, size), {checkDuration, append});
    } catch (const Error &) {
      throw;
    } catch (const std::runtime_error &error) {
      throw badInput("{}", error.what());
    }
  }
  if (resampler)
    resampler->append({}, samples);
  if (samples.empty())
    throw badInput("it contains no audio");
  if (!std::ranges::all_of(samples, [](float sample) { return std::isfinite(sample); }))
    throw badInput("it contains NaN or infinite samples");
  return samples;
}

} // namespace

std::vector<float> readAudio(const std::string &source, uint32_t rate) {
  MediaFile file(source, "audio file");
  if (file.bytes().empty())
    throw badInput("the audio file '{}' is empty", describeMedia(source));
  try {
    return decodeAndResample(file.bytes(), rate);
  } catch (const Error &error) {
    throw Error(error.status(), fmt::format("cannot read the audio file '{}': {}",
                                            describeMedia(source), error.what()));
  }
}

void standardize(std::span<float> samples) {
  constexpr double epsilon = 1e-7;
  auto count = static_cast<double>(samples.size());
  double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count, variance = 0;
  for (float sample : samples)
    variance += (sample - mean) * (sample - mean) / count;
  double scale = 1 / std::sqrt(variance + epsilon);
  for (float &sample : samples)
    sample = static_cast<float>((sample - mean) * scale);
}

// Each format has a marker at the start of a file: an Ogg page with the beginning-of-stream flag, a
// RIFF or FORM chunk, an ID3v2 tag, or FLAC's magic followed by its first block header.

static size_t firstOggBytes(std::string_view bytes) {
  // A file with several streams starts with one such page for each.
  size_t firstData = bytes.find("OggS\0\0"sv);
  // The flag is followed by a granule position of zero.
  return std::min(bytes.find("OggS\0\2\0\0\0\0\0\0\0\0"sv, firstData), bytes.size());
}

/// A WAV or AIFF file is a single chunk. Its length is little-endian in WAV and big-endian in AIFF.
static size_t firstChunkBytes(std::string_view bytes) {
  uint32_t declared = 0;
  std::memcpy(&declared, &bytes[4], sizeof declared);
  if (!bytes.starts_with("RIFF"))
    declared = __builtin_bswap32(declared);
  size_t end = size_t{declared} + 8;
  // A program that writes to a pipe cannot know the size, so it declares 0, or about 2 or 4 GiB.
  constexpr size_t leastUnknown = 0x7F000000, longestHeader = 1 << 16;
  if (declared == 0 || declared >= leastUnknown ||
      (end < std::min(bytes.size(), longestHeader) &&
       bytes.substr(0, end).ends_with("data\0\0\0\0"sv)))
    return bytes.size();
  std::string_view rest = bytes.substr(std::min(end, bytes.size()));
  // A chunk of an odd length is padded.
  rest.remove_prefix(rest.starts_with('\0') ? 1 : 0);
  if (rest.starts_with(bytes.substr(0, 4)))
    return bytes.size() - rest.size();
  // Some writers are off by the length of a header, and some taggers append their tags.
  constexpr size_t slackBytes = 1024;
  bool isTag = std::ranges::any_of(std::array{"ID3", "id3 ", "LIST", "APETAGEX"},
                                   [&](const char *mark) { return rest.starts_with(mark); });
  bool isPadding = rest.find_first_not_of('\0') == rest.npos;
  if (end > bytes.size() + slackBytes || (rest.size() > slackBytes && !isTag && !isPadding))
    throw badInput("it is truncated or unfinished: it has {} bytes, and its header says {}",
                   bytes.size(), end);
  return bytes.size();
}

/// The length of the ID3v2 tag that `bytes` start with, or zero.
static size_t id3Bytes(std::string_view bytes) {
  if (bytes.size() < 10 || !bytes.starts_with("ID3") || bytes[3] < 2 || bytes[3] > 4 ||
      bytes[4] != 0 || (bytes[5] & 0xF) != 0)
    return 0;
  size_t size = 0;
  for (unsigned char digit : bytes.substr(6, 4)) {
    if (digit > 0x7F)
      return 0;
    size = size << 7 | digit;
  }
  return size + 10;
}

static size_t firstMpegBytes(std::string_view bytes) {
  size_t start = 0;
  while (start < bytes.size() && id3Bytes(bytes.substr(start)) > 0)
    start += id3Bytes(bytes.substr(start));
  // A tag at the very end is not followed by frames, so it does not start a file.
  for (size_t at = start; (at = bytes.find("ID3", at)) != bytes.npos; ++at)
    if (size_t tag = id3Bytes(bytes.substr(at)); tag > 0 && at + tag + 128 < bytes.size())
      return at;
  return bytes.size();
}

size_t firstAudioFileBytes(std::string_view bytes) {
  if (bytes.size() < 12)
    return bytes.size();
  if (bytes.starts_with("OggS"))
    return firstOggBytes(bytes);
  if (bytes.starts_with("RIFF") || bytes.starts_with("FORM"))
    return firstChunkBytes(bytes);
  if (bytes.starts_with("fLaC"))
    return std::min(
        {bytes.find("fLaC\0\0\0\x22"sv, 1), bytes.find("fLaC\x80\0\0\x22"sv, 1), bytes.size()});
  if (bytes.starts_with("ID3") || bytes.starts_with('\xFF'))
    return firstMpegBytes(bytes);
  return bytes.size();
}

} // namespace kiln
