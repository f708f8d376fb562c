// Lays out the header, the FlatBuffer and the segments of a .pef.
#include "compiler/artifact/ArtifactWriter.h"

#include "runtime/base/Error.h"
#include "runtime/base/OutputFile.h"
#include "runtime/pef/Checksum.h"
#include "runtime/pef/Format.h"

#include <algorithm>
#include <thread>

namespace kiln {
namespace {

/// Bytes that the file holds once, and the segments that refer to them.
struct Payload {
  std::span<const std::byte> bytes;
  std::vector<pef::SegmentT *> segments;
};

} // namespace

static flatbuffers::DetachedBuffer packContents(std::span<const Variant> variants) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<pef::Program>> programs;
  programs.reserve(variants.size());
  for (const Variant &variant : variants)
    programs.push_back(pef::Program::Pack(builder, &variant.program));
  builder.Finish(pef::CreateContentsDirect(builder, &programs));
  if (builder.GetSize() > pef::maxProgramBytes)
    throw badInput("the program is larger than the limit of {} bytes", pef::maxProgramBytes);
  return builder.Release();
}

/// Fills the variant's segment table, and adds to `payloads` the bytes that they do not yet hold.
static void listSegments(const Variant &variant, std::vector<Payload> &payloads) {
  pef::ProgramT &program = variant.program;
  program.segments.clear();
  auto add = [&](pef::SegmentKind kind, const std::string &name, std::span<const std::byte> bytes) {
    pef::SegmentT &segment = *program.segments.emplace_back(std::make_unique<pef::SegmentT>());
    segment.kind = kind;
    segment.name = name;
    segment.size = bytes.size();
    auto equal = std::ranges::find_if(payloads, [&](const Payload &payload) {
      return payload.bytes.size() == bytes.size() &&
             (payload.bytes.data() == bytes.data() || std::ranges::equal(payload.bytes, bytes));
    });
    if (equal == payloads.end()) {
      segment.checksum =
          pef::checksum(bytes, static_cast<int>(std::thread::hardware_concurrency()));
      payloads.push_back({bytes, {&segment}});
    } else {
      segment.checksum = equal->segments.front()->checksum;
      equal->segments.push_back(&segment);
    }
  };
  add(pef::SegmentKind::Code, "", variant.segments.code);
  for (const auto &[name, text] : variant.segments.files)
    add(pef::SegmentKind::File, name, std::as_bytes(std::span(text)));
  for (uint32_t rank = 0; std::span<const std::byte> weights : variant.segments.weights) {
    if (weights.size() != program.weights_bytes)
      throw failure("the program plans {} bytes of weights but was given {}", program.weights_bytes,
                    weights.size());
    add(pef::SegmentKind::Weights, "", weights);
    program.segments.back()->rank = rank++;
  }
}

/// Gives each segment its offset, and returns where the last one ends.
static uint64_t placeSegments(std::span<const Variant> variants,
                              std::span<const Payload> payloads) {
  auto place = [](const Payload &payload, uint64_t offset) {
    for (pef::SegmentT *segment : payload.segments)
      segment->offset = offset;
  };
  // FlatBuffers omits a field that is zero, so any other offset gives the buffer its final size.
  for (const Payload &payload : payloads)
    place(payload, 1);
  uint64_t end = sizeof(pef::Header) + packContents(variants).size();
  for (const Payload &payload : payloads) {
    bool isHuge = payload.segments.front()->kind == pef::SegmentKind::Weights &&
                  payload.bytes.size() >= pef::hugePageBytes;
    uint64_t offset = pef::alignUp(end, isHuge ? pef::hugePageBytes : pef::segmentAlignment);
    place(payload, offset);
    end = offset + payload.bytes.size();
  }
  return end;
}

uint64_t writeArtifact(const std::filesystem::path &path, std::span<const Variant> variants) {
  std::vector<Payload> payloads;
  for (const Variant &variant : variants) {
    pef::verifyProgram(variant.program, "the compiled program");
    listSegments(variant, payloads);
  }
  uint64_t fileBytes = placeSegments(variants, payloads) + pef::readableSlack;
  flatbuffers::DetachedBuffer packed = packContents(variants);
  auto flatBuffer = std::as_bytes(std::span(packed.data(), packed.size()));
  pef::Header header{pef::fileMagic, pef::currentFormatVersion,
                     static_cast<uint32_t>(flatBuffer.size()), fileBytes,
                     pef::checksum(flatBuffer)};

  AtomicFile file(path);
  uint64_t written = 0;
  auto writeAt = [&](uint64_t offset, std::span<const std::byte> bytes) {
    file.write(std::string(offset - written, '\0'));
    file.write(bytes);
    written = offset + bytes.size();
  };
  writeAt(0, std::as_bytes(std::span(&header, 1)));
  writeAt(sizeof header, flatBuffer);
  for (const Payload &payload : payloads)
    writeAt(payload.segments.front()->offset, payload.bytes);
  writeAt(fileBytes, {});
  file.commit();
  return fileBytes;
}

} // namespace kiln
