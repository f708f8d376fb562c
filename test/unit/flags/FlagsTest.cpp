// The spelling rules, and the options that flags turn into.
#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"
#include "tools/flags/CompileFlags.h"
#include "tools/flags/FileUse.h"

#include <gmock/gmock.h>

namespace kiln {
namespace {

CommandLine parsed(Command command, std::string_view text) {
  std::vector<std::string_view> words = splitAt(text, ' ');
  return {command, std::vector<std::string>(words.begin(), words.end())};
}

CompileOptions compiled(const std::string &flags) {
  return compileOptionsFrom(parsed(Command::Compile, "--model_name_or_path m -o a.pef " + flags));
}

void expectRefused(const std::string &flags, const std::string &words) {
  EXPECT_THAT([&] { compiled(flags); }, testing::ThrowsMessage<Error>(testing::HasSubstr(words)));
}

TEST(Flags, EveryPathHasADeclaredUse) {
  for (const Flag &flag : kilnFlags())
    if (flag.type.placeholder == "FILE" || flag.type.placeholder == "DIR")
      EXPECT_TRUE(declaresFileUse(flag.name())) << flag.name();
}

TEST(Flags, EveryNameIsDeclaredOnceForACommand) {
  using enum Command;
  for (Command command : {Compile, Run, Inspect, Verify, Tokenize, Serve, Profile, Tune})
    for (std::span<const Flag> table : {kilnFlags(), unsupportedFlags()})
      for (const Flag &flag : table)
        for (std::string_view name : splitAt(flag.names, ','))
          EXPECT_TRUE(!flag.isAcceptedBy(command) || findFlag(name, command) == &flag) << name;
}

TEST(Flags, SpellingsAreEquivalent) {
  for (const char *flags : {"--max_seq_length 64", "--max-seq-length=64", "--max-seq_length 64",
                            "--max_seq_length 9 --max-seq-length 64"})
    EXPECT_EQ(compiled(flags).maxSeqLength, 64) << flags;
  for (const char *flags : {"-O1", "-O 1", "-O=1", "-O3 -O1"})
    EXPECT_EQ(compiled(flags).optLevel, 1) << flags;
  for (const char *flags : {"--inference", "--inference True", "--inference=true -O1"})
    EXPECT_TRUE(compiled(flags).inference) << flags;
  for (const char *flags : {"", "--inference False", "--inference --inference=0"})
    EXPECT_FALSE(compiled(flags).inference) << flags;
  EXPECT_EQ(compiled("--task_name question-answering").taskName, "squad");
}

TEST(Flags, ValuesStayAsTyped) {
  for (std::string value : {"a-b_c", "[a,b]", "a=1,b=2", "--odd", "--", "%%", "{}", "++"})
    EXPECT_EQ(compiled("--config_overrides=" + value).configOverrides, value);
  CommandLine run = parsed(Command::Run, "--input - --null_score_diff_threshold -1.5");
  EXPECT_EQ(run.get<std::string>("input"), "-");
  EXPECT_EQ(run.get<double>("null_score_diff_threshold"), -1.5);
  EXPECT_EQ(parsed(Command::Inspect, "--json a.pef").get<std::string>("p"), "a.pef");
}

TEST(Flags, MistakesAreNamed) {
  expectRefused("--max_seq_lenght 3", "no flag --max_seq_lenght; did you mean --max_seq_length?");
  expectRefused("--model x", "did you mean --model_name_or_path?");
  expectRefused("--json", "`kiln compile` has no flag --json");
  expectRefused("--seed --inference", "--seed needs a value");
  expectRefused("--target=", "empty");
  expectRefused("-O4", "-O takes a whole number from 0 to 3, not '4'");
  expectRefused("-b 3x", "not '3x'");
  expectRefused("--ckpt_ratio nan", "from 0 to 1");
  expectRefused("--inference maybe", "'maybe' belongs to no flag");
  expectRefused("--precision bf61", "did you mean 'bf16'?");
  expectRefused("--bf16 --fp16", "--fp16 contradicts --bf16");
  expectRefused("--gradient_checkpointing --ckpt_ratio 0.5", "contradicts");
  expectRefused("--pef x", "either -o FILE or --pef NAME");
}

TEST(Flags, WhatKilnLacksIsRefusedOnlyIfItChangesResults) {
  for (const char *flags :
       {"--group_by_length", "--optim sgd", "--tf32", "--fsdp full_shard auto_wrap"})
    expectRefused(flags, "would change the results");
  expectRefused("--calibration_file texts.jsonl", "needs --precision int8 or auto");
  EXPECT_NO_THROW(compiled("--optim adamw_torch --tf32 False -ws 1 "
                           "--dataloader_num_workers 4 --report_to none --local_rank -1"));
}

TEST(Flags, TheRecordIsCanonicalAndHasNoOutputPaths) {
  CompileOptions options = compileOptionsFrom(parsed(
      Command::Compile, "--mac-human-decision a --bf16 --pef n --output-folder=out --decisions b "
                        "--dump-ir ir --mac-v2 --do_eval -b 32 --per_device_eval_batch_size 4 "
                        "--model_name_or_path m --memory_budget 0.5GiB"));
  std::vector<std::string> record;
  record.reserve(options.givenFlags.size());
  for (const GivenFlag &flag : options.givenFlags)
    record.push_back(flag.name + '=' + flag.value);
  EXPECT_THAT(record, testing::ElementsAre(R"(model_name_or_path="m")", "b=32",
                                           "per_device_eval_batch_size=4", "bf16=true",
                                           R"(decisions=["a","b"])", R"(memory_budget="512MiB")"));
  EXPECT_EQ(options.output, "out/n/n.pef");
  EXPECT_EQ(options.precision->name, "bf16");
  EXPECT_EQ(options.precision->flag, "--bf16");
  EXPECT_EQ(options.evalBatchSize, 4);
}

TEST(Flags, TheTrainersFlagsActOnlyInARunThatTrains) {
  auto idle = [](const char *flags) {
    testing::internal::CaptureStderr();
    parsed(Command::Run, flags).reportUnusedFlags();
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_EQ(idle("--do_train -b 32 --report_to tensorboard none --ckpt_ratio 1"),
            "kiln: no effect on this run: --ckpt_ratio\n");
  EXPECT_EQ(idle("-b 32 --learning_rate 3e-05"),
            "kiln: no effect on this run: -b --learning_rate\n");
}

TEST(ByteSize, ReadsUnitsAndRefusesTheRest) {
  EXPECT_EQ(parseByteSize("8GiB"), 8ULL << 30);
  EXPECT_EQ(parseByteSize("1.5 gb"), 1'500'000'000U);
  EXPECT_EQ(parseByteSize("4097"), 4097U);
  EXPECT_EQ(formatByteSize(4097), "4097B");
  for (const char *text : {"", "GiB", "8G", "-1GiB", "0", "inf", "nan", "9999999999TiB", "1,5GiB"})
    EXPECT_FALSE(parseByteSize(text)) << text;
}

} // namespace
} // namespace kiln
