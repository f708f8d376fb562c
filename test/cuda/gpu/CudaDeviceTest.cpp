// The CUDA device under the stand-ins, on a program that is written by hand.
#include "ExpectError.h"
#include "SampleProgram.h"
#include "runtime/device/Stream.h"
#include "runtime/device/cuda/Buckets.h"

#include <numeric>

namespace kiln {
namespace {

using testing::ElementsAre;

constexpr std::string_view samplePtx = R"(.version 7.8
  .target sm_80
  .address_size 64
  .visible .entry copy(.param .u64 to, .param .u64 from) {
    .reg .b32 %r<2>; .reg .b64 %rd<2>;
    ld.param.u64 %rd0, [to]; ld.param.u64 %rd1, [from]; mov.u32 %r0, %tid.x;
    mad.wide.u32 %rd0, %r0, 4, %rd0; mad.wide.u32 %rd1, %r0, 4, %rd1;
    ld.global.b32 %r1, [%rd1]; st.global.b32 [%rd0], %r1;
  }
  .visible .entry count(.param .u64 table) {
    .reg .b32 %r<2>; .reg .b64 %rd<3>;
    ld.param.u64 %rd0, [table]; ld.global.v2.b64 {%rd1, %rd2}, [%rd0];
    ld.global.b32 %r0, [%rd2]; cvt.rn.f32.s32 %r1, %r0; st.global.b32 [%rd1], %r1;
  })";

enum SampleBuffer : uint32_t { Inputs, Outputs, Count, Master, Gradient, Stored, Moment };

void addLaunch(pef::EntryPointT &entry, uint32_t kernel, std::vector<pef::Argument> arguments) {
  append(entry.launches).kernel = kernel;
  entry.launches.back()->arguments = std::move(arguments);
}

/// `bind` copies w[2][3]. `forward` makes y = x · w, adds xᵀ · y to the gradient, and counts rows.
pef::ProgramT gpuProgram() {
  using enum pef::Storage;
  constexpr auto buffer = pef::ArgumentKind::Buffer;
  constexpr auto f32 = pef::ElementType::F32;
  pef::ProgramT program = emptyProgram({{}, "cuda:sm_80", "cuda", {}, 80});
  program.required_features = {"cuda", "training"};
  program.arena_bytes = 4096;
  program.weights_bytes = 256;
  program.state_bytes = 512;
  addSpace(program, "tokens", 40, pef::InputSize::Tokens);
  append(program.buffers) = {{}, "x", Arena, 0, 320, f32, 0, {2}};
  append(program.buffers) = {{}, "y", Arena, 1024, 480, f32, 0, {3}};
  append(program.buffers) = {{}, "count", Arena, 2048, 4, f32};
  for (pef::Storage storage : {Weights, State, Checkpoint})
    append(program.buffers) = {{}, "w", storage, 0, 24, f32, -1, {2, 3}};
  append(program.buffers) = {{}, "moment", State, 256, 24, f32, -1, {2, 3}};
  pef::ParameterT &w = addParameter(program, "w", {2, 3}, Stored);
  w.master = Master;
  w.gradient = Gradient;
  w.first_moment = w.second_moment = Moment;

  for (auto [name, threads] : {std::pair("copy", 6), {"count", 1}}) {
    append(program.kernels).name = name;
    program.kernels.back()->threads = threads;
  }
  program.kernels.back()->indirect = true;
  for (bool isGradient : {false, true})
    append(program.kernels).matmul =
        std::make_unique<pef::MatmulT>(pef::MatmulT{{}, isGradient, false, isGradient});
  pef::EntryPointT &bind = append(program.entry_points);
  bind.name = "bind";
  bind.role = pef::EntryRole::Bind;
  addLaunch(bind, 0, {{buffer, Master}, {buffer, Stored}});
  pef::EntryPointT &forward = append(program.entry_points);
  forward.name = "forward";
  forward.role = forwardEntry;
  append(forward.inputs) = {{}, "x", Inputs, xPort};
  append(forward.outputs) = {{}, "y", Outputs, yPort};
  append(forward.outputs) = {{}, "count", Count, pef::PortRole::Loss};
  addLaunch(forward, 1, {{buffer, Count}, {pef::ArgumentKind::Rows, 0}});
  addLaunch(forward, 2, {{buffer, Inputs}, {buffer, Master}, {buffer, Outputs}});
  addLaunch(forward, 3, {{buffer, Inputs}, {buffer, Outputs}, {buffer, Gradient}});
  return program;
}

struct CountingSource : ParameterSource {
  void read(const pef::ParameterT &, std::span<float> elements, ThreadPool &) override {
    std::iota(elements.begin(), elements.end(), 1);
  }
};

class CudaDeviceTest : public testing::Test {
protected:
  CudaDeviceTest() { device.bind(source); }

  /// Every row of x is {1, 10}.
  static void runForward(Stream &stream, int64_t rows, const Stream::Observer &observer = nullptr) {
    stream.setSize(pef::InputSize::Tokens, rows);
    std::span<float> x = stream.input<float>(forwardEntry, xPort);
    for (size_t i = 0; i < x.size(); ++i)
      x[i] = i % 2 ? 10 : 1;
    stream.call(forwardEntry, Parallelism::Pool, observer);
  }

  std::array<float, 6> gradient() {
    std::array<float, 6> elements;
    device.read(Gradient, 0, elements);
    return elements;
  }

  pef::ProgramT program = gpuProgram();
  CountingSource source;
  Device device{program, std::as_bytes(std::span(samplePtx)), 2};
};

TEST_F(CudaDeviceTest, AGraphServesEveryCountOfItsBucketAndFillerAddsNothing) {
  Stream stream(device);
  float total = 0;
  for (int64_t rows : {16, 9, 3, 40, 33, 0, 35, 1}) {
    runForward(stream, rows);
    EXPECT_EQ(stream.scalar(forwardEntry, pef::PortRole::Loss), rows);
    std::span<const float> y = stream.output<float>(forwardEntry, yPort);
    ASSERT_EQ(y.size(), 3 * rows);
    for (size_t i = 0; i < y.size(); ++i)
      EXPECT_EQ(y[i], 41 + i % 3 * 11);
    total += rows;
    if (rows == 33)
      stream.releaseMemory();
    EXPECT_THAT(gradient(), ElementsAre(41 * total, 52 * total, 63 * total, 410 * total,
                                        520 * total, 630 * total));
  }
  device.clearState();
  EXPECT_THAT(gradient(), testing::Each(0));
}

TEST_F(CudaDeviceTest, StreamsOnOtherThreadsSeeWrittenWeights) {
  device.write(Master, 3, std::array<float, 3>{});
  EXPECT_THAT(std::span(reinterpret_cast<const float *>(device.weights().data()), 6),
              ElementsAre(1, 2, 3, 0, 0, 0));
  device.pool().runOnAll([&](int thread) {
    Stream stream(device);
    for (int call = 0; call < 3; ++call)
      runForward(stream, 1 + thread);
    EXPECT_THAT(stream.output<float>(forwardEntry, yPort).last(3), ElementsAre(1, 2, 3));
  });
}

TEST_F(CudaDeviceTest, AnObserverSeesEachLaunchsResult) {
  Stream stream(device);
  std::vector<float> seen;
  runForward(stream, 2, [&](size_t launch) {
    size_t written = std::array{Count, Outputs, Gradient}[launch];
    seen.push_back(*reinterpret_cast<const float *>(stream.buffer(written).data()));
  });
  EXPECT_THAT(seen, ElementsAre(2, 41, 82));
}

TEST(CudaDevice, TheSelfCheckPassesUpToOne) {
  pef::ProgramT program = gpuProgram();
  pef::EntryPointT &check = append(program.entry_points);
  check.role = pef::EntryRole::SelfCheck;
  append(check.outputs) = {{}, "error", Count, pef::PortRole::Error};
  append(check.launches) = *program.entry_points[1]->launches[0];
  EXPECT_FAILURE(Device(program, std::as_bytes(std::span(samplePtx)), 1),
                 R"("attention": "unfused")");
  program.spaces[0]->bound = 1;
  EXPECT_NO_THROW(Device(program, std::as_bytes(std::span(samplePtx)), 1));
}

TEST(CudaDevice, CodeThatTheDriverRefusesGetsItsLog) {
  EXPECT_FAILURE(Device(gpuProgram(), std::as_bytes(std::span(samplePtx).first(90)), 1), "line 4");
}

TEST(Buckets, HoldTheirCountsWithLittleFillerAndWindowsFollow) {
  pef::ProgramT program;
  addSpace(program, "tokens", 5000, pef::InputSize::Tokens);
  addWindow(program, 512, 4608);
  std::set<std::vector<int64_t>> buckets;
  for (int64_t count = 0; count <= 5000; ++count) {
    int64_t inWindow = std::max<int64_t>(count - 4608, 0);
    std::vector<int64_t> filled = filledRows(program, std::array{count, inWindow});
    ASSERT_GE(filled[0], std::max<int64_t>(count, 1));
    ASSERT_LE(filled[0], std::min<int64_t>(count + std::max<int64_t>(count / 16, 15), 5000));
    ASSERT_EQ(filled[1], std::max<int64_t>(filled[0] - 4608, 1));
    buckets.insert(filled);
  }
  EXPECT_LT(buckets.size(), 90);
}

} // namespace
} // namespace kiln
