// Reads the files just as the tasks will, and drops the results.
#include "runtime/tasks/ProcessorFiles.h"

#include "runtime/io/media/FeatureExtractors.h"
#include "runtime/io/media/ImageProcessor.h"
#include "runtime/io/tokenizer/CtcVocabulary.h"
#include "runtime/tasks/GenerationConfig.h"
#include "runtime/tasks/SignalLayout.h"

namespace kiln {

void checkProcessorFiles(const pef::ModelT &model, const ProcessorFileReader &read,
                         bool checksTokenizer) {
  std::optional<SignalLayout> layout = SignalLayout::of(model);
  if (!layout)
    return;
  bool readsImages = layout->kind() == SignalLayout::Patches;
  if (!hasProcessorConfig(read, readsImages ? ProcessorKind::Image : ProcessorKind::Audio))
    return;
  std::vector<int64_t> shape = layout->shapeFor(1);
  std::vector<TokenizerFile> tokenizer;
  if (checksTokenizer)
    tokenizer = collectTokenizerFiles(read);
  if (readsImages) {
    ImageProcessor processor(read, model.family, layout->imageSize());
  } else if (layout->kind() == SignalLayout::Samples) {
    readWav2Vec2Extractor(read);
    if (!tokenizer.empty())
      CtcVocabulary vocabulary(tokenizer, model.source);
  } else {
    readWhisperExtractor(read, shape.front(), shape.back());
    GenerationConfig generation(read, model.vocabulary_size);
    if (!tokenizer.empty())
      Tokenizer decoder(tokenizer, model.source);
  }
}

} // namespace kiln
