// Lays out the header, the FlatBuffer and the segments of a .pef.
#include "compiler/artifact/ArtifactWriter.h"

#include "runtime/base/Error.h"
#include "runtime/base/OutputFile.h"
#include "runtime/pef/Checksum.h"
#include "runtime/pef/Format.h"

#include <thread>

namespace kiln {

static flatbuffers::DetachedBuffer packProgram(const pef::ProgramT &program) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(pef::Program::Pack(builder, &program));
  if (builder.GetSize() > pef::maxProgramBytes)
    throw badInput("the program is larger than the limit of {} bytes", pef::maxProgramBytes);
  return builder.Release();
}

/// Gives each segment its offset, and returns where the last one ends.
static uint64_t placeSegments(pef::ProgramT &program) {
  // A field that is zero takes no room. Any other offset gives the FlatBuffer its final size.
  for (auto &segment : program.segments)
    segment->offset = 1;
  uint64_t end = sizeof(pef::Header) + packProgram(program).size();
  for (auto &segment : program.segments) {
    bool isHuge = segment->kind == pef::SegmentKind::Weights && segment->size >= pef::hugePageBytes;
    segment->offset = pef::alignUp(end, isHuge ? pef::hugePageBytes : pef::segmentAlignment);
    end = segment->offset + segment->size;
  }
  return end;
}

uint64_t writeArtifact(const std::filesystem::path &path, pef::ProgramT &program,
                       const ArtifactSegments &segments) {
  pef::verifyProgram(program, "the compiled program");
  for (std::span<const std::byte> weights : segments.weights)
    if (weights.size() != program.weights_bytes)
      throw failure("the program plans {} bytes of weights but was given {}", program.weights_bytes,
                    weights.size());

  if (program.model->uncounted_id >= 0)
    program.required_features.emplace_back(pef::countedPositionsFeature);

  if (const pef::TextInputT *text = program.model->text.get();
      program.model->score_function != pef::ScoreFunction::ByProblem ||
      (text && (!text->prompt.empty() || text->lower_cases || !text->tokenizer_arguments.empty())))
    program.required_features.emplace_back(pef::textSettingsFeature);

  program.segments.clear();
  std::vector<std::span<const std::byte>> payloads;
  auto add = [&](pef::SegmentKind kind, const std::string &name, std::span<const std::byte> bytes) {
    pef::SegmentT &segment = *program.segments.emplace_back(std::make_unique<pef::SegmentT>());
    segment.kind = kind;
    segment.name = name;
    segment.size = bytes.size();
    segment.checksum = pef::checksum(bytes, static_cast<int>(std::thread::hardware_concurrency()));
    payloads.push_back(bytes);
  };
  add(pef::SegmentKind::Code, "", segments.code);
  for (const auto &[name, text] : segments.files)
    add(pef::SegmentKind::File, name, std::as_bytes(std::span(text)));
  for (uint32_t rank = 0; rank < segments.weights.size(); ++rank) {
    add(pef::SegmentKind::Weights, "", segments.weights[rank]);
    program.segments.back()->rank = rank;
  }

  uint64_t fileBytes = placeSegments(program) + pef::readableSlack;
  flatbuffers::DetachedBuffer packed = packProgram(program);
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
  for (size_t i = 0; i < payloads.size(); ++i)
    writeAt(program.segments[i]->offset, payloads[i]);
  writeAt(fileBytes, {});
  file.commit();
  return fileBytes;
}

} // namespace kiln
