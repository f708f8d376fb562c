// Matching parameters to checkpoints, and initializing them randomly.
#include "ExpectError.h"
#include "SampleProgram.h"
#include "ScratchDirectory.h"
#include "runtime/io/checkpoint/Safetensors.h"
#include "runtime/io/model/Binding.h"
#include "runtime/io/model/CheckpointParameters.h"

#include <cmath>

namespace kiln {
namespace {

using testing::ElementsAre;

std::vector<float> elementsOf(ParameterSource &&source, const pef::ParameterT &parameter,
                              int threads = 1) {
  ThreadPool pool(threads);
  std::vector<float> elements(*pef::elementCount(parameter.shape), NAN);
  source.read(parameter, elements, pool);
  return elements;
}

class ParametersTest : public testing::Test {
protected:
  ParametersTest() { program.parameters.clear(); }

  /// Saves a tensor of one element under each name.
  void save(const std::map<std::string, float> &values,
            const char *file = "model.safetensors") const {
    std::vector<Tensor> tensors;
    tensors.reserve(values.size());
    for (const auto &[name, value] : values)
      tensors.push_back({name, DataType::F32, {1}, std::as_bytes(std::span(&value, 1))});
    writeSafetensors(directory.path / file, tensors);
  }

  std::vector<float> load(const MatchOptions &options = {}) const {
    std::vector<float> values;
    values.reserve(program.parameters.size());
    for (const auto &parameter : program.parameters)
      values.push_back(elementsOf(CheckpointParameters(program, model, options), *parameter)[0]);
    return values;
  }

  ScratchDirectory directory;
  ModelDirectory model = ModelDirectory::open(directory.path, {});
  pef::ProgramT program = sampleProgram();
};

TEST_F(ParametersTest, AcceptsOldNamesPrefixesAliasesAndExtras) {
  for (const char *name :
       {"bert.norm.weight", "bert.norm.bias", "bert.gamma_net.weight", "pooler.bias"})
    addParameter(program, name, {1});
  addParameter(program, "decoder.weight", {1}).aliases = {"bert.words.weight"};
  save({{"bert.norm.gamma", 1},
        {"norm.beta", 2},
        {"gamma_net.weight", 3},
        {"bert.pooler.bias", 4},
        {"words.weight", 5},
        {"position_ids", 6}});
  EXPECT_THAT(load(), ElementsAre(1, 2, 3, 4, 5));
}

TEST_F(ParametersTest, RandomlyInitializesOnlyAMissingHead) {
  pef::ParameterT &head = addParameter(program, "qa_outputs.weight", {1});
  head.initializer = pef::Initializer::Normal;
  head.deviation = 1;
  save({});
  EXPECT_BAD_INPUT(load(), "lacks 'qa_outputs.weight'");
  head.in_head = true;
  testing::internal::CaptureStderr();
  EXPECT_EQ(load({.seed = 7}), elementsOf(RandomParameters(7), head));
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::ContainsRegex("warning: .*qa_outputs.weight.*seed 7"));
}

TEST_F(ParametersTest, ReinitializesAMismatchedShapeOnlyOnRequest) {
  addParameter(program, "classifier.bias", {3}).in_head = true;
  save({{"classifier.bias", 5}});
  EXPECT_BAD_INPUT(load(), "the shape [1], and the model needs [3]");
  EXPECT_THAT(load({.ignoreMismatchedSizes = true}), ElementsAre(0));
}

TEST_F(ParametersTest, ReadsShards) {
  addParameter(program, "a", {1});
  addParameter(program, "b", {1});
  save({{"a", 1}}, "one");
  auto index = [&](const std::string &shardOfB) {
    directory.write("model.safetensors.index.json",
                    R"({"weight_map": {"a": "one", "b": )" + shardOfB + "}}");
    return load();
  };
  EXPECT_BAD_INPUT(index(R"("two")"), "has no two");
  EXPECT_BAD_INPUT(index(R"("one")"), "puts tensor 'b' in one, which does not contain it");
  EXPECT_BAD_INPUT(index(R"("../two")"), "outside its directory");
  EXPECT_BAD_INPUT(index("2"), "no file name");
  save({{"b", 2}}, "two");
  EXPECT_THAT(index(R"("two")"), ElementsAre(1, 2));
}

TEST_F(ParametersTest, SaysWhichWeightsFileItNeeds) {
  EXPECT_BAD_INPUT(Checkpoint{model.base}, "has no model.safetensors");
  directory.write("pytorch_model.bin", "PK");
  EXPECT_BAD_INPUT(Checkpoint{model.base}, "is not what `torch.save` writes");
}

TEST_F(ParametersTest, LendsOnlyAlignedFp32WithSlackAfterIt) {
  std::vector<float> values(2000, 3);
  auto bytes = std::as_bytes(std::span(values));
  std::vector<Tensor> tensors = {{"plain", DataType::F32, {2000}, bytes},
                                 {"half", DataType::F16, {1}, bytes.first(2)},
                                 {"unaligned", DataType::F32, {2000}, bytes},
                                 {"wide", DataType::F16, {3999}, bytes.subspan(2)},
                                 {"last", DataType::F32, {2000}, bytes}};
  writeSafetensors(directory.path / "model.safetensors", tensors);
  for (const Tensor &tensor : tensors)
    addParameter(program, tensor.name, tensor.shape);
  CheckpointParameters source(program, model, {});
  for (const auto &parameter : program.parameters)
    EXPECT_EQ(source.borrow(*parameter) != nullptr, parameter->name == "plain") << parameter->name;
  source.release(*program.parameters[0]);
  EXPECT_EQ(source.borrow(*program.parameters[0])[1999], 3);
}

TEST_F(ParametersTest, RebindsOnlyToAMatchingConfig) {
  addSetting(program.model->config, "hidden_size", "72", "config.json");
  addSetting(program.model->config, "layer_norm_eps", "1e-12", "default");
  addSetting(program.model->config, "num_hidden_layers", "2", "--config_overrides");
  program.sources->config_overrides = "num_hidden_layers=2";
  addSetting(program.provenance->flags, "config_overrides", R"("num_hidden_layers=2")");
  addSetting(program.provenance->flags, "config_name", R"("untrained")");
  auto check = [&](const char *config) {
    directory.write("config.json", config);
    bindDescription(program, model);
  };
  EXPECT_NO_THROW(check(R"({"hidden_size": 72.0, "num_hidden_layers": 12, "other": 1})"));
  EXPECT_BAD_INPUT(check(R"({"hidden_size": 72, "layer_norm_eps": 1e-5})"), "layer_norm_eps 1e-05");
  EXPECT_BAD_INPUT(check(R"({"model_type": "roberta"})"), "compiled for model_type \"bert\"");
  EXPECT_BAD_INPUT(check("{}"), "=2 --model_name_or_path " + directory.path.string());
  EXPECT_BAD_INPUT(check("[]"), "must be a JSON object");
}

TEST_F(ParametersTest, RandomValuesAreNormalAndDependOnlyOnSeedAndName) {
  pef::ParameterT &table = addParameter(program, "table", {1001, 101});
  table.initializer = pef::Initializer::Normal;
  table.deviation = 0.02f;
  std::vector<float> values = elementsOf(RandomParameters(1), table);
  double count = values.size(), mean = 0, square = 0, fourth = 0, neighbours = 0, previous = 0;
  for (float value : values) {
    double z = value / 0.02;
    mean += z / count;
    square += z * z / count;
    fourth += z * z * z * z / count;
    neighbours += z * std::exchange(previous, z) / count;
  }
  // Five standard errors, from the variances of z, z^2 and z^4.
  EXPECT_NEAR(mean, 0, 5 * std::sqrt(1 / count));
  EXPECT_NEAR(neighbours, 0, 5 * std::sqrt(1 / count));
  EXPECT_NEAR(square, 1, 5 * std::sqrt(2 / count));
  EXPECT_NEAR(fourth, 3, 5 * std::sqrt(96 / count));

  EXPECT_NE(elementsOf(RandomParameters(2), table)[0], values[0]);
  table.zero_row = 1;
  std::fill_n(values.begin() + 101, 101, 0);
  EXPECT_TRUE(elementsOf(RandomParameters(1), table, 3) == values);
  table.name = "other";
  EXPECT_NE(elementsOf(RandomParameters(1), table)[0], values[0]);
  table.initializer = pef::Initializer::Ones;
  EXPECT_THAT(elementsOf(RandomParameters(1), table), testing::Each(1));
}

} // namespace
} // namespace kiln
