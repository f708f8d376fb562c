// Each format has a marker at the start of a file: an Ogg page with the beginning-of-stream flag, a
// RIFF or FORM chunk, an ID3v2 tag, or FLAC's magic followed by its first block header.
#include "runtime/io/media/JoinedAudio.h"

#include "runtime/base/Error.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace kiln {

using namespace std::string_view_literals;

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
