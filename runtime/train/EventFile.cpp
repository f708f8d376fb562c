// Encodes TensorFlow's `Event` messages, in its record format. Five fields are too few to be worth
// a dependency on Protocol Buffers.
#include "runtime/train/EventFile.h"

#include "runtime/base/Error.h"

#include <bit>
#include <cerrno>
#include <chrono>
#include <cstring>

namespace kiln {
namespace {

// The field numbers of event.proto and summary.proto.
enum EventField { WallTime = 1, EventStep = 2, FileVersion = 3, EventSummary = 5, SessionLog = 7 };
enum SummaryField { SummaryValue = 1 };
enum ValueField { ValueTag = 1, SimpleValue = 2 };
enum SessionLogField { SessionStatus = 1 };
constexpr uint64_t sessionStart = 1;

template <typename T>
std::string littleEndian(T value) {
  return {reinterpret_cast<const char *>(&value), sizeof value};
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7)
    bytes += static_cast<char>(value | 0x80);
  return bytes += static_cast<char>(value);
}

// A field begins with its number and, in the low three bits, its wire type.
std::string protoField(int number, uint64_t value) { return varint(number << 3) + varint(value); }
std::string protoField(int number, double value) {
  return varint(number << 3 | 1) + littleEndian(value);
}
std::string protoField(int number, std::string_view bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()).append(bytes);
}
std::string protoField(int number, float value) {
  return varint(number << 3 | 5) + littleEndian(value);
}

std::string withMaskedCrc(const std::string &bytes) {
  return bytes + littleEndian<uint32_t>(std::rotr(crc32c(bytes), 15) + 0xa282ead8);
}

double unixSeconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

} // namespace

uint32_t crc32c(std::string_view bytes) {
  uint32_t crc = UINT32_MAX;
  for (unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit)
      crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  return ~crc;
}

// TensorBoard reads a directory's files in the order of their names.
EventFile::EventFile(const std::filesystem::path &directory, uint64_t firstStep)
    : path(directory / fmt::format("events.out.tfevents.{:.6f}.kiln", unixSeconds())) {
  std::error_code ignored; // A directory that cannot be made shows in the first write.
  std::filesystem::create_directories(directory, ignored);
  file.open(path, std::ios::binary);
  addEvent(0, protoField(FileVersion, "brain.Event:2"));
  addEvent(firstStep, protoField(SessionLog, protoField(SessionStatus, sessionStart)));
}

void EventFile::addScalar(std::string_view tag, uint64_t step, float value) {
  std::string scalar = protoField(ValueTag, tag) + protoField(SimpleValue, value);
  addEvent(step, protoField(EventSummary, protoField(SummaryValue, scalar)));
}

void EventFile::addEvent(uint64_t step, std::string_view fields) {
  std::string event = protoField(WallTime, unixSeconds()) + protoField(EventStep, step);
  event += fields;
  file << withMaskedCrc(littleEndian<uint64_t>(event.size())) << withMaskedCrc(event) << std::flush;
  if (!file)
    throw failure("cannot write '{}': {}", path.string(), std::strerror(errno));
}

} // namespace kiln
