// From the paths of pictures to a classifier's sequences. A set of pictures can be far larger than
// memory, so each is read when it is needed.
#include "runtime/tasks/ImageClassification.h"

#include "runtime/base/OutputFile.h"
#include "runtime/io/data/LabelledImages.h"
#include "runtime/io/data/LineExchange.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/media/ImageProcessor.h"
#include "runtime/tasks/Classifier.h"
#include "runtime/tasks/Interrupts.h"
#include "runtime/tasks/LoadedModel.h"

namespace kiln {
namespace {

class PictureReader {
public:
  explicit PictureReader(const LoadedModel &model)
      : layout(model.feed().requireSignals()),
        processor(model.processorFiles(), model.program().model->family, layout.imageSize()) {}

  Image read(const std::string &path) const { return processor.fit(readImage(path)); }
  Sequence encode(const Image &image) const {
    return layout.sequenceOf(processor.normalize(image));
  }

private:
  const SignalLayout &layout;
  ImageProcessor processor;
};

struct Picture {
  /// As JSON.
  std::string id;
  std::string path;
  Verdict verdict;
  /// At the model's size, if it is kept.
  std::optional<Image> fitted;
};

class PictureExamples final : public TrainingSet {
public:
  PictureExamples(const PictureReader &reader, std::vector<Picture> pictures)
      : reader(reader), pictures(std::move(pictures)) {}

  size_t size() const override { return pictures.size(); }

  Example example(size_t index, uint64_t, uint64_t) const override {
    const Picture &picture = pictures[index];
    return {reader.encode(picture.fitted ? *picture.fitted : reader.read(picture.path)),
            picture.verdict.labels, picture.verdict.targets};
  }

private:
  const PictureReader &reader;
  std::vector<Picture> pictures;
};

class PictureSet final : public DataSet {
public:
  PictureSet(const PictureReader &reader, const Classifier &classifier, std::vector<Picture> list)
      : reader(reader), classifier(classifier), pictures(std::move(list)), logits(pictures.size()),
        answers(pictures.size()) {}

  size_t size() const override { return pictures.size(); }
  std::string idOf(size_t example) const override { return pictures[example].id; }

  Request prepare(size_t example, std::string_view) override {
    logits[example].clear();
    Request request = classifier.ask(reader.encode(reader.read(pictures[example].path)));
    request.answer = [this, example, answer = std::move(request.answer)](Outputs outputs) {
      logits[example] = outputs.front();
      return answers[example] = answer(outputs);
    };
    return request;
  }

  std::vector<Metric> metrics() const override {
    std::vector<Verdict> verdicts;
    std::vector<std::vector<float>> answered;
    for (size_t i = 0; i < size(); ++i) {
      if (logits[i].empty())
        continue;
      verdicts.push_back(pictures[i].verdict);
      answered.push_back(logits[i]);
    }
    return classMetrics(classifier.problem(), verdicts, answered);
  }

  std::vector<std::string> metricNames() const override {
    return classMetricNames(classifier.problem());
  }

  void writeDetails(const std::filesystem::path &folder) const override {
    std::string text;
    for (size_t i = 0; i < size(); ++i)
      if (!logits[i].empty())
        text += fmt::format("{}\n    {}", text.empty() ? "[" : ",", replyLine(idOf(i), answers[i]));
    writeFile(folder / "eval_predictions.json", text + "\n]\n");
  }

private:
  const PictureReader &reader;
  const Classifier &classifier;
  std::vector<Picture> pictures;
  /// Empty for a picture that was skipped.
  std::vector<std::vector<float>> logits;
  std::vector<std::string> answers;
};

class ImageClassification final : public Task {
public:
  ImageClassification(const LoadedModel &model, const RunOptions &options)
      : reader(model), classifier(model.classes(), options.topK),
        isForTraining(pef::isTraining(model.program())) {}

  Request prepare(const nlohmann::json &row, std::string_view) override {
    return classifier.ask(reader.encode(reader.read(textOf(row, "image"))));
  }

  std::string_view trainFile() const override { return "train"; }
  std::string_view validationFile() const override { return "validation"; }

  /// A bad picture must not stop a run after hours of training, so then all are read at once.
  std::unique_ptr<DataSet> read(const DataSource &source, bool labelled,
                                BadExamples &bad) override {
    std::vector<Picture> pictures = list(source, labelled, bad, isForTraining, /*keptBytes=*/0);
    return std::make_unique<PictureSet>(reader, classifier, std::move(pictures));
  }

  std::unique_ptr<TrainingSet> readExamples(const DataSource &source, BadExamples &bad) override {
    // About 7,000 pictures of 224 x 224. The others are decoded again in each epoch.
    constexpr size_t keptBytes = size_t{1} << 30;
    return std::make_unique<PictureExamples>(
        reader, list(source, /*labelled=*/true, bad, /*checksPictures=*/true, keptBytes));
  }

private:
  std::vector<Picture> list(const DataSource &source, bool labelled, BadExamples &bad,
                            bool checksPictures, size_t keptBytes) const {
    LabelledTexts data = readLabelledImages(source, labelled, bad);
    std::vector<LabelledText> &entries = data.examples;
    auto readLabels = classifier.labelReader(data);
    std::vector<Picture> pictures;
    Progress progress("pictures", entries.size());
    for (LabelledText &entry : entries) {
      InterruptDelay::throwIfInterrupted();
      Picture picture{std::move(entry.id), std::move(entry.text)};
      auto check = [&] {
        if (labelled)
          picture.verdict = readLabels(entry);
        if (checksPictures)
          picture.fitted = reader.read(picture.path);
      };
      progress.advance();
      if (!bad.passes(entry.where, check))
        continue;
      if (picture.fitted && (pictures.size() + 1) * picture.fitted->pixels.size() > keptBytes)
        picture.fitted.reset();
      pictures.push_back(std::move(picture));
    }
    if (pictures.empty())
      throw badInput("{} holds no usable example", source.describe());
    return pictures;
  }

  PictureReader reader;
  Classifier classifier;
  bool isForTraining;
};

} // namespace

std::unique_ptr<Task> createImageClassification(const LoadedModel &model,
                                                const RunOptions &options) {
  return std::make_unique<ImageClassification>(model, options);
}

} // namespace kiln
