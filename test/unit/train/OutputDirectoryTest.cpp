// Checkpoints on disk: writing, pruning, temporary files, free space and saved state.
#include "runtime/train/OutputDirectory.h"
#include "ExpectError.h"
#include "ScratchDirectory.h"
#include "runtime/base/OutputFile.h"
#include "runtime/train/Startup.h"

namespace kiln {
namespace {

using testing::ElementsAre;

class OutputDirectoryTest : public testing::Test {
protected:
  void save(uint64_t step, std::string_view text = "") {
    output.writeCheckpoint(step,
                           [&](const auto &directory) { writeFile(directory / "file", text); });
  }

  long entries() const {
    return std::ranges::distance(std::filesystem::directory_iterator(scratch.path));
  }

  ScratchDirectory scratch;
  OutputDirectory output{scratch.path};
};

TEST_F(OutputDirectoryTest, AFailedSaveLeavesTheOldCheckpointAndNothingElse) {
  save(3, "first");
  save(3, "second");
  auto fail = [](const auto &directory) {
    writeFile(directory / "file", "third");
    throw failure("no space");
  };
  EXPECT_FAILURE(output.writeCheckpoint(3, fail), "checkpoint-3': no space");
  EXPECT_EQ(contentsOf(output.checkpoint(3) / "file"), "second");
  EXPECT_EQ(entries(), 1);
}

TEST_F(OutputDirectoryTest, PruningSparesTheBestTheNewestAndWhatIsNotItsOwn) {
  for (uint64_t step : {2, 9, 10, 11, 500})
    save(step);
  scratch.write("checkpoint-01/file", "");
  scratch.write("checkpoint-1-kept/file", "");
  output.pruneCheckpoints(0, 11, 0);
  output.pruneCheckpoints(3, 11, 2);
  EXPECT_THAT(output.checkpointSteps(), ElementsAre(2, 10, 11, 500));
  output.pruneCheckpoints(1, 11, 2);
  EXPECT_THAT(output.checkpointSteps(), ElementsAre(2, 11, 500));
  EXPECT_EQ(entries(), 5);
}

TEST_F(OutputDirectoryTest, OnlyItsOwnTemporaryFilesAreRemoved) {
  scratch.write(".kiln-incoming/file", "");
  scratch.write("model.safetensors.123.tmp", "");
  EXPECT_TRUE(output.isEmpty());
  scratch.write("notes.1.tmp", "");
  EXPECT_BAD_INPUT(claimOutputDirectory(output, {}), "--overwrite_output_dir");
  EXPECT_FALSE(claimOutputDirectory(output, {.overwriteOutputDir = true}));
  EXPECT_EQ(entries(), 1);
  EXPECT_BAD_INPUT(OutputDirectory{scratch.path}, "another run is training");
}

TEST_F(OutputDirectoryTest, StateComesBackExactlyOrIsRefused) {
  Schedule schedule({}, 10, 1);
  TrainerState state{{.step = 7, .updates = 5, .lossScale = {0x1p14, 3}}};
  state.loss = {0.1 + 0.2, 7};
  state.recipe = {{"total steps", 30}};
  state.save(scratch.path, schedule);
  TrainerState loaded = TrainerState::load(scratch.path);
  EXPECT_EQ(std::tuple(loaded.updates, loaded.lossScale.factor, loaded.loss.sum),
            std::tuple(5u, 0x1p14, 0.1 + 0.2));

  Json saved = parseJson(contentsOf(scratch.path / "kiln_state.json"), "it");
  for (const char *withDefault : {"batch_ranks", "starting_weights", "draws_held_out_rows",
                                  "has_score", "best_score", "evaluations_without_gain"})
    saved.erase(withDefault);
  for (const auto &entry : saved.items()) {
    Json damaged = saved;
    damaged.erase(entry.key());
    scratch.write("kiln_state.json", damaged.dump());
    EXPECT_BAD_INPUT(TrainerState::load(scratch.path), entry.key());
  }
  saved["version"] = 2;
  scratch.write("kiln_state.json", saved.dump());
  EXPECT_BAD_INPUT(TrainerState::load(scratch.path), "upgrade Kiln");
}

TEST(DiskSpace, TooLittleIsAnErrorOrAWarning) {
  EXPECT_BAD_INPUT(requireDiskSpace({100, 300, 0}, 99, "out"), "the model takes");
  EXPECT_BAD_INPUT(requireDiskSpace({100, 300, 3}, 399, "out"), "one checkpoint");
  testing::internal::CaptureStderr();
  requireDiskSpace({100, 300, 3}, 1000, "out");
  requireDiskSpace({100, 300, 3}, 999, "out");
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::MatchesRegex("[^\n]*room for 2 of the 3 [^\n]*\n"));
}

} // namespace
} // namespace kiln
