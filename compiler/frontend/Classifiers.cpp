// The heads that score labels, for a whole sequence or for each of its tokens.
#include "compiler/frontend/Heads.h"

#include "runtime/io/checkpoint/LabelNames.h"

namespace kiln {

static Value getSequenceLoss(const Module &m, Value logits, const std::string &problem) {
  GraphBuilder &b = m.builder();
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

Head classifySequences(const std::string &path, const FrontendSettings &settings,
                       std::function<Value(const Module &root)> score) {
  const std::string &problem = settings.labels.problem;
  bool ranks = settings.loss == pef::BatchLoss::Mnrl;
  auto build = [score = std::move(score), path, problem, ranks](GraphBuilder &b) {
    b.startEntry(graph::EntryRole::Forward);
    graph::OutputOp::create(b, "logits", score(Module(b)));
    if (!b.isForTraining())
      return;
    b.startEntry(graph::EntryRole::Accumulate);
    if (ranks)
      return b.outputForBatchLoss("logits", score(Module(b)));
    graph::OutputOp::create(b, "loss", getSequenceLoss(Module(b)[path], score(Module(b)), problem));
  };
  bool hasTargets = problem == regressionProblem || problem == multiLabelProblem;
  return {.build = build,
          .labelKind = hasTargets ? pef::LabelKind::Targets : pef::LabelKind::Class};
}

static Value summarize(const Module &m, Value hidden, ClassifiedRows rows) {
  if (rows.kind == pef::ClassifiedRows::Last)
    return m.lastRows(hidden, rows.skippedId);
  return rows.kind == pef::ClassifiedRows::All ? m.pool(hidden, graph::Pooling::Mean)
                                               : m.firstRows(hidden);
}

Head defineTextClassifier(const Encoder &encoder, Config &config,
                          const FrontendSettings &settings) {
  ClassifierForm form{std::ssize(settings.labels.names), encoder.sequenceDropout(config)};
  ClassifiedRows rows = encoder.classifiedRows(config);
  Head head = classifySequences(encoder.classifierPath, settings, [=](const Module &root) {
    Value hidden = encoder.encodeUnder(root);
    if (encoder.isImported())
      return hidden;
    return encoder.classify(root, summarize(root[encoder.prefix], hidden, rows), form);
  });
  head.classifiedRows = rows;
  return head;
}

Head defineTokenClassifier(const Encoder &encoder, Config &config,
                           const FrontendSettings &settings) {
  ClassifierForm form{std::ssize(settings.labels.names), encoder.tokenDropout(config),
                      encoder.tokenBias(config)};
  auto score = [encoder, form](const Module &root) {
    return encoder.classifyTokens(root, encoder.encodeUnder(root), form);
  };
  auto build = [score, path = encoder.classifierPath](GraphBuilder &b) {
    b.startEntry(graph::EntryRole::Forward);
    graph::OutputOp::create(b, "logits", score(Module(b)));
    if (!b.isForTraining())
      return;
    b.startEntry(graph::EntryRole::Accumulate);
    Value logits = score(Module(b));
    Value tags = b.getTokenInput("labels");
    Value weights = b.getTokenInput("label_weights", b.getF32Type());
    auto loss = Module(b)[path].crossEntropy(logits, tags, weights);
    graph::OutputOp::create(b, "loss", loss.getLoss());
  };
  return {.build = build, .labelKind = pef::LabelKind::Token};
}

} // namespace kiln
