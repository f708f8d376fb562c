// The heads that score labels, for a whole sequence or for each of its tokens.
#include "compiler/frontend/Heads.h"

#include "runtime/io/checkpoint/LabelNames.h"

namespace kiln {

static Value getSequenceLoss(GraphBuilder &b, Value logits, const std::string &problem) {
  Module m = Module(b)["classifier"];
  if (problem == singleLabelProblem) {
    Value labels = b.getSequenceInput("labels", {});
    Value weights = b.getSequenceInput("label_weights", {}, b.getF32Type());
    return m.crossEntropy(logits, labels, weights).getLoss();
  }
  Value targets = b.getSequenceInput("targets", getWidth(logits), b.getF32Type());
  Value weights = b.getSequenceInput("label_weights", getWidth(logits), b.getF32Type());
  using enum graph::Penalty;
  return m.penalty(problem == regressionProblem ? Squared : Logistic, logits, targets, weights);
}

Head classifySequences(const std::string &problem, std::function<Value(const Module &root)> score) {
  auto build = [score = std::move(score), problem](GraphBuilder &b) {
    b.startEntry(graph::EntryRole::Forward);
    graph::OutputOp::create(b, "logits", score(Module(b)));
    if (!b.isForTraining())
      return;
    b.startEntry(graph::EntryRole::Accumulate);
    graph::OutputOp::create(b, "loss", getSequenceLoss(b, score(Module(b)), problem));
  };
  bool hasTargets = problem == regressionProblem || problem == multiLabelProblem;
  return {.build = build,
          .labelKind = hasTargets ? pef::LabelKind::Targets : pef::LabelKind::Class};
}

Head defineTextClassifier(const Encoder &encoder, Config &config,
                          const FrontendSettings &settings) {
  ClassifierForm form{std::ssize(settings.labels.names), encoder.sequenceDropout(config)};
  bool takesMean = encoder.classifiesMean && encoder.classifiesMean(config);
  return classifySequences(settings.labels.problem, [encoder, form, takesMean](const Module &root) {
    Module m = root[encoder.prefix];
    Value hidden = encoder.encodeUnder(root);
    hidden = takesMean ? m.pool(hidden, graph::Pooling::Mean) : m.firstRows(hidden);
    return encoder.classify(root, hidden, form);
  });
}

Head defineTokenClassifier(const Encoder &encoder, Config &config,
                           const FrontendSettings &settings) {
  ClassifierForm form{std::ssize(settings.labels.names), encoder.tokenDropout(config)};
  auto score = [encoder, form](const Module &root) {
    Value hidden = encoder.encodeUnder(root);
    if (encoder.classifyTokens)
      return encoder.classifyTokens(root, hidden, form);
    return root["classifier"].linear(root["dropout"].dropout(hidden, form.dropout), form.labels);
  };
  auto build = [score](GraphBuilder &b) {
    b.startEntry(graph::EntryRole::Forward);
    graph::OutputOp::create(b, "logits", score(Module(b)));
    if (!b.isForTraining())
      return;
    b.startEntry(graph::EntryRole::Accumulate);
    Value logits = score(Module(b));
    Value tags = b.getTokenInput("labels");
    Value weights = b.getTokenInput("label_weights", b.getF32Type());
    auto loss = Module(b)["classifier"].crossEntropy(logits, tags, weights);
    graph::OutputOp::create(b, "loss", loss.getLoss());
  };
  return {.build = build, .labelKind = pef::LabelKind::Token};
}

} // namespace kiln
