// The reader's errors, and the schema and files that ship with it.
#include "compiler/decisions/DecisionFile.h"

#include "runtime/base/Files.h"

#include <gmock/gmock.h>

namespace kiln {
namespace {

using testing::HasSubstr;

std::string readingError(std::string_view text) {
  try {
    DecisionFile::parse(text, "f.json");
  } catch (const Error &error) {
    EXPECT_EQ(error.status(), ExitStatus::BadInput);
    return error.what();
  }
  return "no error";
}

std::string ruleError(std::string_view members) {
  return readingError(fmt::format("{{\"rules\": [\n{{\"match\": \"**\",\n{}}}]}}", members));
}

TEST(DecisionFile, NamesTheLineAndTheNearestSpelling) {
  EXPECT_THAT(readingError("{\n\"rule\": []}"),
              HasSubstr(R"(f.json:2: unknown key "rule"; did you mean "rules"?)"));
  EXPECT_THAT(readingError("{\"compiler\": {\r\n\r\n\"optlevel\"\n:\n1}}"),
              HasSubstr(R"(f.json:3: unknown key "optlevel"; did you mean "opt_level"?)"));
  EXPECT_THAT(ruleError(R"("precision": "bf61")"),
              HasSubstr(R"(f.json:3: "precision" cannot be "bf61"; did you mean "bf16"?)"));
  EXPECT_THAT(ruleError("\"tile\": {\n\"colums\": 8}"),
              HasSubstr(R"(f.json:4: unknown key "colums"; did you mean "columns"?)"));
  EXPECT_THAT(ruleError(R"("op": "layernorm")"), HasSubstr(R"(did you mean "layer_norm"?)"));
}

TEST(DecisionFile, CountsLinesPastMarksEscapesAndPunctuationInStrings) {
  EXPECT_THAT(readingError("\xEF\xBB\xBF{\"description\": \"\\\"}],:\\n\\\\\",\n\"mash\": {}}"),
              HasSubstr("f.json:2: unknown key"));
}

TEST(DecisionFile, RefusesARepeatedKeyHoweverItIsSpelt) {
  EXPECT_THAT(ruleError(R"("m\u0061tch": "a")"),
              HasSubstr(R"(f.json:3: the key "match" is already given on line 2)"));
}

TEST(DecisionFile, RefusesBadValues) {
  for (const char *members :
       {R"("fuse_qkv": "true")", R"("fuse_qkv": null)", R"("tile": [8])", R"("tile": {"rows": 0})",
        R"("tile": {"rows": 1.5})", R"("tile": {"rows": 1e300})", R"("layout": 1)", R"("why": 1)"})
    EXPECT_THAT(ruleError(members), testing::ContainsRegex("f.json:3: .* must be")) << members;
  for (const char *text :
       {R"({"version": 2, "new": 1})", R"({"rules": {}})", R"({"compiler": {"opt_level": 4}})",
        R"({"compiler": {"memory_budget": "lots"}})", R"({"compiler": {"memory_budget": -1}})"})
    EXPECT_THAT(readingError(text), testing::ContainsRegex("f.json:1: .* must be")) << text;
  EXPECT_THAT(readingError("[]"), HasSubstr("f.json:1: expected an object, not an array"));
  EXPECT_THAT(readingError("7"), HasSubstr("expected an object, not 7"));
  EXPECT_THAT(readingError(""), HasSubstr("not valid JSON"));
  EXPECT_THAT(readingError(std::string("\xFF\xFE{\0}\0", 6)), HasSubstr("save it as UTF-8"));
  EXPECT_THAT(ruleError(R"("why": "x")"), HasSubstr("f.json:2: the rule sets nothing"));
  EXPECT_THAT(readingError(R"({"rules": [{"freeze": true}]})"), HasSubstr(R"(has no "match")"));
}

TEST(DecisionFile, ChecksSmoothing) {
  EXPECT_THAT(ruleError(R"("smoothing": [3])"), HasSubstr("channels and their factors"));
  EXPECT_THAT(ruleError(R"("smoothing": {"-1": 2})"), HasSubstr("not the number of a channel"));
  EXPECT_THAT(ruleError(R"("smoothing": {"07": 2})"), HasSubstr("not the number of a channel"));
  EXPECT_THAT(ruleError(R"("smoothing": {"7": 0})"), HasSubstr("from 1 to 1024"));
}

TEST(DecisionFile, HasLimits) {
  EXPECT_THAT(readingError(std::string(100, '[')), HasSubstr("nested deeper"));
  Json rules(maxDecisionRules + 1, Json::object());
  EXPECT_THAT(readingError(Json{{"rules", rules}}.dump()), HasSubstr("limit of 4096"));
}

TEST(DecisionFile, ShippedFilesAreEmbeddedAsTheyAre) {
  std::filesystem::path directory = KILN_SOURCE_DIR "/human_decisions/compiler_configs";
  EXPECT_EQ(std::ssize(shippedDecisionFiles()),
            std::distance(std::filesystem::directory_iterator(directory), {}));
  for (const auto &[name, text] : shippedDecisionFiles()) {
    EXPECT_EQ(text, readFile(directory / name, "shipped file", maxDecisionFileBytes));
    EXPECT_NO_THROW(DecisionFile::open(std::string(name)));
  }
}

TEST(DecisionSchema, AgreesWithTheTables) {
  Json sections =
      parseJson(readFile(KILN_SOURCE_DIR "/human_decisions/schema.json", "schema", 1 << 20),
                "schema")["properties"];
  auto undescribed = [](Json properties) {
    for (Json &property : properties)
      EXPECT_EQ(property.erase("description"), 1U) << property;
    return properties;
  };
  Json program;
  for (const auto &setting : programSettings()) {
    size_t dot = setting.name.find('.');
    program[setting.name.substr(0, dot)][setting.name.substr(dot + 1)] = setting.schema;
  }
  for (const auto &[section, properties] : program.items())
    EXPECT_EQ(undescribed(sections[section]["properties"]), properties);

  Json rule{{"match", {{"type", "string"}, {"minLength", 1}, {"maxLength", maxPatternLength}}},
            {"op", {{"enum", opKindNames()}}},
            {"phase", {{"enum", Json::array({"train", "inference"})}}},
            {"why", {{"type", "string"}}}};
  for (const auto &setting : opSettings())
    rule[setting.name] = setting.schema;
  EXPECT_EQ(undescribed(sections["rules"]["items"]["properties"]), rule);
  EXPECT_EQ(sections["rules"]["maxItems"], maxDecisionRules);
}

} // namespace
} // namespace kiln
