// The heads of the families that read images or audio.
#include "compiler/frontend/Heads.h"

#include "runtime/base/Error.h"
#include "runtime/io/model/StoredTensors.h"

namespace kiln {

/// The mean of two classifiers' logits, of which the second learnt from a teacher.
static Value scoreWithTeacher(const Module &root, const Encoder &encoder, int64_t labels) {
  Module base = root[encoder.prefix];
  Value hidden = encoder.encodeUnder(root);
  Value own = root["cls_classifier"].linear(base.firstRows(hidden), labels);
  Value second = base.select(hidden, root.builder().getSequenceInput("second_rows", {}));
  Value taught = root["distillation_classifier"].linear(second, labels);
  return graph::AverageOp::create(root["classifier"].builder(), own, taught);
}

Head defineImageClassifier(const Encoder &encoder, Config &config,
                           const FrontendSettings &settings) {
  // `transformers` defines no loss for the pair of classifiers, so training uses the plain head.
  bool hasTeacher = config.getArchitecture() == "DeiTForImageClassificationWithTeacher" &&
                    settings.phase == Phase::Inference;
  int64_t count = std::ssize(settings.labels.names);
  return classifySequences(encoder.classifierPath, settings, [=](const Module &root) {
    if (encoder.isImported())
      return encoder.encodeUnder(root);
    if (hasTeacher)
      return scoreWithTeacher(root, encoder, count);
    return root["classifier"].linear(root[encoder.prefix].firstRows(encoder.encodeUnder(root)),
                                     count);
  });
}

/// A classifier's checkpoint has no pooler, and `transformers` would initialize one at random.
static bool hasPooler(const Encoder &encoder, Config &config, const FrontendSettings &settings) {
  if (!settings.embedsCheckpoint)
    return !llvm::StringRef(config.getArchitecture()).contains("For");
  return StoredTensors(config.getDirectory(), encoder.describeNames()).find("pooler.dense.weight");
}

Head defineImageEmbedder(const Encoder &encoder, Config &config, const FrontendSettings &settings) {
  if (settings.phase == Phase::Train)
    throw badInput("image-feature-extraction has no loss to train with. Add --inference");
  if (encoder.buildForward)
    return {.build = encoder.buildForward};
  int64_t pooledWidth = 0;
  auto activation = graph::Activation::Tanh;
  if (hasPooler(encoder, config, settings)) {
    int64_t hidden = config.getSize("hidden_size", 768, maxWidth);
    pooledWidth = config.getOptionalSize("pooler_output_size", hidden, maxWidth);
    activation = config.getActivation("pooler_act", "tanh");
  }
  return {.build = [=](GraphBuilder &b) {
    // The bare model is the encoder itself, so its modules have no prefix.
    Module root = Module(b).base("");
    b.startEntry(graph::EntryRole::Forward);
    Value hidden = encoder.encode(root);
    graph::OutputOp::create(b, "last_hidden_state", hidden);
    if (pooledWidth == 0)
      return;
    Value pooled = root["pooler.dense"].linear(root["pooler"].firstRows(hidden), pooledWidth);
    graph::OutputOp::create(b, "embedding",
                            root["pooler.activation"].activation(pooled, activation));
  }};
}

Head defineRecognizer(const Encoder &encoder, Config & /*config*/,
                      const FrontendSettings &settings) {
  if (settings.phase == Phase::Train)
    throw badInput("Kiln does not train models of speech. Add --inference");
  // This is 30 seconds, since both speech families have 50 frames a second.
  constexpr int64_t defaultFrames = 1500;
  return {.build = [recognize = encoder.recognize,
                    batch = settings.decodeBatchSize](GraphBuilder &b) { recognize(b, batch); },
          .defaultLength = encoder.isLengthFixed ? encoder.positions : defaultFrames};
}

} // namespace kiln
