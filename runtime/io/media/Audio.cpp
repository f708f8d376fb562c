// Decodes, downmixes and resamples block by block, so that only the result is held in full.
#include "runtime/io/media/Audio.h"

#include "runtime/base/Error.h"
#include "runtime/base/Plugin.h"
#include "runtime/base/SharedLibrary.h"
#include "runtime/io/media/AudioPlugin.h"
#include "runtime/io/media/JoinedAudio.h"
#include "runtime/io/media/MediaFile.h"

#include <soxr.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

namespace kiln {
namespace {

constexpr size_t audioBlockFrames = 1 << 12;

const AudioPlugin &audioPlugin() {
  static constexpr unsigned char image[] = {
#include "KilnAudioPlugin.inc"
  };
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

} // namespace kiln
