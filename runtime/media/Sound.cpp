// Decodes, mixes down and resamples a block at a time, so that only the result is ever whole.
#include "runtime/media/Sound.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/media/SoundLibraries.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

namespace kiln {
namespace {

constexpr size_t soundBlockFrames = 1 << 14;

class Resampler {
public:
  Resampler(uint32_t from, uint32_t to) {
    if (from == to)
      return;
    soxr_error_t error = nullptr;
    const SoxrLibrary &library = SoxrLibrary::get();
    state = {library.create(from, to, 1, &error, nullptr, nullptr, nullptr), library.destroy};
    if (error)
      throw badInput("cannot change its rate: {}", error);
  }

  /// An empty block marks the end.
  void append(std::span<const float> block, std::vector<float> &samples) {
    if (!state) {
      samples.insert(samples.end(), block.begin(), block.end());
      return;
    }
    const float *input = block.empty() ? nullptr : block.data();
    for (size_t made = soundBlockFrames; made == soundBlockFrames || !block.empty();) {
      size_t taken = 0, before = samples.size();
      samples.resize(before + soundBlockFrames);
      if (soxr_error_t error =
              SoxrLibrary::get().process(state.get(), input ? block.data() : nullptr, block.size(),
                                         &taken, &samples[before], soundBlockFrames, &made))
        throw badInput("cannot change its rate: {}", error);
      samples.resize(before + made);
      block = block.subspan(taken);
    }
  }

private:
  std::unique_ptr<soxr, void (*)(soxr_t)> state{nullptr, nullptr};
};

std::vector<float> decodeSound(const std::filesystem::path &path, uint32_t rate) {
  const SndfileLibrary &library = SndfileLibrary::get();
  SF_INFO info{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE *)> file(library.open(path.c_str(), SFM_READ, &info),
                                                    library.close);
  if (!file)
    throw badInput("it is damaged, or is not WAV, FLAC, Ogg or MP3 (libsndfile: {})",
                   library.errorText(nullptr));
  if (info.samplerate < 1000 || std::cmp_greater(info.samplerate, maxSamplingRate))
    throw badInput("its rate is {} Hz, and the limits are 1000 and {}", info.samplerate,
                   maxSamplingRate);
  auto checkLength = [&](int64_t frames) {
    if (frames > int64_t{maxSoundHours} * 3600 * info.samplerate)
      throw badInput("it is longer than the limit of {} hours; cut it into parts", maxSoundHours);
  };
  if (info.frames != SF_COUNT_MAX)
    checkLength(info.frames);

  Resampler resampler(info.samplerate, rate);
  std::vector<float> samples, block(soundBlockFrames * info.channels);
  for (int64_t total = 0, count = 1; count > 0; checkLength(total += count)) {
    count = std::max<int64_t>(library.read(file.get(), block.data(), soundBlockFrames), 0);
    if (library.error(file.get()) != SF_ERR_NO_ERROR)
      throw badInput("it is damaged (libsndfile: {})", library.errorText(file.get()));
    for (int64_t frame = 0; frame < count; ++frame) {
      auto first = block.begin() + frame * info.channels;
      block[frame] = std::accumulate(first, first + info.channels, 0.0F) / info.channels;
    }
    resampler.append(std::span(block).first(count), samples);
  }
  if (samples.empty())
    throw badInput("it holds no sound");
  if (!std::ranges::all_of(samples, [](float sample) { return std::isfinite(sample); }))
    throw badInput("it holds samples that are not numbers");
  return samples;
}

} // namespace

std::vector<float> readSound(const std::filesystem::path &path, uint32_t rate) {
  // libsndfile would wait on a pipe, and take "-" for standard input.
  if (MappedFile(path, "recording").bytes().empty())
    throw badInput("the recording '{}' is empty", path.string());
  try {
    return decodeSound(std::filesystem::absolute(path), rate);
  } catch (const Error &error) {
    throw Error(error.status(),
                fmt::format("cannot read the recording '{}': {}", path.string(), error.what()));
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
