// How defaults, flags and rules combine on a small model.
#include "compiler/decisions/Decisions.h"

#include "runtime/base/Error.h"
#include "runtime/base/OutputFile.h"
#include "runtime/pef/Program_generated.h"

#include <gmock/gmock.h>
#include <unistd.h>

namespace kiln {
namespace {

using enum OpKind;

class Resolution : public testing::Test {
protected:
  Resolution() {
    outline.sites = {{"m.embeddings", Embedding}, {"head", Linear}, {"head", Linear}};
    outline.idleModules = {"m.dropout"};
    for (std::string layer : {"m.layer.0", "m.layer.1", "m.layer.10"}) {
      outline.layers.push_back(layer);
      outline.sites.insert(outline.sites.end(), {{layer + ".self.query", Linear},
                                                 {layer + ".self", Attention},
                                                 {layer + ".norm", LayerNorm}});
    }
  }

  ~Resolution() override {
    for (const std::string &path : written)
      std::filesystem::remove(path);
  }

  /// Returns the new file's path.
  std::string addFile(std::string_view text) {
    written.push_back(
        fmt::format("{}kiln-{}-{}.json", testing::TempDir(), getpid(), written.size()));
    writeFile(written.back(), text);
    return settings.files.emplace_back(written.back());
  }

  Decisions resolve() { return DecisionFiles(settings).resolve(outline); }

  void expectRuleError(std::string_view rule, const std::string &words) {
    settings.files.clear();
    std::string path = addFile(fmt::format("{{\"rules\": [\n{}]}}", rule));
    EXPECT_THAT([&] { resolve(); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(path + ":2: " + words)));
  }

  DecisionSettings settings{.phase = Phase::Inference};
  ModelOutline outline;
  std::vector<std::string> written;
};

TEST_F(Resolution, EverythingIsOnByDefaultAndOffAtLevelZero) {
  for (std::optional<int64_t> level : {std::optional<int64_t>(), {0}, {1}, {3}}) {
    settings.optLevel = level;
    bool on = level != 0;
    Decisions decisions = resolve();
    const OpDecisions &head = decisions.at("head", Linear);
    EXPECT_EQ(decisions.ops.size(), 11U);
    EXPECT_EQ(decisions.program.optLevel.value, level.value_or(2));
    EXPECT_EQ(decisions.program.unpad.value, on);
    EXPECT_EQ(decisions.program.prune.value, on);
    EXPECT_EQ(head.fuseQkv.value, on);
    EXPECT_EQ(head.fuseEpilogue.value, on);
    EXPECT_EQ(head.layout.value == WeightLayout::Packed, on);
    EXPECT_EQ(head.layout.origin, on ? "default" : "-O0");
    EXPECT_EQ(decisions.at("m.layer.0.self", Attention).attention.value == AttentionForm::Fused,
              on);
  }
}

TEST_F(Resolution, FilesOverrideFlagsAndLaterRulesOverrideEarlierOnes) {
  settings.precision = Precision::Bf16;
  settings.precisionFlag = "--bf16";
  addFile(R"({"rules": [{"match": "m.layer", "precision": "fp16"}]})");
  std::string last = addFile(R"({"rules": [
      {"match": "m.layer.1", "op": "linear", "precision": "fp32", "tile": {"rows": 48}}]})");
  Decisions decisions = resolve();
  const OpDecisions &query = decisions.at("m.layer.1.self.query", Linear);
  EXPECT_EQ(query.precision.value, Precision::Fp32);
  EXPECT_EQ(query.precision.origin, last + ":2");
  EXPECT_TRUE(query.precision.stated);
  EXPECT_EQ(query.tile.value, CacheTile{.rows = 48});
  EXPECT_EQ(decisions.at("m.layer.1.self", Attention).precision.value, Precision::Fp16);
  EXPECT_EQ(decisions.at("m.layer.10.self.query", Linear).precision.value, Precision::Fp16);
  EXPECT_EQ(decisions.at("head", Linear).precision.origin, "--bf16");
  EXPECT_FALSE(decisions.at("head", Linear).precision.stated);
  EXPECT_EQ(decisions.at("m.layer.1.norm", LayerNorm).precision.origin, "");
}

TEST_F(Resolution, ALevelInAFileSetsDefaultsButStatesNone) {
  settings.optLevel = 3;
  std::string path =
      addFile(R"({"compiler": {"unpad": true, "opt_level": 0, "memory_budget": "1.5GiB"}})");
  ProgramDecisions program = resolve().program;
  EXPECT_TRUE(program.unpad.value);
  EXPECT_FALSE(program.prune.value);
  EXPECT_EQ(program.prune.origin, path + ":1");
  EXPECT_FALSE(program.prune.stated);
  EXPECT_EQ(program.memoryBudget.value, 3U << 29);
}

TEST_F(Resolution, ARuleWithNoEffectIsAnError) {
  expectRuleError(R"({"match": "m.layers.*", "fuse_qkv": false})",
                  R"("m.layers.*" matches no module of this model; did you mean "m.layer.*"?)");
  expectRuleError(R"({"match": "haed", "phase": "train", "freeze": true})", R"("haed" matches no)");
  expectRuleError(R"({"match": "head", "op": "attention", "precision": "bf16"})",
                  R"("head" holds no attention op; its ops are linear)");
  expectRuleError(R"({"match": "**.norm", "layout": "packed"})",
                  R"("layout" is a setting of linear ops, but the rule matches only layer_norm)");
  expectRuleError(R"({"match": "head", "freeze": true})",
                  R"("freeze" has no effect on inference; add "phase": "train")");
}

TEST_F(Resolution, ARuleForTheOtherPhaseIsSkipped) {
  addFile(R"({"rules": [{"match": "head", "phase": "train", "freeze": true, "precision": "bf16"},
                        {"match": "m.dropout", "phase": "train", "recompute": true}]})");
  EXPECT_EQ(resolve().at("head", Linear).precision.value, Precision::Fp32);
  settings.phase = Phase::Train;
  outline.sites.push_back({"m.dropout", Dropout});
  EXPECT_TRUE(resolve().at("head", Linear).freeze.value);
}

TEST_F(Resolution, FlagsRecomputeTheFirstLayersInTraining) {
  auto recomputed = [&] {
    return std::ranges::count_if(resolve().ops, [](const auto &op) { return op.recompute.value; });
  };
  settings.ckptRatio = 0.7;
  EXPECT_EQ(recomputed(), 0);
  settings.phase = Phase::Train;
  EXPECT_EQ(recomputed(), 6);
  EXPECT_FALSE(resolve().at("m.layer.10.norm", LayerNorm).recompute.value);
  settings.ckptRatio.reset();
  settings.gradientCheckpointing = true;
  EXPECT_EQ(recomputed(), 9);
}

TEST_F(Resolution, ProvenanceHoldsWhatApplies) {
  settings.files = {"faster_compile.json"};
  Decisions decisions = resolve();
  decisions.at("head", Linear).tile.resolve({.depth = 64}, "the target");
  auto provenance = recordProvenance(decisions);
  auto spelt = [](const auto &recorded) {
    std::vector<std::string> lines;
    lines.reserve(recorded.size());
    for (const auto &setting : recorded)
      lines.push_back(fmt::format("{}={} {}", setting->key, setting->value, setting->origin));
    return lines;
  };
  EXPECT_EQ(spelt(provenance->settings)[0], "compiler.opt_level=1 faster_compile.json:5");
  EXPECT_THAT(spelt(provenance->modules[0]->settings),
              testing::ElementsAre(R"(precision="fp32" default)", R"(shard="replicate" default)"));
  EXPECT_THAT(spelt(provenance->modules[1]->settings),
              testing::Contains(R"(tile={"depth":64} the target)"));
}

} // namespace
} // namespace kiln
