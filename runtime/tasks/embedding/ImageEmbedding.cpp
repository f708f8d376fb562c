// Image feature extraction: the hidden state of each patch of an image, or the model's own pooling
// of them.
#include "runtime/base/Json.h"
#include "runtime/io/data/FileFormat.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/media/ImageProcessor.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/Task.h"
#include "runtime/tasks/TaskModel.h"

namespace kiln {
namespace {

class ImageEmbedding final : public Task {
public:
  ImageEmbedding(const TaskModel &model, const RunOptions &options)
      : parts(model.forward().parts()), layout(model.feed().requireSignals()),
        processor(model.processorFiles(), model.description().family, layout.imageSize()),
        isMatrix(extensionOf(options.output) == ".npy"), pools(options.pool.value_or(isMatrix)) {
    checkPooling(pools);
  }

  Request prepare(const Json &row, std::string_view) override {
    bool isPooled = switchOf(row, "pool").value_or(pools);
    checkPooling(isPooled);
    Image image = processor.fit(readImage(textOf(row, "image")));
    return {{layout.sequenceOf(processor.normalize(image))},
            std::bind_front(&ImageEmbedding::fieldsOf, this, isPooled),
            [this, isPooled](Outputs outputs) {
              std::span<const float> values = select(isPooled, outputs);
              return std::vector(values.begin(), values.end());
            }};
  }

  std::optional<size_t> embeddingSize() const override { return pooledSize(); }

  std::unique_ptr<DataSet> read(const DataSource &, bool, BadExamples &) override {
    throw badInput("image-feature-extraction has no metric and reads no data set; give the images "
                   "with --input");
  }

  std::unique_ptr<TrainingSet> readExamples(const DataSource &, BadExamples &) override {
    throw badInput("image-feature-extraction has no loss to train with");
  }

private:
  size_t pooledSize() const { return parts.size() > 1 ? parts.back().sizeFor(1) : 0; }

  void checkPooling(bool isPooled) const {
    if (isMatrix && !isPooled)
      throw badInput("a .npy --output holds one pooled embedding for each image; to get the "
                     "embedding of each patch, name a .jsonl file");
    if (isPooled && pooledSize() == 0)
      throw badInput("the checkpoint has no pooler, so `pool` and a .npy --output cannot be used; "
                     "the first row of an unpooled embedding is that of the class token");
  }

  std::span<const float> select(bool isPooled, Outputs outputs) const {
    std::span<const float> values = outputs.front();
    return isPooled ? values.last(pooledSize()) : values.first(values.size() - pooledSize());
  }

  std::string fieldsOf(bool isPooled, Outputs outputs) const {
    requireFinite(outputs.front());
    std::span<const float> values = select(isPooled, outputs);
    return R"("embedding": )" +
           (isPooled ? floatsJson(values) : matrixJson(values, parts.front().features));
  }

  const std::vector<Forward::Part> &parts;
  const SignalLayout &layout;
  ImageProcessor processor;
  bool isMatrix, pools;
};

} // namespace

std::unique_ptr<Task> createImageEmbedding(const TaskModel &model, const RunOptions &options) {
  return std::make_unique<ImageEmbedding>(model, options);
}

} // namespace kiln
