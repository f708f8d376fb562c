// Reading, converting and writing safetensors files.
#include "runtime/io/checkpoint/Safetensors.h"
#include "ExpectError.h"
#include "ScratchDirectory.h"

#include <cmath>

namespace kiln {
namespace {

using testing::ElementsAre;

template <typename Out, typename Stored>
std::vector<Out> converted(DataType type, const std::vector<Stored> &values) {
  return Tensor{"t", type, {}, std::as_bytes(std::span(values))}.toVector<Out>();
}

TEST(Tensor, WidensEveryFloatingPointType) {
  EXPECT_THAT((converted<float, uint16_t>(DataType::F16,
                                          {0x3c00, 0xc100, 0x7bff, 1, 0x3ff, 0xfc00, 0x7e00})),
              ElementsAre(1, -2.5, 65504, 0x1p-24, 1023 * 0x1p-24, -INFINITY, testing::IsNan()));
  EXPECT_THAT((converted<float, uint16_t>(DataType::BF16, {0x3f80, 0xc020})), ElementsAre(1, -2.5));
  EXPECT_THAT((converted<float, double>(DataType::F64, {0.1})), ElementsAre(0.1f));
}

TEST(Tensor, NarrowsIntegersOnlyWithoutLoss) {
  EXPECT_THAT((converted<int32_t, int64_t>(DataType::I64, {-100, 7})), ElementsAre(-100, 7));
  EXPECT_THAT((converted<int32_t, int8_t>(DataType::I8, {-1})), ElementsAre(-1));
  EXPECT_THAT((converted<int64_t, uint8_t>(DataType::Bool, {0, 255})), ElementsAre(0, 1));
  EXPECT_THAT((converted<int32_t, float>(DataType::F32, {0, 1})), ElementsAre(0, 1));
  EXPECT_BAD_INPUT((converted<int32_t, int64_t>(DataType::I64, {0, 1L << 32})),
                   "element 1 of tensor 't'");
  EXPECT_BAD_INPUT((converted<int64_t, uint64_t>(DataType::U64, {UINT64_MAX})), "64-bit");
  for (float value : {0.5f, 0x1p31f, NAN})
    EXPECT_BAD_INPUT((converted<int32_t, float>(DataType::F32, {value})), "32-bit");
}

TEST(Safetensors, ReadsWhatWasWrittenAtAnyAlignment) {
  ScratchDirectory directory;
  std::vector<float> values = {1, 2, 3, 4, 5, 6};
  std::vector<Tensor> tensors = {{"z\"odd", DataType::U8, {}, asBytes("\7")},
                                 {"empty", DataType::I64, {0, 3}},
                                 {"a", DataType::F32, {2, 3}, std::as_bytes(std::span(values))}};
  writeSafetensors(directory.path / "t", tensors);
  SafetensorsFile file(directory.path / "t", "tensors");
  EXPECT_EQ(file.tensors().size(), 3u);
  EXPECT_THAT(file.find("a")->shape, ElementsAre(2, 3));
  EXPECT_EQ(file.find("a")->toVector<float>(), values);
  EXPECT_THAT(file.find("z\"odd")->toVector<int32_t>(), ElementsAre(7));
  EXPECT_EQ(file.find("b"), nullptr);
}

TEST(Safetensors, AnUnfinishedFileNeverAppears) {
  ScratchDirectory directory;
  {
    SafetensorsWriter writer(directory.path / "t", std::vector<Tensor>{{"a", DataType::U8, {3}}});
    writer.write(asBytes("12"));
    EXPECT_FAILURE(writer.write(asBytes("34")), "more data");
    EXPECT_FAILURE(writer.commit(), "missing 1 bytes");
  }
  EXPECT_TRUE(is_empty(directory.path));
}

TEST(Safetensors, NamesWhatIsWrong) {
  ScratchDirectory directory;
  auto open = [&](const std::string &bytes) {
    SafetensorsFile(directory.write("t", bytes), "tensors");
  };
  auto framed = [](const std::string &header, uint64_t size) {
    return std::string(reinterpret_cast<const char *>(&size), sizeof size) + header;
  };
  auto openEntry = [&](const char *type, const char *shape, const char *offsets) {
    std::string header = fmt::format(R"({{"a":{{"dtype":"{}","shape":{},"data_offsets":{}}}}})",
                                     type, shape, offsets);
    open(framed(header, header.size()) + "12345678");
  };
  EXPECT_NO_THROW(openEntry("F32", "[2]", "[0,8]"));
  EXPECT_BAD_INPUT(open(""), "not a safetensors file");
  EXPECT_BAD_INPUT(open("version https://git-lfs.github.com/spec/v1"), "git lfs pull");
  EXPECT_BAD_INPUT(open(framed("{}", UINT64_MAX)), "the limit is");
  EXPECT_BAD_INPUT(open(framed("{}", 3)), "truncated");
  EXPECT_BAD_INPUT(open(framed("{]", 2)), "not valid JSON");
  EXPECT_BAD_INPUT(open(framed(R"({"a":1})", 7)), "needs a dtype");
  EXPECT_BAD_INPUT(openEntry("F8_E4M3", "[8]", "[0,8]"), "unsupported type \"F8_E4M3\"");
  EXPECT_BAD_INPUT(openEntry("F32", "[-2]", "[0,8]"), "needs a dtype");
  EXPECT_BAD_INPUT(openEntry("F32", "[3]", "[0,8]"), "F32 [3] but takes 8 bytes");
  EXPECT_BAD_INPUT(openEntry("F32", "[4294967296,4294967296]", "[0,0]"), "takes 0 bytes");
  EXPECT_BAD_INPUT(openEntry("F32", "[3]", "[0,12]"), "truncated");
  EXPECT_BAD_INPUT(openEntry("F32", "[1]", "[4,8]"), "does not start where");
  EXPECT_BAD_INPUT(openEntry("F32", "[1]", "[0,4]"), "extra bytes after");
}

} // namespace
} // namespace kiln
