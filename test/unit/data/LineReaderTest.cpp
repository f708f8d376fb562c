// Tests decoding text at any chunk boundary, reading lines from a pipe, and formatting progress.
#include "runtime/io/data/LineReader.h"
#include "ExpectError.h"
#include "runtime/base/OutputFile.h"
#include "runtime/base/Progress.h"

#include <gmock/gmock.h>
#include <unistd.h>

using namespace kiln;
using namespace std::string_view_literals;
using testing::FieldsAre;
using testing::Optional;

namespace {

/// The lines of a pipe, each with its line feed, where every read gets `blockSize` bytes.
std::string decodeInBlocks(std::string_view bytes, size_t blockSize,
                           const std::string &encoding = "") {
  int ends[2];
  EXPECT_EQ(::pipe(ends), 0);
  FileDescriptor readEnd(ends[0]), writeEnd(ends[1]);
  LineReader reader(fmt::format("/dev/fd/{}", ends[0]), encoding);
  std::string text;
  auto takeLines = [&](bool wait) {
    while (std::optional<Line> line = reader.nextLine(wait))
      text += line->text + '\n';
  };
  for (size_t first = 0; first < bytes.size(); first += blockSize) {
    writeAll(ends[1], bytes.substr(first, blockSize), "pipe");
    takeLines(/*wait=*/false);
  }
  writeEnd = FileDescriptor();
  takeLines(/*wait=*/true);
  return text;
}

TEST(LineReader, GivesTheSameTextHoweverTheBytesArrive) {
  for (auto [bytes, encoding] : {std::pair{"a😀\nb\n"sv, ""},
                                 {"\xEF\xBB\xBF"
                                  "a😀\r\nb\r"sv,
                                  ""},
                                 {"\xEF\xBB\xBF"
                                  "a😀\nb"sv,
                                  "windows-1252"},
                                 {"\xFF\xFE"
                                  "a\0\x3D\xD8\x00\xDE\r\0\n\0b\0\n\0"sv,
                                  ""},
                                 {"\xFF\xFE\0\0"
                                  "a\0\0\0\0\xF6\1\0\n\0\0\0b\0\0\0"sv,
                                  ""},
                                 {"\0a\xD8\x3D\xDE\x00\0\n\0b\0\n"sv, "UTF-16BE"}})
    for (size_t blockSize = 1; blockSize <= bytes.size(); ++blockSize)
      EXPECT_EQ(decodeInBlocks(bytes, blockSize, encoding), "a😀\nb\n") << blockSize;
}

TEST(LineReader, KeepsBrokenTextInvalid) {
  EXPECT_EQ(decodeInBlocks("\xFF\xFE\x3D\xD8z\0y"sv, 3), "\xFFz\xFF\n");
  EXPECT_EQ(decodeInBlocks("\x80 caf\xE9\x81\nb", 2, "windows-1252"), "€ café\xFF\nb\n");
}

TEST(LineReader, RefusesOtherFormatsAndUnknownEncodings) {
  EXPECT_BAD_INPUT(decodeInBlocks("\x1F\x8B\x08\0"sv, 4), "gzip");
  EXPECT_BAD_INPUT(decodeInBlocks("a\0b\0"sv, 4), "--encoding UTF-16LE");
  EXPECT_BAD_INPUT(decodeInBlocks("text", 4, "klingon"), "iconv -l");
  EXPECT_BAD_INPUT(decodeInBlocks("text", 4, "ASCII//IGNORE"), "iconv -l");
}

class LinesFromPipe : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_EQ(::pipe(ends), 0);
    reader.emplace(fmt::format("/dev/fd/{}", ends[0]), "", /*limit=*/8);
    ::close(ends[0]);
  }
  void send(std::string_view text) { ASSERT_GT(::write(ends[1], text.data(), text.size()), 0); }

  int ends[2];
  std::optional<LineReader> reader;
};

TEST_F(LinesFromPipe, GivesEachLineWhenItIsWhole) {
  send("first\n\n  \nsec");
  EXPECT_THAT(reader->next(false), Optional(FieldsAre(1, "first", false)));
  EXPECT_FALSE(reader->next(false));
  send("ond");
  ::close(ends[1]);
  EXPECT_THAT(reader->next(), Optional(FieldsAre(4, "second", false)));
  EXPECT_FALSE(reader->next());
}

TEST_F(LinesFromPipe, GoesOnAfterALineThatIsTooLong) {
  send("123456789");
  EXPECT_FALSE(reader->next(false));
  send("0\n12345678\n123456789\n");
  ::close(ends[1]);
  EXPECT_THAT(reader->next(), Optional(FieldsAre(1, "", true)));
  EXPECT_THAT(reader->next(), Optional(FieldsAre(2, "12345678", false)));
  EXPECT_THAT(reader->next(), Optional(FieldsAre(3, "", true)));
}

TEST(Progress, GivesRateAndTimeLeft) {
  EXPECT_EQ(describeProgress("rows", 100, 500, {}, 20), "100/500 rows, 5.0/s, 1:20 left");
  EXPECT_EQ(describeProgress("lines", 10, {}, 0.01, 100), "10 lines, 0.100/s, 2:45:00 left");
  EXPECT_EQ(describeProgress("lines", 4000, {}, {}, 2), "4000 lines, 2000/s");
}

} // namespace
