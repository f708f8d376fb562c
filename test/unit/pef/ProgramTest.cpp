// The verifier of a program's tables, and the compile command that they remember.
#include "ExpectError.h"
#include "SampleProgram.h"
#include "runtime/pef/CompileCommand.h"

namespace kiln {

#define EXPECT_REFUSED(edit, text)                                                                 \
  EXPECT_BAD_INPUT(pef::ProgramT p = sampleProgram(); edit; pef::verifyProgram(p, "it"), text)

TEST(Verifier, ChecksEveryIndexAndSize) {
  EXPECT_NO_THROW(pef::verifyProgram(sampleProgram(), "it"));
  EXPECT_REFUSED(p.arena_bytes = UINT64_MAX, "more memory than");
  EXPECT_REFUSED(p.arena_bytes -= 1, "outside its storage");
  EXPECT_REFUSED(p.buffers[3]->offset = UINT64_MAX - 3, "outside its storage");
  EXPECT_REFUSED(p.buffers[0]->offset = 2, "not aligned");
  EXPECT_REFUSED(p.buffers[0]->space = 1, "no row space");
  EXPECT_REFUSED(p.buffers[0]->shape.assign(3, 1 << 30), "impossible shape");
  EXPECT_REFUSED(p.buffers[0]->storage = pef::Storage(9), "unknown storage");
  EXPECT_REFUSED(p.spaces[0]->bound += 1, "port 'x' is larger than its buffer");
  EXPECT_REFUSED(p.entry_points[0]->inputs[0]->buffer = 6, "names no buffer");
  EXPECT_REFUSED(p.entry_points[0]->outputs[0]->buffer = 3, "not in the arena");
  EXPECT_REFUSED(p.kernels.clear(), "kernel that does not exist");
  auto pass = [](pef::ProgramT &program, pef::ArgumentKind kind, int64_t value) {
    program.entry_points[1]->launches[0]->arguments.emplace_back(kind, value);
  };
  EXPECT_REFUSED(pass(p, pef::ArgumentKind::Buffer, -1), "unknown buffer");
  EXPECT_REFUSED(pass(p, pef::ArgumentKind::Rows, 1), "unknown row space");
  EXPECT_REFUSED(p.parameters[1]->first_element = 3, "parameter 'b' lies outside");
  EXPECT_REFUSED(p.parameters[0]->buffer = 0, "not in a Checkpoint buffer");
  EXPECT_REFUSED(p.parameters[0]->zero_row = 2, "zero row");
}

TEST(Verifier, ChecksWindowsAndTrainingState) {
  EXPECT_NO_THROW(pef::verifyProgram(trainingProgram(), "it"));
  EXPECT_REFUSED(p.spaces[0]->parent = 0, "on another window");
  EXPECT_REFUSED(p.spaces[0]->parent = 1, "on no row space");
  EXPECT_REFUSED(p.entry_points[0]->launches[0]->skip_if_empty = 1, "unknown row space");
  EXPECT_REFUSED(p.state_bytes = 4, "not for training");
  EXPECT_REFUSED(p.parameters[0]->master = 3, "master copy");
  EXPECT_REFUSED(p = trainingProgram(); p.state_bytes -= 1, "outside its storage");
  EXPECT_REFUSED(p = trainingProgram(); p.parameters[0]->master = -1, "master copy");
  EXPECT_REFUSED(p = trainingProgram(); p.parameters[0]->first_moment = 7, "out of place");
  EXPECT_REFUSED(p = trainingProgram(); p.parameters[2]->second_moment = 3, "out of place");
  EXPECT_REFUSED(p = trainingProgram(); p.buffers[6]->size = 12, "out of place");
}

TEST(Verifier, ChecksRolesFormulasAndCaches) {
  EXPECT_REFUSED(p.sources.reset(), "lacks its sources");
  EXPECT_REFUSED(p.entry_points[1]->role = forwardEntry, "role is unknown or repeated");
  EXPECT_REFUSED(p.entry_points[0]->inputs[0]->role = pef::PortRole(200), "role is unknown");
  EXPECT_REFUSED(p.entry_points[0]->inputs[0]->role = pef::PortRole::RowCount, "counts no row");
  EXPECT_REFUSED(p.spaces[0]->count = std::make_unique<pef::RowCount>(), "impossible formula");
  EXPECT_REFUSED(p.model->first_position = 1, "impossible first position");
  EXPECT_REFUSED(p.model->signal = std::make_unique<pef::SignalInputT>(), "image or audio");
  auto addCache = [](pef::ProgramT &program) -> pef::CacheT & {
    program.state_bytes = 48;
    append(program.buffers) = {{}, "",    pef::Storage::State, 0, 48, pef::ElementType::F32,
                               -1, {6, 2}};
    return append(program.caches) = {{}, pef::CacheKind::SelfAttention, 6, 6, 2, 3};
  };
  pef::ProgramT decoder = sampleProgram();
  addCache(decoder);
  EXPECT_NO_THROW(pef::verifyProgram(decoder, "it"));
  EXPECT_REFUSED(addCache(p).positions = 4, "does not match its buffers");
  EXPECT_REFUSED(addCache(p).values = 0, "does not match its buffers");
}

TEST(RowCount, FoldsAChainOfConvolutions) {
  // A stride may be larger than its kernel.
  constexpr std::array<std::pair<int64_t, int64_t>, 4> layers{{{10, 5}, {3, 2}, {2, 4}, {2, 2}}};
  for (int64_t samples = 0; samples < 500; ++samples) {
    pef::RowCount count(pef::InputSize::SignalFrames, 0, 1);
    int64_t rows = samples;
    for (auto [kernel, stride] : layers) {
      rows = rows < kernel ? 0 : (rows - kernel) / stride + 1;
      count = pef::convolve(count, kernel, stride);
      ASSERT_EQ(pef::evaluate(count, samples), rows) << samples << " samples";
    }
  }
}

/// Its last launch sums `x` into `y` over two tensor ranks.
static pef::ProgramT meshProgram() {
  pef::ProgramT program = sampleProgram();
  program.required_features = {"mesh"};
  program.tensor_ranks = 2;
  pef::LaunchT &launch = append(program.entry_points[0]->launches);
  launch.arguments = {{pef::ArgumentKind::Buffer, 0}, {pef::ArgumentKind::Buffer, 2}};
  launch.collective = std::make_unique<pef::CollectiveT>();
  return program;
}

TEST(Verifier, ChecksTheMeshAndItsCollectives) {
  EXPECT_NO_THROW(pef::verifyProgram(meshProgram(), "it"));
  auto last = [](pef::ProgramT &program) -> pef::LaunchT & {
    program = meshProgram();
    return *program.entry_points[0]->launches.back();
  };
  EXPECT_REFUSED(p.tensor_ranks = 2, "impossible mesh");
  EXPECT_REFUSED(p = meshProgram(); p.data_ranks = 0, "impossible mesh");
  EXPECT_REFUSED(p.parameters[0]->split_dimension = 1, "impossible shape");
  EXPECT_REFUSED(last(p).collective->axis = pef::MeshAxis::Data, "axis of one rank");
  EXPECT_REFUSED(last(p).collective->kind = pef::CollectiveKind::AllGather, "do not match");
  // Only GPUs exchange 16 bits.
  EXPECT_REFUSED(p = meshProgram();
                 p.buffers[0]->type = p.buffers[2]->type = pef::ElementType::BF16, "cannot use");
  EXPECT_REFUSED(last(p).arguments.pop_back(), "do not match");
  EXPECT_REFUSED(last(p).arguments.emplace_back(pef::ArgumentKind::Buffer, 3), "cannot use");
  EXPECT_REFUSED(last(p).arguments.emplace_back(pef::ArgumentKind::Rows, 0), "other than a buffer");
}

/// A kernel and a matmul, which multiplies 4 rows of 3 by 3 x 2 weights.
static pef::ProgramT gpuProgram() {
  pef::ProgramT program = sampleProgram();
  program.required_features = {"cuda"};
  program.target->architecture = "cuda";
  program.arena_bytes = 1024;
  program.spaces[0]->bound = 4;
  program.parameters.clear();
  program.buffers.clear();
  auto addBuffer = [&](int32_t space, std::vector<int64_t> shape) {
    pef::BufferT buffer{.offset = 256 * program.buffers.size(), .size = 256, .space = space};
    buffer.shape = std::move(shape);
    program.buffers.push_back(std::make_unique<pef::BufferT>(buffer));
  };
  addBuffer(0, {3});
  addBuffer(-1, {3, 2});
  addBuffer(0, {2});
  addBuffer(-1, {2});

  program.kernels.clear();
  program.entry_points.clear();
  auto &launches =
      program.entry_points.emplace_back(std::make_unique<pef::EntryPointT>())->launches;
  for (uint32_t kernel : {0, 1}) {
    program.kernels.push_back(std::make_unique<pef::KernelT>());
    launches.emplace_back(std::make_unique<pef::LaunchT>())->kernel = kernel;
  }
  program.kernels[0]->threads = 256;
  launches[0]->grid = {{0, 3, 256}};
  program.kernels[1]->matmul = std::make_unique<pef::MatmulT>();
  for (int64_t buffer : {0, 1, 2, 3})
    launches[1]->arguments.emplace_back(pef::ArgumentKind::Buffer, buffer);
  return program;
}

TEST(Verifier, ChecksGpuLaunches) {
  EXPECT_NO_THROW(pef::verifyProgram(gpuProgram(), "it"));
  EXPECT_REFUSED(p.target->architecture = "cuda", "disagrees");
  EXPECT_REFUSED(p = gpuProgram(); p.buffers[0]->offset = 64, "not aligned");
  EXPECT_REFUSED(p = gpuProgram(); p.kernels[0]->threads = 0, "block");
  auto grid = [](pef::ProgramT &program, pef::Extent extent) {
    program.entry_points[0]->launches[0]->grid.push_back(extent);
  };
  EXPECT_REFUSED(p = gpuProgram(); grid(p, {1, 1, 1}), "grid");
  EXPECT_REFUSED(p = gpuProgram(); grid(p, {0, 1, 0}), "grid");
  EXPECT_REFUSED(p = gpuProgram(); grid(p, {0, 1 << 14, 1}), "grid");
  EXPECT_REFUSED(p = gpuProgram(); p.kernels[1]->matmul->transpose_rhs = true, "shapes");
  EXPECT_REFUSED(p = gpuProgram();
                 p.kernels[1]->matmul->activation = pef::MatmulActivation{3}, "unknown activation");
  EXPECT_REFUSED(p = gpuProgram(); p.buffers[2]->space = -1, "matrices");
  EXPECT_REFUSED(p = gpuProgram(); p.buffers[0]->size = 47, "matrices");
  EXPECT_REFUSED(p = gpuProgram(); p.buffers[3]->shape = {3}, "bias");
  EXPECT_REFUSED(p = gpuProgram(); p.buffers[1]->type = pef::ElementType::F16, "types");
}

TEST(CompileCommand, QuotesUsersTextAndAppliesChanges) {
  pef::ProgramT program = sampleProgram();
  auto &flags = program.provenance->flags;
  addSetting(flags, "inference", "true");
  addSetting(flags, "model_name_or_path", R"json("it's $(mine)")json");
  addSetting(flags, "decisions", R"(["a.json", "-b.json"])");
  addSetting(flags, "b", "32");
  addSetting(flags, "do_lower_case", "false");
  addSetting(flags, "target", R"("x86-64-v4")");
  addSetting(flags, "revision", R"("v1")");
  EXPECT_EQ(compileCommand(program, {{"target", "host"}, {"revision", std::nullopt}}),
            R"(kiln compile --inference --model_name_or_path 'it'\''s $(mine)' --decisions a.json )"
            "--decisions=-b.json -b 32 --do_lower_case=False --target host -o new.pef");
}

} // namespace kiln
