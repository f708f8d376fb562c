// Inputs and outputs are matched by the names that they have in `transformers`.
#include "compiler/pipeline/ImportedEncoder.h"

#include "dialects/graph/Primitives.h"
#include "runtime/base/Error.h"

namespace kiln {

static const pef::OperandT *findOperand(const pef::Tables<pef::OperandT> &operands,
                                        llvm::StringRef name) {
  auto found = llvm::find_if(operands, [&](const auto &operand) { return operand->name == name; });
  return found == operands.end() ? nullptr : found->get();
}

static std::string listOperands(const pef::Tables<pef::OperandT> &operands) {
  return llvm::join(llvm::map_range(operands, [](const auto &one) { return one->name; }), ", ");
}

/// The sizes of the dimensions after the batch. The length is -1, and any other dynamic size is 0.
static std::vector<int64_t> getSizesAfterBatch(const pef::OperandT &operand) {
  std::vector<int64_t> sizes(std::max(operand.rank, 1U), 1);
  for (const pef::Axis &axis : operand.axes) {
    if (axis.kind() == pef::AxisKind::Static)
      sizes[axis.dimension()] *= axis.size();
    else if (axis.kind() == pef::AxisKind::Length)
      sizes[axis.dimension()] *= axis.offset() == 0 && axis.divisor() == 1 ? -1 : 0;
    else if (axis.dimension() > 0)
      return {0};
  }
  return sizes[0] == 1 ? std::vector(sizes.begin() + 1, sizes.end()) : std::vector<int64_t>{0};
}

std::vector<std::string> findTaskOutputs(const pef::SignatureT &signature,
                                         const CompiledTask &task) {
  std::vector<std::string> names = {"logits"};
  if (task.define == defineQuestionAnswering)
    names = {"start_logits", "end_logits"};
  else if (task.name.ends_with("feature-extraction"))
    names = {"last_hidden_state"};
  for (const std::string &name : names)
    if (!findOperand(signature.outputs, name))
      throw badInput("the task {} needs the output `{}`, and the exported program gives {:.200}. "
                     "Export the model's class for that task, or give another --task_name",
                     task.name.str(), name, listOperands(signature.outputs));
  if (task.name == "image-feature-extraction" && findOperand(signature.outputs, "pooler_output"))
    names.emplace_back("pooler_output");
  return names;
}

static void requireSizes(const pef::OperandT &operand, const std::vector<int64_t> &wanted,
                         const CompiledTask &task) {
  if (getSizesAfterBatch(operand) == wanted)
    return;
  std::string shape = "batch";
  for (int64_t size : wanted)
    shape += size < 0 ? ", length" : fmt::format(", {}", size);
  throw badInput("the task {} needs `{}` to have the shape [{}], which it does not have in the "
                 "exported program{}",
                 task.name.str(), operand.name, shape,
                 operand.name == "logits" && task.labelUnit != LabelUnit::None
                     ? ". Export it with as many labels as the config or the training data has"
                     : "");
}

static const pef::OperandT &requireInput(const pef::SignatureT &signature, llvm::StringRef name,
                                         const CompiledTask &task) {
  if (const pef::OperandT *input = findOperand(signature.inputs, name))
    return *input;
  throw badInput("the task {} needs the input `{}`, and the exported program takes {:.200}",
                 task.name.str(), name.str(), listOperands(signature.inputs));
}

static constexpr llvm::StringRef tokenInputs[] = {"input_ids", "attention_mask", "token_type_ids",
                                                  "position_ids"};

static void describeTokenInputs(Encoder &encoder, const pef::SignatureT &signature,
                                const CompiledTask &task) {
  auto getLimit = [](const pef::OperandT &input) -> int64_t {
    return input.limit > 0 ? input.limit : maxVocabulary;
  };
  encoder.vocabulary = getLimit(requireInput(signature, "input_ids", task));
  for (llvm::StringRef name : tokenInputs)
    if (const pef::OperandT *input = findOperand(signature.inputs, name))
      requireSizes(*input, {-1}, task);
  if (const pef::OperandT *types = findOperand(signature.inputs, "token_type_ids"))
    encoder.tokenTypes = getLimit(*types);
  if (const pef::OperandT *positions = findOperand(signature.inputs, "position_ids"))
    encoder.positions = std::min(encoder.positions, getLimit(*positions));
}

/// The runtime sees an image as a single token with a single patch.
static void describeImageInput(Encoder &encoder, const pef::SignatureT &signature,
                               const CompiledTask &task) {
  constexpr int64_t channels = 3;
  std::vector<int64_t> sizes = getSizesAfterBatch(requireInput(signature, "pixel_values", task));
  if (sizes.size() != 3 || sizes[0] != channels || sizes[1] <= 0 || sizes[2] <= 0)
    throw badInput("the task {} needs `pixel_values` to have the shape [batch, 3, height, width], "
                   "with a fixed height and width",
                   task.name.str());
  encoder.vocabulary = encoder.positions = 1;
  encoder.isLengthFixed = true;
  pef::SignalInputT &signal = encoder.signal.emplace();
  signal.kind = pef::SignalKind::Image;
  signal.channels = channels;
  signal.image_size.assign(sizes.begin() + 1, sizes.end());
  signal.patch_size = signal.image_size;
}

static Value readTaskInput(GraphBuilder &b, const pef::OperandT &input, const CompiledTask &task) {
  if (!task.readsText && input.name == "pixel_values")
    return b.getSequenceInput(
        "patches", mlir::ShapedType::getNumElements(getSizesAfterBatch(input)), b.getF32Type());
  if (!task.readsText || !llvm::is_contained(tokenInputs, input.name))
    throw badInput(
        "the exported program needs the input `{:.80}`, which the task {} does not give. "
        "Export it without that input",
        input.name, task.name.str());
  Value values = b.getTokenInput(input.name);
  if (input.type != pef::OperandType::Float)
    return values;
  return graph::map(b, withFeatures(values, {}), values,
                    [&](llvm::ArrayRef<graph::Expr> x) { return x[0].convert(b.getF32Type()); });
}

/// Throws unless each output has the shape that the task's loss and postprocessing take.
static void checkOutputs(const Encoder &encoder, const pef::SignatureT &signature,
                         const CompiledTask &task, int64_t labels) {
  for (const std::string &name : findTaskOutputs(signature, task)) {
    const pef::OperandT &output = *findOperand(signature.outputs, name);
    std::vector<int64_t> sizes = getSizesAfterBatch(output), wanted;
    int64_t width = sizes.empty() ? 1 : std::max<int64_t>(sizes.back(), 1);
    if (task.define == defineQuestionAnswering)
      wanted = {-1};
    else if (name == "pooler_output")
      wanted = {width};
    else if (name == "last_hidden_state")
      wanted = {task.readsText ? -1 : sizes.empty() ? 1 : std::max<int64_t>(sizes[0], 1), width};
    else if (task.labelUnit == LabelUnit::None)
      wanted = {-1, encoder.vocabulary};
    else if (task.labelUnit == LabelUnit::Word)
      wanted = {-1, labels};
    else
      wanted = {labels};
    requireSizes(output, wanted, task);
  }
}

void defineImportedEncoder(Encoder &encoder, std::shared_ptr<const ImportedModel> imported,
                           const CompiledTask &task, int64_t labels) {
  const pef::SignatureT &signature = imported->getSignature();
  (task.readsText ? describeTokenInputs : describeImageInput)(encoder, signature, task);
  checkOutputs(encoder, signature, task, labels);

  // Gives the task's outputs in its own order.
  auto build = [imported, &task](GraphBuilder &b) {
    llvm::SmallVector<Value> all = imported->build(
        b, [&](const pef::OperandT &input) { return readTaskInput(b, input, task); });
    llvm::SmallVector<Value> chosen;
    for (const std::string &name : findTaskOutputs(imported->getSignature(), task))
      for (auto [output, value] : llvm::zip_equal(imported->getSignature().outputs, all))
        if (output->name == name)
          chosen.push_back(value);
    return chosen;
  };
  encoder.encode = [build](const Module &base) {
    llvm::SmallVector<Value> outputs = build(base.builder());
    return outputs.size() == 1 ? outputs[0] : graph::concat(base.builder(), outputs);
  };
  if (task.name == "image-feature-extraction") {
    std::vector<int64_t> sizes =
        getSizesAfterBatch(*findOperand(signature.outputs, "last_hidden_state"));
    encoder.buildForward = [build, sizes](GraphBuilder &b) {
      b.startEntry(graph::EntryRole::Forward);
      llvm::SmallVector<Value> outputs = build(b);
      graph::OutputOp::create(b, "last_hidden_state", graph::reshape(b, outputs[0], sizes));
      if (outputs.size() > 1)
        graph::OutputOp::create(b, "embedding", outputs[1]);
    };
  }
  encoder.adapt = [imported = std::move(imported)](GraphOptions options) {
    return imported->adapt(std::move(options));
  };

  encoder.predictTokens = [](const Module &, Value logits) { return logits; };
  encoder.classifyTokens =
      encoder.scoreSpans = [](const Module &, Value logits, ClassifierForm) { return logits; };
  encoder.sequenceDropout = encoder.tokenDropout = [](Config &) { return 0.0; };
  encoder.decoderPath = encoder.classifierPath = encoder.spanPath = "loss";
}

} // namespace kiln
