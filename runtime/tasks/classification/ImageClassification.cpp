// Image classification. A set of images can be far larger than memory, so each image is read when
// it is needed.
#include "runtime/base/Interrupts.h"
#include "runtime/base/OutputFile.h"
#include "runtime/io/data/LabelledExamples.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/data/RowTracker.h"
#include "runtime/io/media/ImageProcessor.h"
#include "runtime/tasks/Task.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/tasks/classification/Classifier.h"

namespace kiln {
namespace {

class ImageReader {
public:
  explicit ImageReader(const TaskModel &model)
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

struct ImageExample {
  /// Formatted as JSON.
  std::string id;
  std::string path;
  GroundTruth groundTruth;
  /// The image resized for the model, if it is cached.
  std::optional<Image> resized;
};

class ImageExamples final : public TrainingSet {
public:
  ImageExamples(const ImageReader &reader, std::vector<ImageExample> examples)
      : reader(reader), examples(std::move(examples)) {}

  size_t size() const override { return examples.size(); }

  Example example(size_t index, uint64_t, uint64_t) const override {
    const ImageExample &example = examples[index];
    return {reader.encode(example.resized ? *example.resized : reader.read(example.path)),
            example.groundTruth.labels, example.groundTruth.targets};
  }

private:
  const ImageReader &reader;
  std::vector<ImageExample> examples;
};

class ImageSet final : public DataSet {
public:
  ImageSet(const ImageReader &reader, const Classifier &classifier, std::vector<ImageExample> list)
      : reader(reader), classifier(classifier), examples(std::move(list)), logits(examples.size()),
        answers(examples.size()) {}

  size_t size() const override { return examples.size(); }
  std::string idOf(size_t example) const override { return examples[example].id; }

  Request prepare(size_t example, std::string_view) override {
    logits[example].clear();
    Request request = classifier.makeRequest(reader.encode(reader.read(examples[example].path)));
    request.answer = [this, example, answer = std::move(request.answer)](Outputs outputs) {
      logits[example] = outputs.front();
      return answers[example] = answer(outputs);
    };
    return request;
  }

  std::vector<Metric> metrics() const override {
    std::vector<GroundTruth> groundTruths;
    std::vector<std::vector<float>> answered;
    for (size_t i = 0; i < size(); ++i) {
      if (logits[i].empty())
        continue;
      groundTruths.push_back(examples[i].groundTruth);
      answered.push_back(logits[i]);
    }
    return classMetrics(classifier, groundTruths, answered);
  }

  std::vector<std::string> metricNames() const override {
    return classMetricNames(classifier.problem());
  }

  void writeDetails(const std::filesystem::path &directory) const override {
    std::string text;
    for (size_t i = 0; i < size(); ++i)
      if (!logits[i].empty())
        text += fmt::format("{}\n    {}", text.empty() ? "[" : ",", replyLine(idOf(i), answers[i]));
    writeFile(directory / "eval_predictions.json", text + "\n]\n");
  }

private:
  const ImageReader &reader;
  const Classifier &classifier;
  std::vector<ImageExample> examples;
  /// Empty for an image that was skipped.
  std::vector<std::vector<float>> logits;
  std::vector<std::string> answers;
};

class ImageClassification final : public Task {
public:
  ImageClassification(const TaskModel &model, const RunOptions &options)
      : reader(model), classifier(model.classes(), options.topK),
        isForTraining(pef::isTraining(model.program())) {}

  Request prepare(const nlohmann::json &row, std::string_view) override {
    return classifier.makeRequest(reader.encode(reader.read(textOf(row, "image"))));
  }

  std::string_view trainFile() const override { return "train"; }
  std::string_view validationFile() const override { return "validation"; }

  /// With a training artifact, all images are checked up front, so that a bad one cannot stop a run
  /// after hours of training.
  std::unique_ptr<DataSet> read(const DataSource &source, bool labelled,
                                BadExamples &bad) override {
    std::vector<ImageExample> examples =
        list(source, labelled, bad, isForTraining, /*cacheBytes=*/0);
    return std::make_unique<ImageSet>(reader, classifier, std::move(examples));
  }

  std::unique_ptr<TrainingSet> readExamples(const DataSource &source, BadExamples &bad) override {
    // This caches about 7,000 images of 224 x 224. The others are decoded again in each epoch.
    constexpr size_t cacheBytes = size_t{1} << 30;
    return std::make_unique<ImageExamples>(
        reader, list(source, /*labelled=*/true, bad, /*checksImages=*/true, cacheBytes));
  }

private:
  std::vector<ImageExample> list(const DataSource &source, bool labelled, BadExamples &bad,
                                 bool checksImages, size_t cacheBytes) const {
    LabelledTexts data = readLabelledImages(source, labelled, bad);
    std::vector<LabelledText> &entries = data.examples;
    auto readLabels = classifier.labelReader(data);
    std::vector<ImageExample> examples;
    Progress progress("images", entries.size());
    for (LabelledText &entry : entries) {
      InterruptDelay::throwIfInterrupted();
      ImageExample example{std::move(entry.id), std::move(entry.text)};
      auto check = [&] {
        if (labelled)
          example.groundTruth = readLabels(entry);
        if (checksImages)
          example.resized = reader.read(example.path);
      };
      progress.advance();
      if (!bad.passes(entry.where, check))
        continue;
      if (example.resized && (examples.size() + 1) * example.resized->pixels.size() > cacheBytes)
        example.resized.reset();
      examples.push_back(std::move(example));
    }
    if (examples.empty())
      throw badInput("{} holds no usable example", source.describe());
    return examples;
  }

  ImageReader reader;
  Classifier classifier;
  bool isForTraining;
};

} // namespace

std::unique_ptr<Task> createImageClassification(const TaskModel &model, const RunOptions &options) {
  return std::make_unique<ImageClassification>(model, options);
}

} // namespace kiln
