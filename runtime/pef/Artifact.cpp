// Verifies a .pef from the outside in: header, FlatBuffer, tables, and each segment on its use.
#include "runtime/pef/Artifact.h"

#include "runtime/base/Error.h"
#include "runtime/pef/Checksum.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/pef/CpuFeatures.h"
#include "runtime/pef/Format.h"
#include "runtime/pef/Sharding.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <set>

namespace kiln {

static constexpr std::array supportedFeatures{pef::trainingFeature,
                                              pef::cudaFeature,
                                              pef::meshFeature,
                                              pef::roundedWeightsFeature,
                                              pef::fixedRowsFeature,
                                              pef::importedFeature,
                                              pef::matmulActivationFeature,
                                              pef::narrowCollectivesFeature,
                                              pef::loraFeature,
                                              pef::lossPortsFeature,
                                              pef::int16Feature};

static Error damaged(const std::filesystem::path &path, std::string_view fault) {
  return badInput("artifact '{}' is damaged: {}; copy or compile it again", path.string(), fault);
}

static pef::Header readHeader(std::span<const std::byte> bytes, const std::filesystem::path &path) {
  pef::Header header{};
  if (!bytes.empty())
    std::memcpy(&header, bytes.data(), std::min(bytes.size(), sizeof header));
  if (header.magic != pef::fileMagic)
    throw badInput("'{}' is not a Kiln artifact; make one with `kiln compile`", path.string());
  if (bytes.size() < sizeof header)
    throw damaged(path, "it ends within its header");
  if (header.formatVersion == 0 || header.formatVersion > pef::currentFormatVersion)
    throw badInput("artifact '{}' has format version {}, and this Kiln reads versions up to {}; "
                   "upgrade Kiln or compile it again",
                   path.string(), header.formatVersion, pef::currentFormatVersion);
  if (header.fileBytes != bytes.size())
    throw damaged(path, fmt::format("it has {} bytes where its header says {}", bytes.size(),
                                    header.fileBytes));
  if (header.programBytes > pef::maxProgramBytes ||
      !pef::fitsWithin(sizeof header, header.programBytes, bytes.size()))
    throw damaged(path, "its header gives an impossible size for the program");
  return header;
}

/// FlatBuffers' verifier checks the alignment of a vector's length, but not that of its elements.
static bool areVectorsAligned(const pef::Program *program) {
  auto isAligned = [](const auto *vector) {
    return !vector || vector->size() == 0 || reinterpret_cast<uintptr_t>(vector->Data()) % 8 == 0;
  };
  auto holdsForAll = [](const auto *tables, const auto &property) {
    return !tables || std::all_of(tables->begin(), tables->end(), property);
  };
  auto hasAlignedShape = [&](const auto *table) { return isAligned(table->shape()); };
  auto isLaunchAligned = [&](const pef::Launch *launch) {
    return isAligned(launch->arguments()) &&
           (!launch->work() || isAligned(launch->work()->lookups()));
  };
  return holdsForAll(program->buffers(), hasAlignedShape) &&
         holdsForAll(program->parameters(), hasAlignedShape) &&
         holdsForAll(program->entry_points(), [&](const pef::EntryPoint *entry) {
           return holdsForAll(entry->launches(), isLaunchAligned);
         });
}

/// The root table of format 1 is its only variant.
static pef::Tables<pef::ProgramT> unpackVariants(std::span<const std::byte> bytes, uint32_t version,
                                                 const std::filesystem::path &path) {
  const auto *data = reinterpret_cast<const uint8_t *>(bytes.data());
  flatbuffers::Verifier verifier(data, bytes.size());
  std::vector<const pef::Program *> programs;
  if (version == 1 && verifier.VerifyBuffer<pef::Program>())
    programs.push_back(flatbuffers::GetRoot<pef::Program>(data));
  else if (version > 1 && pef::VerifyContentsBuffer(verifier))
    if (const auto *list = pef::GetContents(data)->variants())
      programs.assign(list->begin(), list->end());
  if (programs.empty() || !std::ranges::all_of(programs, areVectorsAligned))
    throw damaged(path, "its program is not a well-formed FlatBuffer");

  pef::Tables<pef::ProgramT> variants;
  variants.reserve(programs.size());
  for (const pef::Program *program : programs)
    variants.emplace_back(program->UnPack());
  if (version == 1)
    pef::upgradeFormat1(*variants.front());
  return variants;
}

static bool isAllZero(std::span<const std::byte> bytes) {
  return bytes.empty() || (bytes.front() == std::byte{0} &&
                           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

static void verifyVariant(const pef::ProgramT &program, const std::filesystem::path &path) {
  for (const std::string &feature : program.required_features)
    if (std::ranges::count(supportedFeatures, feature) == 0)
      throw badInput("artifact '{}' needs the feature '{}', which this Kiln lacks; upgrade Kiln",
                     path.string(), feature);
  pef::verifyProgram(program, fmt::format("artifact '{}'", path.string()));
  if (!pef::findSegment(program, pef::SegmentKind::Code))
    throw damaged(path, "it has no Code segment");
  for (const auto &segment : program.segments)
    if (segment->kind == pef::SegmentKind::Weights && segment->size != program.weights_bytes)
      throw damaged(path, "its Weights segment does not have the planned size");
}

/// Checks that the segments lie after `end` without overlap, with only zeros around them.
static void verifySegmentTable(const pef::Tables<pef::ProgramT> &variants,
                               std::span<const std::byte> bytes, uint64_t end,
                               const std::filesystem::path &path) {
  std::set<std::pair<uint64_t, uint64_t>> ranges;
  for (const auto &variant : variants)
    for (const auto &segment : variant->segments)
      ranges.emplace(segment->offset, segment->size);
  bool paddingIsZero = true;
  for (auto [offset, size] : ranges) {
    if (offset < end || offset % pef::segmentAlignment != 0 ||
        !pef::fitsWithin(offset, size, bytes.size()))
      throw damaged(path, fmt::format("the segment at byte {} is out of place", offset));
    paddingIsZero &= isAllZero(bytes.subspan(end, offset - end));
    end = offset + size;
  }
  if (bytes.size() - end != pef::readableSlack || !paddingIsZero || !isAllZero(bytes.subspan(end)))
    throw damaged(path, "the padding around its segments has changed");
}

Artifact::Artifact(std::filesystem::path path)
    : location(std::move(path)), mapping(location, "artifact", /*trackChanges=*/true) {
  pef::Header header = readHeader(mapping.bytes(), location);
  version = header.formatVersion;
  programChecksum = header.programChecksum;
  std::span<const std::byte> flatBuffer =
      mapping.bytes().subspan(sizeof header, header.programBytes);
  if (pef::checksum(flatBuffer) != header.programChecksum)
    throw damaged(location, "the checksum of its program does not match");
  pef::Tables<pef::ProgramT> variants = unpackVariants(flatBuffer, version, location);
  for (const auto &variant : variants) {
    verifyVariant(*variant, location);
    targets.push_back(*variant->target);
  }
  verifySegmentTable(variants, mapping.bytes(), sizeof header + flatBuffer.size(), location);
  chosen = chooseVariant(targets);
  contents = std::move(variants[chosen]);
}

void Artifact::verify(const pef::SegmentT &segment, uint64_t checksum) const {
  if (checksum != segment.checksum)
    throw damaged(location, fmt::format("the checksum of its {} segment does not match",
                                        segment.name.empty() ? EnumNameSegmentKind(segment.kind)
                                                             : segment.name));
}

std::span<const std::byte> Artifact::verified(const pef::SegmentT &segment) const {
  std::span<const std::byte> bytes = mapping.bytes().subspan(segment.offset, segment.size);
  verify(segment, pef::checksum(bytes));
  return bytes;
}

void Artifact::requireUnchanged() const {
  if (mapping.hasChanged())
    throw failure("artifact '{}' was written over while it was in use; run the command again, and "
                  "replace an artifact with `mv`, not `cp`",
                  location.string());
}

void Artifact::verifySegments() const {
  for (const auto &segment : contents->segments)
    mapping.release(verified(*segment));
}

std::span<const std::byte> Artifact::code() const {
  return verified(*pef::findSegment(*contents, pef::SegmentKind::Code));
}

bool Artifact::hasWeights() const { return pef::findSegment(*contents, pef::SegmentKind::Weights); }

const pef::SegmentT &Artifact::weightsSegment(uint32_t rank) const {
  for (const auto &segment : contents->segments)
    if (segment->kind == pef::SegmentKind::Weights && segment->rank == rank)
      return *segment;
  throw badInput("artifact '{}' holds no weights; give --model_name_or_path, or compile it with "
                 "them:\n  {}",
                 location.string(), compileCommand(*contents, {{"no_weights", std::nullopt}}));
}

/// The word embeddings, of which a run may read only a few rows, or an empty span.
static std::span<const std::byte> findTokenTable(const pef::ProgramT &program,
                                                 std::span<const std::byte> weights) {
  for (const auto &buffer : program.buffers)
    if (buffer->storage == pef::Storage::Weights && buffer->shape.size() == 2 &&
        buffer->shape[0] == program.model->vocabulary_size)
      return weights.subspan(buffer->offset, buffer->size);
  return {};
}

std::span<const std::byte> Artifact::weights(int threads, uint32_t rank) const {
  const pef::SegmentT &segment = weightsSegment(rank);
  std::span<const std::byte> bytes = mapping.bytes().subspan(segment.offset, segment.size);
  // File systems with large folios then read and map whole huge pages. Others ignore the advice.
  ::madvise(const_cast<std::byte *>(bytes.data()), bytes.size(), MADV_HUGEPAGE);
  std::span<const std::byte> table = findTokenTable(*contents, bytes);
  verify(segment, pef::checksum(bytes, threads, [&](std::span<const std::byte> chunk) {
           if (table.data() <= chunk.data() && &chunk.back() < table.data() + table.size())
             mapping.release(chunk);
         }));
  return bytes;
}

void Artifact::copyWeights(std::span<std::byte> copy, int threads, uint32_t rank) const {
  const pef::SegmentT &segment = weightsSegment(rank);
  mapping.copyOut(mapping.bytes().subspan(segment.offset, segment.size), copy.data());
  verify(segment, pef::checksum(copy, threads));
}

std::optional<std::string_view> Artifact::file(std::string_view name) const {
  const pef::SegmentT *segment = pef::findSegment(*contents, pef::SegmentKind::File, name);
  if (!segment)
    return std::nullopt;
  std::span<const std::byte> bytes = verified(*segment);
  return std::string_view(reinterpret_cast<const char *>(bytes.data()), bytes.size());
}

} // namespace kiln
