// Reads the files just as the tasks will, and drops the results.
#include "runtime/io/model/ProcessorFiles.h"

#include "runtime/io/media/FeatureExtractors.h"
#include "runtime/io/media/ImageProcessor.h"
#include "runtime/io/model/GenerationConfig.h"
#include "runtime/io/tokenizer/CtcVocabulary.h"

namespace kiln {

void checkProcessorFiles(const pef::ModelT &model, const ProcessorFileReader &read,
                         bool checksTokenizer) {
  const pef::SignalInputT *signal = model.signal.get();
  if (!signal)
    return;
  bool readsImages = signal->kind == pef::SignalKind::Image;
  if (!hasProcessorConfig(read, readsImages ? ProcessorKind::Image : ProcessorKind::Audio))
    return;
  std::vector<TokenizerFile> tokenizer;
  if (checksTokenizer)
    tokenizer = collectTokenizerFiles(read);
  if (readsImages) {
    ImageProcessor processor(read, model.family, {signal->image_size[1], signal->image_size[0]});
  } else if (signal->kind == pef::SignalKind::Waveform) {
    readWav2Vec2Extractor(read);
    if (!tokenizer.empty())
      CtcVocabulary vocabulary(tokenizer, model.source);
  } else {
    readWhisperExtractor(read, signal->channels, pef::framesFor(*signal, model.positions));
    GenerationConfig generation(read, model.vocabulary_size);
    if (!tokenizer.empty())
      Tokenizer decoder(tokenizer, model.source);
  }
}

} // namespace kiln
