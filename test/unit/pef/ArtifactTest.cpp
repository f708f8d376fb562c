// Writing and loading artifacts, whole and damaged.
#include "runtime/pef/Artifact.h"

#include "ExpectError.h"
#include "SampleProgram.h"
#include "ScratchDirectory.h"
#include "compiler/artifact/ArtifactWriter.h"
#include "runtime/pef/Checksum.h"
#include "runtime/pef/CpuFeatures.h"
#include "runtime/pef/Format.h"

#include <cstring>

namespace kiln {
namespace {

class ArtifactTest : public testing::Test {
protected:
  std::string write() {
    uint64_t size = writeArtifact(path, program, segments);
    EXPECT_EQ(size, std::filesystem::file_size(path));
    return contentsOf(path);
  }

  void loadAll(const std::string &bytes) const {
    Artifact artifact(directory.write("copy.pef", bytes));
    artifact.code();
    artifact.weights(2);
    artifact.file("vocab.txt");
  }

  /// Puts the edited `program` into `bytes` with a right checksum, as a faulty compiler would.
  std::string withProgram(std::string bytes, void (*damage)(uint8_t *) = nullptr) const {
    flatbuffers::FlatBufferBuilder builder;
    std::vector variants{pef::Program::Pack(builder, &program)};
    builder.Finish(pef::CreateContentsDirect(builder, &variants));
    if (damage)
      damage(builder.GetBufferPointer());
    auto &header = *reinterpret_cast<pef::Header *>(bytes.data());
    std::memset(&bytes[sizeof header], 0, header.programBytes);
    std::memcpy(&bytes[sizeof header], builder.GetBufferPointer(), builder.GetSize());
    header.programBytes = builder.GetSize();
    header.programChecksum =
        pef::checksum(asBytes(bytes).subspan(sizeof header, builder.GetSize()));
    return bytes;
  }

  ScratchDirectory directory;
  std::filesystem::path path = directory.path / "a.pef";
  pef::ProgramT program = sampleProgram();
  ArtifactSegments segments{
      asBytes("code"), {asBytes("sixteen bytes...")}, {{"vocab.txt", "[PAD]"}}};
};

void expectSample(const Artifact &artifact, uint32_t version = pef::currentFormatVersion) {
  EXPECT_EQ(artifact.formatVersion(), version);
  EXPECT_TRUE(std::ranges::equal(artifact.code(), asBytes("code")));
  EXPECT_TRUE(std::ranges::equal(artifact.weights(1), asBytes("sixteen bytes...")));
  EXPECT_EQ(artifact.file("vocab.txt"), "[PAD]");
  EXPECT_EQ(artifact.file("merges.txt"), std::nullopt);
  EXPECT_EQ(pef::findRole(artifact.program().entry_points, forwardEntry)->launches.size(), 2u);
  EXPECT_EQ(artifact.program().parameters[1]->first_element, 2u);
}

TEST_F(ArtifactTest, ReadsWhatWasWrittenAndWritesTheSameBytesAgain) {
  std::string first = write();
  expectSample(Artifact(path));
  EXPECT_TRUE(first == write());
}

TEST_F(ArtifactTest, ReadsEveryFormatVersion) {
  for (uint32_t version = 1; version <= pef::currentFormatVersion; ++version)
    expectSample(Artifact(fmt::format(KILN_TEST_FIXTURES "/version{}.pef", version)), version);
}

TEST_F(ArtifactTest, TakesTheFirstVariantThatThisCpuRunsAndStoresEqualSegmentsOnce) {
  pef::ProgramT foreign = sampleProgram("riscv64"), spare = sampleProgram("riscv64");
  program.target->architecture = hostArchitecture();
  spare.target->name = "spare";
  ArtifactSegments other = segments;
  other.code = asBytes("other code");
  uint64_t alone = writeArtifact(path, program, segments);
  std::array<Variant, 3> variants{{{foreign, other}, {program, segments}, {spare, other}}};
  // The only new segment is the second variant's code, which follows the weights.
  EXPECT_EQ(writeArtifact(path, variants),
            alone - program.weights_bytes + pef::segmentAlignment + segments.code.size());
  expectSample(Artifact(path));

  program.target->features = {"absent", "unknown"};
  spare.target->architecture = hostArchitecture();
  spare.target->features = {"absent"};
  writeArtifact(path, variants);
  EXPECT_EQ(Artifact(path).program().target->name, "spare");
}

TEST(Variants, ASlowBf16DotProductLosesOnlyToAvx512) {
  using Features = std::vector<std::string>;
  auto choose = [](const std::vector<Features> &needs, const Features &present) {
    std::vector<pef::TargetT> variants;
    variants.reserve(needs.size());
    for (const Features &features : needs)
      variants.push_back({.architecture = std::string(hostArchitecture()), .features = features});
    return chooseVariant(
        variants, [&](std::string_view name) { return std::ranges::count(present, name) > 0; });
  };
  Features amx{"avx512f", "avx512bf16", "amx-tile"}, dot{"avx512f", "avx512bf16"}, plain{"avx512f"};
  Features intel{"avx512f", "avx512bf16", "avx512fp16"}, amd = intel;
  amd.emplace_back("sse4a");
  EXPECT_EQ(choose({amx, dot, plain, {}}, amd), 1u);
  EXPECT_EQ(choose({amx, dot, plain, {}}, intel), 2u);
  EXPECT_EQ(choose({amx, dot, {}}, intel), 1u);
  intel.emplace_back("amx-tile");
  EXPECT_EQ(choose({amx, dot, plain, {}}, intel), 0u);
}

TEST_F(ArtifactTest, LargeWeightsStartOnAHugePageAndEveryChunkIsChecked) {
  std::string weights(2 * pef::checksumChunkBytes + 5, 'w');
  program.weights_bytes = weights.size();
  segments.weights = {asBytes(weights)};
  std::string bytes = write();
  uint64_t offset = program.segments.back()->offset;
  EXPECT_EQ(offset, pef::hugePageBytes);
  for (int threads : {1, 2, 7})
    EXPECT_EQ(Artifact(path).weights(threads).size(), weights.size());
  for (uint64_t place : {size_t{0}, pef::checksumChunkBytes, weights.size() - 1}) {
    std::string damaged = bytes;
    damaged[offset + place] ^= 1;
    Artifact artifact(directory.write("damaged.pef", damaged));
    EXPECT_BAD_INPUT(artifact.weights(2), "checksum of its Weights segment");
  }
}

TEST_F(ArtifactTest, WithoutWeightsSaysWhatToDo) {
  segments.weights.clear();
  addSetting(program.provenance->flags, "no_weights", "true");
  write();
  EXPECT_FALSE(Artifact(path).hasWeights());
  EXPECT_BAD_INPUT(Artifact(path).weights(1), "kiln compile -o new.pef");
}

TEST_F(ArtifactTest, NoByteCanChangeUnnoticed) {
  std::string bytes = write();
  std::vector<size_t> places = {40, 500, 30000, bytes.size() - 1};
  for (size_t place = 0; place < sizeof(pef::Header); ++place)
    places.push_back(place);
  for (const auto &segment : program.segments)
    places.insert(places.end(), {segment->offset, segment->offset + segment->size});
  for (size_t place : places) {
    std::string damaged = bytes;
    damaged[place] ^= 0x10;
    EXPECT_BAD_INPUT(loadAll(damaged), "copy.pef") << "byte " << place;
  }
}

TEST_F(ArtifactTest, NamesWhatIsWrongWithAFile) {
  std::string bytes = write();
  EXPECT_BAD_INPUT(Artifact(directory.path / "none.pef"), "cannot open artifact");
  EXPECT_BAD_INPUT(loadAll(""), "is not a Kiln artifact");
  EXPECT_BAD_INPUT(loadAll(bytes.substr(0, 12)), "ends within its header");
  EXPECT_BAD_INPUT(loadAll(bytes.substr(0, 70000)), "has 70000 bytes");
  EXPECT_BAD_INPUT(loadAll(std::string(bytes).replace(8, 1, "\3")), "format version 3");
  program.segments[1]->size = UINT64_MAX;
  EXPECT_BAD_INPUT(loadAll(withProgram(bytes)), "out of place");
  program.model.reset();
  EXPECT_BAD_INPUT(loadAll(withProgram(bytes)), "lacks its target, model or provenance");
  program.required_features = {"time-travel"};
  EXPECT_BAD_INPUT(loadAll(withProgram(bytes)), "needs the feature 'time-travel'");
}

TEST_F(ArtifactTest, RefusesAMisalignedVector) {
  std::string bytes = write();
  // Four bytes on, the first element reads as the length of a vector that is still in bounds.
  program.buffers.front()->shape = {1, 1};
  auto shift = [](uint8_t *data) {
    const auto *buffer = reinterpret_cast<const flatbuffers::Table *>(
        pef::GetContents(data)->variants()->Get(0)->buffers()->Get(0));
    uint8_t *field = data + (buffer->GetAddressOf(pef::Buffer::VT_SHAPE) - data);
    flatbuffers::WriteScalar(field, flatbuffers::ReadScalar<uint32_t>(field) + 4);
  };
  EXPECT_BAD_INPUT(loadAll(withProgram(bytes, shift)), "not a well-formed FlatBuffer");
}

TEST_F(ArtifactTest, AnInvalidProgramLeavesNoFile) {
  program.weights_bytes = 32;
  EXPECT_FAILURE(write(), "plans 32 bytes");
  EXPECT_TRUE(std::filesystem::is_empty(directory.path));
}

} // namespace
} // namespace kiln
