// Loading a code image, binding weights and calling entry points.
#include "ExpectError.h"
#include "SampleProgram.h"
#include "ScratchDirectory.h"
#include "compiler/artifact/ArtifactWriter.h"
#include "runtime/device/Stream.h"
#include "runtime/pef/CpuFeatures.h"

#include <elf.h>

#include <numeric>

namespace kiln {
namespace {

using testing::ElementsAre;

/// Supplies w = {1, 2, 3, 4}, and logs the calls that it receives.
class RecordingSource : public ParameterSource {
public:
  void read(const pef::ParameterT &parameter, std::span<float> elements, ThreadPool &) override {
    log += " read " + parameter.name;
    std::iota(elements.begin(), elements.end(), parameter.first_element + 1.0f);
  }
  const float *borrow(const pef::ParameterT &parameter) override {
    log += " borrow " + parameter.name;
    return ones.data();
  }
  void release(const pef::ParameterT &parameter) override { log += " release " + parameter.name; }

  std::string log;
  std::vector<float> ones = std::vector(2048, 1.0f);
};

class DeviceTest : public testing::Test {
protected:
  Elf64_Ehdr &header() { return *reinterpret_cast<Elf64_Ehdr *>(image.data()); }

  Elf64_Phdr &segment(uint32_t type, uint32_t flags = 0) {
    auto *found = reinterpret_cast<Elf64_Phdr *>(&image[header().e_phoff]);
    while (found->p_type != type || (found->p_flags & flags) != flags)
      ++found;
    return *found;
  }

  static void expectForward(Stream &stream, int rows, Parallelism parallelism) {
    stream.setSize(pef::InputSize::Tokens, rows);
    std::span<float> x = stream.input<float>(forwardEntry, xPort);
    std::iota(x.begin(), x.end(), static_cast<float>(rows));
    stream.call(forwardEntry, parallelism);
    std::span<const float> y = stream.output<float>(forwardEntry, yPort);
    ASSERT_EQ(std::ssize(y), rows);
    for (int i = 0; i < rows; ++i)
      ASSERT_EQ(y[i], (rows + i) * (i % 4 + 1) * (i % 4 + 1) + 100) << "row " << i;
  }

  std::string image = contentsOf(KILN_TEST_IMAGE);
  pef::ProgramT program = sampleProgram(std::string(hostArchitecture()), header().e_entry);
  RecordingSource source;
};

TEST_F(DeviceTest, GivesTheSameRowsHoweverItIsThreaded) {
  for (int threads : {1, 2, 5}) {
    Device device(program, asBytes(image), threads);
    device.bind(source);
    Stream shared(device);
    for (int rows : {1000, 0, 3})
      expectForward(shared, rows, Parallelism::Pool);
    device.pool().runOnAll([&](int thread) {
      Stream own(device);
      expectForward(own, 900 + thread, Parallelism::CallingThread);
    });
  }
}

TEST_F(DeviceTest, RunsAnEntryPointWhosePortsHaveNoRoles) {
  pef::EntryPointT &entry = *program.entry_points[0];
  entry.role = pef::EntryRole::None;
  entry.inputs[0]->role = entry.outputs[0]->role = pef::PortRole::None;
  program.spaces[0]->count.reset();
  Device device(program, asBytes(image), 1);
  device.bind(source);
  Stream stream(device);
  stream.setRows(0, 2);
  std::array<float, 2> x{3, 5};
  std::ranges::copy(std::as_bytes(std::span(x)), stream.bytesOf(*entry.inputs[0]).begin());
  stream.call(size_t{0}, Parallelism::Pool);
  EXPECT_THAT(stream.output<float>(*entry.outputs[0]), ElementsAre(103, 120));
}

TEST_F(DeviceTest, BindCopiesStackedTensorsAndBorrowsOthersUntilTheirLastLaunch) {
  auto &launches = program.entry_points[1]->launches;
  launches.insert(launches.begin(), std::make_unique<pef::LaunchT>(*launches[0]));
  launches[0]->arguments[2] = launches[0]->arguments[1];
  launches.push_back(std::make_unique<pef::LaunchT>(*launches[1]));
  launches[2]->arguments[1] = launches[2]->arguments[0];
  Device(program, asBytes(image), 2).bind(source);
  EXPECT_EQ(source.log, " read a read b borrow c release a release b release c");
}

TEST_F(DeviceTest, RunsFromAFileWithTheWeightsThatBindMade) {
  ScratchDirectory directory;
  Device compiling(program, asBytes(image), 1);
  compiling.bind(source);
  writeArtifact(directory.path / "a.pef", program, {asBytes(image), {compiling.weights()}});
  Artifact artifact(directory.path / "a.pef");
  Device device(artifact, 2);
  EXPECT_FAILURE(Stream{device}, "before its device had weights");
  device.mapWeights(artifact);
  Stream stream(device);
  expectForward(stream, 10, Parallelism::Pool);
}

TEST_F(DeviceTest, AWindowFollowsItsParentAndAnEmptyOneSkipsItsLaunch) {
  addWindow(program, 3, 4);
  program.buffers[2]->space = 1;
  program.entry_points[0]->launches[1]->skip_if_empty = 1;
  Device device(program, asBytes(image), 1);
  device.bind(source);
  Stream stream(device);
  for (auto [tokens, expected] : {std::pair{2, 0u}, {4, 0u}, {5, 1u}, {9, 3u}}) {
    stream.setSize(pef::InputSize::Tokens, tokens);
    stream.call(forwardEntry, Parallelism::Pool);
    EXPECT_EQ(stream.output<float>(forwardEntry, yPort).size(), expected);
    EXPECT_EQ(*reinterpret_cast<const float *>(stream.buffer(2).data()), expected ? 100 : 0);
  }
}

TEST_F(DeviceTest, TrainingWritesItsOwnWeightsAndAStateThatOutlastsStreams) {
  using enum pef::ArgumentKind;
  program = trainingProgram(std::move(program));
  append(program.buffers) = {{}, "scalar", pef::Storage::Arena, 0, 4};
  pef::EntryPointT &update = append(program.entry_points);
  update.role = pef::EntryRole::Update;
  append(update.inputs) = append(update.outputs) = {{}, "rate", 9, pef::PortRole::LearningRate};
  for (int64_t written : {3, 7})
    append(update.launches).arguments = {{Buffer, written}, {Buffer, written}, {Buffer, 9},
                                         {Constant, 4},     {Constant, 1},     {Constant, 2}};
  ScratchDirectory directory;
  Device compiling(program, asBytes(image), 1);
  compiling.bind(source);
  writeArtifact(directory.path / "a.pef", program, {asBytes(image), {compiling.weights()}});

  Artifact artifact(directory.path / "a.pef");
  Device device(artifact, 2);
  device.mapWeights(artifact);
  for (float rate : {2, 3}) {
    Stream stream(device);
    stream.setScalar(pef::EntryRole::Update, pef::PortRole::LearningRate, rate);
    stream.call(pef::EntryRole::Update, Parallelism::Pool);
    EXPECT_EQ(stream.scalar(pef::EntryRole::Update, pef::PortRole::LearningRate), rate);
  }
  const pef::ParameterT &b = *program.parameters[1], &c = *program.parameters[2];
  auto elements = [&](const pef::ParameterT &parameter, int32_t buffer) {
    std::vector<float> values(parameter.shape.front());
    device.read(buffer, parameter.first_element, values);
    return values;
  };
  EXPECT_THAT(elements(b, b.master), ElementsAre(46, 52));
  EXPECT_THAT(elements(c, c.first_moment), testing::Each(28));
  device.clearState();
  EXPECT_THAT(elements(c, c.first_moment), testing::Each(0));
  EXPECT_NO_THROW(artifact.weights(1));
}

TEST_F(DeviceTest, ObserverSeesEachLaunchAndDenormalsAreFlushedOnlyInKernels) {
  Device device(program, asBytes(image), 2);
  device.bind(source);
  Stream stream(device);
  stream.setSize(pef::InputSize::Tokens, 2);
  volatile float denormal = 1e-40f;
  std::ranges::copy(std::array<float, 2>{denormal, 5},
                    stream.input<float>(forwardEntry, xPort).begin());
  std::vector<float> seen;
  stream.call(forwardEntry, Parallelism::Pool, [&](size_t launch) {
    const auto *written = reinterpret_cast<const float *>(stream.buffer(launch + 1).data());
    seen.insert(seen.end(), written, written + 2);
  });
  EXPECT_THAT(seen, ElementsAre(0, 10, 100, 120));
  EXPECT_GT(denormal * 2, 0);
}

TEST_F(DeviceTest, PrintsKernelTimesOnRequest) {
  ::setenv("KILN_LAUNCH_TIMES", "1", 1);
  testing::internal::CaptureStderr();
  Device(program, asBytes(image), 1).bind(source);
  ::unsetenv("KILN_LAUNCH_TIMES");
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::ContainsRegex("% +1 .* multiply"));
}

TEST_F(DeviceTest, RefusesWhatTheProgramLacks) {
  Device device(program, asBytes(image), 1);
  device.bind(source);
  Stream stream(device);
  EXPECT_BAD_INPUT(stream.setSize(pef::InputSize::Tokens, 1001), "the artifact takes 1000");
  EXPECT_BAD_INPUT(stream.call(pef::EntryRole::Update, Parallelism::Pool),
                   "no 'update' entry point");
  EXPECT_BAD_INPUT(stream.input<int32_t>(forwardEntry, xPort), "holds F32, not I32");
  EXPECT_BAD_INPUT(stream.output<float>(forwardEntry, pef::PortRole::Loss), "no output 'loss'");
  stream.setSize(pef::InputSize::Tokens, 1);
  EXPECT_TRUE(stream.input<int32_t>(forwardEntry, pef::PortRole::TokenTypeIds).empty());
}

TEST_F(DeviceTest, ACpuThatLacksAFeatureGetsTheCompileCommand) {
  program.target->features = {"neon", "sse3"};
  addSetting(program.provenance->flags, "target", R"("other")");
  EXPECT_EQ(missingFeatures(*program.target).size(), 1u);
  EXPECT_BAD_INPUT(Device(program, asBytes(image), 1), "kiln compile --target host");
  program.target->architecture = "riscv64";
  EXPECT_THAT(missingFeatures(*program.target), ElementsAre("riscv64"));
}

#ifdef __x86_64__
TEST(Cpu, AgreesWithTheCompilersRuntime) {
#define EXPECT_AGREES(name) EXPECT_EQ(hostHasFeature(name), !!__builtin_cpu_supports(name)) << name
  EXPECT_AGREES("sse4.2");
  EXPECT_AGREES("avx2");
  EXPECT_AGREES("fma");
  EXPECT_AGREES("bmi2");
  EXPECT_AGREES("gfni");
  EXPECT_AGREES("avx512f");
  EXPECT_AGREES("avx512vl");
  EXPECT_AGREES("avx512vnni");
  EXPECT_AGREES("avx512bf16");
}
#endif

TEST_F(DeviceTest, RefusesImagesThatItCannotLoad) {
  std::string original = image;
  auto expectRefused = [&](const char *fault) {
    EXPECT_BAD_INPUT(Device(program, asBytes(image), 1), fault);
    image = original;
  };
  image.resize(100);
  expectRefused("cut short");
  header().e_type = ET_REL;
  expectRefused("not a 64-bit");
  header().e_machine = EM_RISCV;
  expectRefused("another architecture");
  segment(PT_LOAD, PF_X).p_offset = UINT64_MAX;
  expectRefused("out of bounds");
  segment(PT_LOAD, PF_X).p_vaddr = 64;
  expectRefused("share a page");
  segment(PT_LOAD, PF_X).p_flags |= PF_W;
  expectRefused("writable instructions");
  image[segment(PT_DYNAMIC).p_offset] = DT_NEEDED;
  expectRefused("imports");
  image[segment(PT_DYNAMIC).p_offset] = DT_RELA;
  expectRefused("relocations");
  program.kernels[0]->address = 0;
  expectRefused("outside its code");
}

} // namespace
} // namespace kiln
