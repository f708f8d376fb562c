// Decodes audio with FFmpeg's libraries. They can read only the given bytes, and only formats that
// contain their own samples, so a playlist cannot make them open a file or a URL.
#include "runtime/base/SharedLibrary.h"
#include "runtime/io/media/AudioPlugin.h"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
}

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <vector>

namespace kiln {
namespace {

constexpr const char *allowedFormats = "aac,aiff,amr,asf,au,avr,caf,flac,iff,ircam,matroska,mov,"
                                       "mp3,nistsphere,ogg,pvf,sds,voc,w64,wav,wv,wve";

/// FFmpeg reports some corruption only in its log. While a thread is decoding, this receives the
/// first such log line.
thread_local std::string *loggedError = nullptr;

void onLog(void *context, int level, const char *format, va_list arguments) {
  // Forward the messages of any other user of FFmpeg in this process.
  if (!loggedError)
    return av_log_default_callback(context, level, format, arguments);
  std::array<char, 200> line{};
  std::vsnprintf(line.data(), line.size(), format, arguments);
  std::string_view text = line.data();
  // An unreadable tag is harmless, but a duplicate MOOV means that a concatenated MP4 is skipped.
  bool isAboutTags = text.find("BOM") != text.npos || text.find(", skipped") != text.npos;
  if (loggedError->empty() &&
      ((level <= AV_LOG_ERROR && !isAboutTags) || text.starts_with("Found duplicated MOOV")))
    *loggedError = text.substr(0, text.find('\n'));
}

template <typename T, void (*Free)(T **)>
using Owner = std::unique_ptr<T, decltype([](T *object) { Free(&object); })>;

template <typename T>
T *allocated(T *object) {
  if (!object)
    throw std::bad_alloc();
  return object;
}

void freeIo(AVIOContext **io) {
  av_freep(static_cast<void *>(&(*io)->buffer));
  avio_context_free(io);
}

template <typename Sample>
void addChannels(const AVFrame &frame, float zero, float full, std::span<float> sums) {
  int channels = frame.ch_layout.nb_channels;
  bool isPlanar = av_sample_fmt_is_planar(static_cast<AVSampleFormat>(frame.format));
  for (int channel = 0; channel < channels; ++channel) {
    const auto *first =
        reinterpret_cast<const Sample *>(frame.extended_data[isPlanar ? channel : 0]);
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i] += (static_cast<float>(first[isPlanar ? i : i * channels + channel]) - zero) / full;
  }
}

std::vector<float> averageChannels(const AVFrame &frame) {
  std::vector<float> samples(frame.nb_samples);
  switch (av_get_packed_sample_fmt(static_cast<AVSampleFormat>(frame.format))) {
  case AV_SAMPLE_FMT_U8:
    addChannels<uint8_t>(frame, 128, 128, samples);
    break;
  case AV_SAMPLE_FMT_S16:
    addChannels<int16_t>(frame, 0, 0x1p15F, samples);
    break;
  case AV_SAMPLE_FMT_S32:
    addChannels<int32_t>(frame, 0, 0x1p31F, samples);
    break;
  case AV_SAMPLE_FMT_S64:
    addChannels<int64_t>(frame, 0, 0x1p63F, samples);
    break;
  case AV_SAMPLE_FMT_FLT:
    addChannels<float>(frame, 0, 1, samples);
    break;
  default:
    addChannels<double>(frame, 0, 1, samples);
  }
  for (float &sample : samples)
    sample /= static_cast<float>(frame.ch_layout.nb_channels);
  return samples;
}

class AudioDecoder {
public:
  AudioDecoder(std::string_view file, const AudioSink &sink) : file(file), sink(sink) {
    loggedError = &firstLoggedError;
  }
  AudioDecoder(const AudioDecoder &) = delete;
  AudioDecoder &operator=(const AudioDecoder &) = delete;
  ~AudioDecoder() { loggedError = nullptr; }

  void run() {
    openContainer();
    const AVStream &stream = openStream();
    // For these formats, the duration comes from the header and is exact.
    double declared = stream.duration > 0 ? stream.duration * av_q2d(stream.time_base) : 0;
    bool isExact = std::ranges::count(
                       std::array<std::string_view, 3>{"flac", "mp3", "mov,mp4,m4a,3gp,3g2,mj2"},
                       container->iformat->name) > 0;
    sink.checkDuration(declared);
    Owner<AVPacket, av_packet_free> packet(allocated(av_packet_alloc()));
    for (int status = 0; (status = av_read_frame(container.get(), packet.get())) != AVERROR_EOF;) {
      check(status);
      if (packet->stream_index == stream.index && !isTag(*packet))
        decode(packet.get());
      av_packet_unref(packet.get());
    }
    decode(nullptr);
    // An encoder's delay and padding take less than this.
    constexpr double slackSeconds = 0.5;
    if (isExact && seconds + slackSeconds < declared)
      throw std::runtime_error("it is truncated: it has " + std::to_string(std::lround(seconds)) +
                               " of its " + std::to_string(std::lround(declared)) + " seconds");
  }

private:
  void check(int status, const std::string &what = "it is damaged") const {
    if (status >= 0 && firstLoggedError.empty())
      return;
    std::array<char, AV_ERROR_MAX_STRING_SIZE> reason{};
    av_strerror(status, reason.data(), reason.size());
    throw std::runtime_error(
        what + " (FFmpeg: " + (firstLoggedError.empty() ? reason.data() : firstLoggedError) + ")");
  }

  static int read(void *self, uint8_t *buffer, int size) {
    auto &decoder = *static_cast<AudioDecoder *>(self);
    if (decoder.position >= std::ssize(decoder.file))
      return AVERROR_EOF;
    size_t count = decoder.file.copy(reinterpret_cast<char *>(buffer), size, decoder.position);
    decoder.position += static_cast<int64_t>(count);
    return static_cast<int>(count);
  }

  static int64_t seek(void *self, int64_t offset, int whence) {
    auto &decoder = *static_cast<AudioDecoder *>(self);
    if (whence == AVSEEK_SIZE)
      return std::ssize(decoder.file);
    return (whence & ~AVSEEK_FORCE) == SEEK_SET && offset >= 0 ? decoder.position = offset : -1;
  }

  void openContainer() {
    constexpr int bufferBytes = 1 << 16;
    auto *buffer = static_cast<unsigned char *>(allocated(av_malloc(bufferBytes)));
    io.reset(allocated(avio_alloc_context(buffer, bufferBytes, 0, this, read, nullptr, seek)));
    AVFormatContext *opened = allocated(avformat_alloc_context());
    opened->pb = io.get();
    opened->format_whitelist = allocated(av_strdup(allowedFormats));
    opened->protocol_whitelist = allocated(av_strdup("none"));
    int status = avformat_open_input(&opened, "", nullptr, nullptr);
    container.reset(opened);
    check(status, "it is damaged, or is not WAV, FLAC, Ogg, MP3, M4A, WebM or a similar format");
  }

  const AVStream &openStream() {
    const AVStream *chosen = nullptr;
    for (AVStream *stream : std::span(container->streams, container->nb_streams))
      if (!chosen && stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO)
        chosen = stream;
      else
        stream->discard = AVDISCARD_ALL;
    if (!chosen)
      throw std::runtime_error("it contains no audio");
    const AVCodec *kind = avcodec_find_decoder(chosen->codecpar->codec_id);
    if (!kind)
      throw std::runtime_error(std::string("FFmpeg has no decoder for its codec, ") +
                               avcodec_get_name(chosen->codecpar->codec_id));
    codec.reset(allocated(avcodec_alloc_context3(kind)));
    check(avcodec_parameters_to_context(codec.get(), chosen->codecpar));
    codec->pkt_timebase = chosen->time_base;
    // Some MP3 encoders write wrong checksums into good files.
    if (codec->codec_id == AV_CODEC_ID_FLAC)
      codec->err_recognition = AV_EF_CRCCHECK;
    if (codec->codec_id == AV_CODEC_ID_VORBIS &&
        container->iformat->name == std::string_view("ogg")) {
      codec->flags2 |= AV_CODEC_FLAG2_SKIP_MANUAL;
      vorbisSamplesLeft = chosen->duration;
    }
    check(avcodec_open2(codec.get(), kind, nullptr));
    return *chosen;
  }

  /// An MP3 file may end with tags, which reach its decoder as if they were a frame.
  bool isTag(const AVPacket &packet) const {
    std::string_view bytes(reinterpret_cast<const char *>(packet.data), packet.size);
    bytes.remove_prefix(std::min(bytes.find_first_not_of('\0'), bytes.size()));
    return codec->codec_id == AV_CODEC_ID_MP3 &&
           (bytes.empty() || bytes.starts_with("APETAGEX") || bytes.starts_with("LYRICS"));
  }

  /// FFmpeg trims too much from the end of a single-page Vorbis stream, so the trimming is done
  /// here.
  std::span<const float> withoutPadding(std::span<const float> samples) {
    const AVFrameSideData *side = av_frame_get_side_data(frame.get(), AV_FRAME_DATA_SKIP_SAMPLES);
    if (std::array<uint32_t, 2> skips{}; side && side->size >= sizeof skips) {
      std::memcpy(skips.data(), side->data, sizeof skips);
      samples = samples.subspan(std::min<size_t>(skips[0], samples.size()));
      int64_t least = std::max<int64_t>(std::ssize(samples) - skips[1], 0);
      samples = samples.first(std::clamp(vorbisSamplesLeft, least, std::ssize(samples)));
    }
    vorbisSamplesLeft = std::max<int64_t>(vorbisSamplesLeft, 0) - std::ssize(samples);
    return samples;
  }

  /// Null drains the decoder.
  void decode(const AVPacket *packet) {
    check(avcodec_send_packet(codec.get(), packet));
    for (int status = 0;
         (status = avcodec_receive_frame(codec.get(), frame.get())) != AVERROR(EAGAIN) &&
         status != AVERROR_EOF;) {
      check(status);
      std::vector<float> samples = averageChannels(*frame);
      sink.append(frame->sample_rate, withoutPadding(samples));
      seconds += static_cast<double>(frame->nb_samples) / frame->sample_rate;
    }
    check(0);
  }

  std::string_view file;
  const AudioSink &sink;
  int64_t position = 0, vorbisSamplesLeft = 0;
  double seconds = 0;
  std::string firstLoggedError;
  Owner<AVIOContext, freeIo> io;
  Owner<AVFormatContext, avformat_close_input> container;
  Owner<AVCodecContext, avcodec_free_context> codec;
  Owner<AVFrame, av_frame_free> frame{allocated(av_frame_alloc())};
};

void decodeAudio(std::string_view file, const AudioSink &sink) {
  av_log_set_callback(onLog);
  AudioDecoder(file, sink).run();
}

} // namespace
} // namespace kiln

KILN_PLUGIN(kiln::AudioPlugin){kiln::decodeAudio};
