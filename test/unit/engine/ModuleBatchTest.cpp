// How the tensors of an imported model become sequences, micro-batches and the values of ports.
#include "runtime/engine/ModuleBatch.h"
#include "ExpectError.h"
#include "ModuleProgram.h"
#include "ScratchDirectory.h"
#include "runtime/device/Stream.h"
#include "runtime/engine/Packing.h"
#include "runtime/io/checkpoint/Tensor.h"
#include "runtime/pef/CpuFeatures.h"

#include <numeric>

namespace kiln {
namespace {

using testing::ElementsAre;

class ModuleBatchTest : public testing::Test {
protected:
  ModuleBatch read() {
    std::vector<Tensor> views;
    for (const FloatTensor *tensor : {&ids, &mask})
      if (!tensor->name.empty())
        views.push_back(tensor->view());
    return {TensorSet(views), "it", program, Feed(program, forwardEntry)};
  }

  pef::ProgramT program = moduleProgram({{}, "generic", std::string(hostArchitecture())});
  pef::SignatureT &signature = *program.model->signature;
  FloatTensor ids{"ids", {5, 3}, {1, 0, 11, 2, 0, 12, 3, 0, 13, 4, 0, -1, 5, 0, 99}};
  FloatTensor mask{"mask", {3, 5}, {1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0}};
};

TEST_F(ModuleBatchTest, CutsPaddingAndFillsThePorts) {
  ModuleBatch batch = read();
  EXPECT_TRUE(batch.sequences[1].ids.empty());
  MicroBatch micro;
  micro.add(batch.sequences[0]);
  micro.add(batch.sequences[2]);
  Device device(program, asBytes(contentsOf(KILN_TEST_IMAGE)), 1);
  Stream stream(device);
  auto port = [&]<typename T = int32_t>(pef::PortRole role, T = {}) {
    std::span<T> values = stream.input<T>(forwardEntry, role);
    return std::vector<T>(values.begin(), values.end());
  };
  using enum pef::PortRole;
  Feed feed(program, forwardEntry);
  feed.write(micro, stream, std::array<uint64_t, 2>{7, 8});
  EXPECT_THAT(port(ModuleInput, 0.0F), ElementsAre(1, 2, 3, 4, 5, 11, 12, 13));
  EXPECT_THAT(port(SpaceSpans), ElementsAre(0, 2, 2, 3));
  EXPECT_THAT(port(SpaceSequenceIds), ElementsAre(0, 0, 1));
  EXPECT_THAT(port(SpacePositions), ElementsAre(0, 1, 0));

  std::vector<int32_t> keys = port(SpaceRngKeys);
  EXPECT_TRUE(keys[0] != keys[1] && keys[0] != keys[2]);
  MicroBatch alone;
  alone.add(batch.sequences[2]);
  feed.write(alone, stream, std::array<uint64_t, 1>{8});
  EXPECT_THAT(port(SpaceRngKeys), ElementsAre(keys[2]));
}

TEST_F(ModuleBatchTest, KeepsPaddingThatTheModelNeeds) {
  mask.elements[10] = 0;
  EXPECT_BAD_INPUT(read(), "pad on the right, or set the decision `unpad` to false");
  signature.padding_reason = "it mixes all positions";
  EXPECT_BAD_INPUT(read(), "ids holds -1, but the model knows only 0 to 49");
  signature.inputs[0]->limit = 0;
  ModuleBatch batch = read();
  EXPECT_THAT(batch.sequences[2].operands[0], ElementsAre(11, 12, 13, -1, 99));
  OperandLayout tokens(*signature.inputs[0], batch.size), frames(*signature.outputs[0], batch.size);
  EXPECT_TRUE(batch.isPadding(tokens, 2, 0));
  EXPECT_FALSE(batch.isPadding(tokens, 2, 1) || batch.isPadding(frames, 2, 0));
}

TEST_F(ModuleBatchTest, RefusesWhatTheProgramCannotTake) {
  mask.elements[12] = 0;
  EXPECT_BAD_INPUT(read(), "length 2 is too short: the model needs at least 3");
  mask.elements[12] = 2;
  EXPECT_BAD_INPUT(read(), "mask holds 2, but may hold only 0 and 1");
  mask.shape = {5, 3};
  EXPECT_BAD_INPUT(read(), "must have [batch, length], which here is [3, 5]");
  mask.name = "masks";
  EXPECT_BAD_INPUT(read(), "no input 'masks'; it takes ids, mask");
  mask.name = "";
  signature.inputs[0]->limit = 0;
  EXPECT_EQ(read().sequences[1].ids.size(), 5);
  ids.elements[0] = 1 << 25;
  EXPECT_BAD_INPUT(read(), "only up to 2^24");
  ids.elements[0] = 0.5;
  EXPECT_BAD_INPUT(read(), "is 0.5, which is not a 64-bit integer");
  signature.excluded_lengths = {5, 6};
  EXPECT_BAD_INPUT(read(), "does not hold for the length 5");
  program.model->max_seq_length = 4;
  EXPECT_BAD_INPUT(read(), "takes at most 4");
  ids.name = "";
  EXPECT_BAD_INPUT(read(), "the input ids is missing");
}

TEST_F(ModuleBatchTest, MicroBatchesFitEverySpace) {
  BatchLimits limits = Feed(program, forwardEntry).limits();
  auto countCalls = [&](std::initializer_list<size_t> lengths) {
    std::vector<Sequence> sequences;
    std::vector<const Sequence *> batch;
    sequences.reserve(lengths.size());
    for (size_t length : lengths)
      batch.push_back(&sequences.emplace_back(Sequence{.ids = std::vector<int32_t>(length)}));
    return packBatch(batch, limits, 1).front().size();
  };
  // These have 6 and 7 frames, and both fit the tokens.
  EXPECT_EQ(countCalls({6, 6, 6}), 1);
  EXPECT_EQ(countCalls({5, 5, 7}), 2);
}

/// Every order of the axes is compared with plain index arithmetic.
TEST(OperandLayout, FindsEachElement) {
  constexpr pef::BatchSize size{3, 4};
  std::array<int, 5> order = {0, 1, 2, 3, 4};
  constexpr std::array<int64_t, 5> extents = {size.sequences, size.length, 2, 1, 3};
  do {
    pef::OperandT operand{.rank = 5};
    for (uint32_t i = 0; i < order.size(); ++i)
      operand.axes.push_back(order[i] == 0   ? batchAxis(i)
                             : order[i] == 1 ? lengthAxis(i)
                                             : staticAxis(i, extents[order[i]]));
    std::vector<int> tensor(72), expected(24), found(24);
    std::iota(tensor.begin(), tensor.end(), 0);
    for (int place : tensor) {
      std::array<int64_t, 2> index{};
      int64_t column = 0;
      for (int64_t stride = 72; int axis : order) {
        int64_t step = place / (stride /= extents[axis]) % extents[axis];
        if (axis < 2)
          index[axis] = step;
        else
          column = column * extents[axis] + step;
      }
      if (index[0] == 1)
        expected[index[1] * 6 + column] = place;
    }
    OperandLayout layout(operand, size);
    layout.gather(tensor.data(), 1, 0, std::span(found).first(7));
    layout.gather(tensor.data(), 1, 7, std::span(found).subspan(7));
    EXPECT_EQ(found, expected);
  } while (std::ranges::next_permutation(order).found);
}

} // namespace
} // namespace kiln
