// libkiln as a C caller meets it, on the artifacts that test/compatibility keeps.
#include <kiln/kiln.h>

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <memory>
#include <thread>

namespace {

using testing::HasSubstr;
using testing::StartsWith;
using Model = std::unique_ptr<KilnModel, decltype(&kilnRelease)>;

Model load(const std::string &name, const char *options = nullptr) {
  KilnModel *model = nullptr;
  EXPECT_EQ(kilnLoad((KILN_STORED "/" + name).c_str(), options, &model), KilnOk) << kilnLastError();
  return {model, kilnRelease};
}

std::string question(int number) {
  return R"({"question": "When?", "context": "Ada wrote it in )" + std::to_string(number) + "\"}";
}

/// The answer, or else the error.
std::string answer(const Model &model, const std::string &rows, const char *options = nullptr) {
  char *text = nullptr;
  if (kilnAnswer(model.get(), rows.c_str(), options, &text) != KilnOk)
    return kilnLastError();
  return std::unique_ptr<char, decltype(&kilnFreeAnswers)>(text, kilnFreeAnswers).get();
}

constexpr std::array<int64_t, 2> shape{1, 4};
constexpr std::array<int32_t, 4> ids{2, 10, 11, 3};
constexpr int64_t position = 1;
const std::array<KilnTensor, 3> batch{{{"input_ids", KilnI32, 2, shape.data(), ids.data()},
                                       {"start_positions", KilnI64, 1, shape.data(), &position},
                                       {"end_positions", KilnI64, 1, shape.data(), &position}}};

std::vector<float> startLogits(const Model &model) {
  KilnOutputs *outputs = nullptr;
  if (kilnRun(model.get(), batch.data(), 1, &outputs) != KilnOk)
    return {};
  const auto *first = static_cast<const float *>(kilnOutputNamed(outputs, "start_logits")->data);
  std::vector<float> logits(first, first + ids.size());
  kilnFreeOutputs(outputs);
  return logits;
}

void onEightThreads(const std::function<void(int)> &work) {
  std::vector<std::jthread> threads(8);
  for (int thread = 0; thread < 8; ++thread)
    threads[thread] = std::jthread(work, thread);
}

TEST(CApi, EightThreadsGetTheAnswersOfOne) {
  Model model = load("inference.pef", R"({"threads": 2})");
  constexpr int rounds = 30;
  std::vector<float> logits = startLogits(model);
  ASSERT_EQ(logits.size(), ids.size());
  // This is long enough that each of the pool's threads runs its own micro-batches.
  std::string many = "[" + question(0);
  for (int number = 1; number < 40; ++number)
    many += ", " + question(number);
  many += "]";
  std::string ofMany = answer(model, many), ranked = answer(model, question(0), R"({"top_k": 2})");
  ASSERT_THAT(ranked, HasSubstr("alternatives"));
  std::array<std::string, 8> expected;
  for (int thread = 0; thread < 8; ++thread)
    expected[thread] = answer(model, question(thread));

  onEightThreads([&](int thread) {
    for (int round = 0; round < rounds; ++round) {
      EXPECT_EQ(answer(model, question(thread)), expected[thread]);
      switch ((round + thread) % 4) {
      case 0:
        EXPECT_EQ(answer(model, many), ofMany);
        break;
      case 1:
        EXPECT_EQ(answer(model, question(0), R"({"top_k": 2})"), ranked);
        break;
      case 2:
        EXPECT_EQ(startLogits(model), logits);
        break;
      default:
        EXPECT_THAT(answer(model, "{\"" + std::to_string(thread) + "\": 1}"),
                    HasSubstr("found: " + std::to_string(thread)));
      }
    }
  });
}

TEST(CApi, StepsOfEightThreadsTakeTurns) {
  Model alone = load("training.pef"), shared = load("training.pef");
  KilnAdamW adam = kilnDefaultAdamW();
  adam.learningRate = 0.01;
  std::array<KilnStepResult, 8> steps{};
  for (KilnStepResult &step : steps)
    ASSERT_EQ(kilnStep(alone.get(), batch.data(), batch.size(), &adam, &step), KilnOk);
  EXPECT_EQ(steps.back().number, 8);
  EXPECT_LT(steps.back().loss, steps.front().loss);

  onEightThreads([&](int) {
    EXPECT_EQ(kilnStep(shared.get(), batch.data(), batch.size(), &adam, nullptr), KilnOk);
    EXPECT_THAT(answer(shared, question(1)), StartsWith(R"({"answer": )"));
  });
  EXPECT_EQ(startLogits(shared), startLogits(alone));
}

TEST(CApi, ABadRowAmongOthersGetsItsErrorInPlace) {
  Model model = load("inference.pef");
  EXPECT_EQ(
      answer(model, R"([{"id": "a"}, )" + question(1) + "]"),
      R"json([{"id": "a", "line": 1, "error": "the field 'question' is missing (found: id)"}, )json" +
          answer(model, question(1)) + "]");
  EXPECT_EQ(answer(model, "[]"), "[]");
}

void expectRefusal(KilnStatus status, const char *words) {
  EXPECT_EQ(status, KilnBadInput);
  EXPECT_THAT(kilnLastError(), HasSubstr(words));
}

TEST(CApi, RefusesBadArguments) {
  Model model = load("inference.pef");
  KilnModel *other = model.get();
  expectRefusal(kilnLoad("missing.pef", nullptr, &other), "missing.pef");
  EXPECT_EQ(other, nullptr);
  expectRefusal(kilnLoad(nullptr, nullptr, &other), "`path` is null");
  expectRefusal(kilnLoad("a.pef", R"({"thread": 1})", &other), "which has threads");
  expectRefusal(kilnLoad("a.pef", R"({"threads": -1})", &other), "a whole number");
  EXPECT_THAT(answer(model, "{"), HasSubstr("not valid JSON"));
  EXPECT_THAT(answer(model, question(1), R"({"prompt": ""})"),
              HasSubstr("not an option for squad"));
  KilnAdamW adam = kilnDefaultAdamW();
  expectRefusal(kilnStep(model.get(), batch.data(), 3, &adam, nullptr), "is for inference");

  KilnOutputs *outputs = nullptr;
  auto run = [&](const std::vector<KilnTensor> &inputs) {
    return kilnRun(model.get(), inputs.data(), inputs.size(), &outputs);
  };
  constexpr std::array<int64_t, 2> negative{-1, 4};
  constexpr std::array<int32_t, 4> unknown{2, 1 << 20, 11, 3};
  expectRefusal(run({}), "no tensor input_ids");
  expectRefusal(run({batch[0], batch[0]}), "given twice");
  expectRefusal(run({{"input_ids", KilnI32, 2, negative.data(), ids.data()}}), "impossible shape");
  expectRefusal(run({{"input_ids", KilnI32, 2, shape.data(), nullptr}}), "`data` is null");
  expectRefusal(run({{"input_ids", KilnI32, 2, shape.data(), unknown.data()}}), "knows only");
  EXPECT_EQ(outputs, nullptr);
  EXPECT_EQ(startLogits(model).size(), ids.size());
}

TEST(CApi, AForkedChildGetsAnErrorAndNoHang) {
  Model model = load("inference.pef");
  pid_t child = ::fork();
  if (child == 0) {
    bool isRefused = answer(model, question(1)).find("forked") != std::string::npos;
    model.reset();
    ::_exit(isRefused ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

} // namespace
