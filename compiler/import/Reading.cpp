// Each reading is tried by building the model. One that takes the length for the batch fails at the
// first attention, which would combine sequences.

#include "compiler/import/Reading.h"

#include "compiler/import/Guards.h"
#include "compiler/import/Import.h"

namespace kiln::aten {
namespace {

using pef::AxisKind;

Error refuse(const Program &program, std::string_view reason) {
  return badInput("Kiln cannot import {}: {}", program.source, reason);
}

std::vector<Output> chooseOutputs(const Program &program, ArrayRef<std::string> names) {
  std::vector<Output> outputs = names.empty() ? program.outputs : std::vector<Output>();
  for (const std::string &name : names) {
    auto found = std::ranges::find(program.outputs, name, &Output::name);
    if (found == program.outputs.end())
      throw refuse(program, fmt::format("it has no output `{}`", name));
    outputs.push_back(*found);
  }
  if (outputs.empty())
    throw refuse(program, "it returns no tensor");
  return outputs;
}

/// Puts the symbols in groups that stand for one size. Symbols of different inputs are the same
/// size if they were in the example.
std::vector<std::vector<Dimension>> groupSymbols(const Program &program) {
  std::vector<std::vector<Dimension>> groups;
  for (const Input &input : program.inputs) {
    std::set<size_t> taken;
    for (const Dimension &dimension : input.shape) {
      if (dimension.symbol.empty())
        continue;
      auto find = [&](auto matches) -> size_t {
        return *llvm::find_if(llvm::seq(groups.size() + 1), [&](size_t group) {
          return group == groups.size() || matches(group);
        });
      };
      size_t group = find([&](size_t i) {
        return llvm::any_of(groups[i],
                            [&](auto &other) { return other.symbol == dimension.symbol; });
      });
      if (group == groups.size())
        group = find(
            [&](size_t i) { return !taken.contains(i) && groups[i][0].size == dimension.size; });
      groups.resize(std::max(groups.size(), group + 1));
      groups[group].push_back(dimension);
      taken.insert(group);
    }
  }
  if (groups.size() > 2)
    throw refuse(program,
                 fmt::format("its inputs have {} dynamic sizes, and Kiln takes a batch size "
                             "and one length",
                             groups.size()));
  return groups;
}

std::pair<int64_t, int64_t> getLengthRange(const Program &program, const Reading &reading) {
  std::pair<int64_t, int64_t> range{1, INT64_MAX};
  for (const auto &[symbol, kind] : reading.symbols)
    if (auto own = program.ranges.find(symbol);
        kind == Extent::Length && own != program.ranges.end())
      range = {std::max(range.first, own->second.first),
               std::min(range.second, own->second.second)};
  return range;
}

pef::OperandT describeInput(const Program &program, const Input &input, const Reading &reading) {
  pef::OperandT operand{.name = input.name, .type = input.type};
  operand.rank = input.shape.size();
  std::set<Extent::Kind> kinds;
  for (auto [index, dimension] : llvm::enumerate(input.shape)) {
    Extent::Kind kind =
        dimension.symbol.empty() ? Extent::Static : reading.symbols.at(dimension.symbol);
    if (kind != Extent::Static && !kinds.insert(kind).second)
      throw refuse(program, fmt::format("the input {} has the same dynamic size twice. Make a mask "
                                        "of that shape inside `forward`",
                                        input.name));
    if (kind == Extent::Static && (dimension.size == 0 || dimension.size > INT32_MAX))
      throw refuse(program, fmt::format("the input {} is empty or too large", input.name));
    if (kind != Extent::Static || dimension.size != 1)
      operand.axes.push_back(toAxis(index, {kind, kind == Extent::Static ? dimension.size : 1}));
  }
  return operand;
}

/// Builds the model, and records what that shows.
void tryReading(const Program &program, Reading &reading) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  GraphBuilder b(&context,
                 {.phase = Phase::Train,
                  .maxSeqLength = reading.maxLength,
                  .tokenBudget = reading.maxLength,
                  .isImported = true,
                  .maxSequences = 1},
                 /*initializerRange=*/0);
  b.startEntry(graph::EntryRole::Forward);
  reading.unusedParameters.clear();
  Import import(program, reading, b,
                [&](size_t input) { return readInputPort(b, reading, input); });
  for (Value output : import.build(/*asMatrices=*/false))
    graph::OutputOp::create(b, "output", output);
  reading.findings = import.getFindings();
  reading.signature.outputs = import.describeOutputs();
  reading.unusedParameters = import.findUnusedParameters();
  for (auto [input, limit] : reading.findings.limits)
    reading.signature.inputs[input]->limit = limit;
}

bool canMarkPadding(const pef::OperandT &input) {
  std::string name = llvm::StringRef(input.name).lower();
  auto has = [&](AxisKind kind) {
    return llvm::any_of(input.axes, [&](const pef::Axis &axis) { return axis.kind() == kind; });
  };
  bool isNamed = name.find("mask") != std::string::npos || name.find("pad") != std::string::npos;
  return isNamed && has(AxisKind::Length) && !has(AxisKind::Static) &&
         (input.type != pef::OperandType::Float || name == "attention_mask");
}

/// Finds a mask with which the padding can be removed, and otherwise says why there is none.
Reading choosePadding(const Program &program, const Reading &plain,
                      const ImportSettings &settings) {
  std::optional<Reading> padded;
  for (auto [index, input] : llvm::enumerate(plain.signature.inputs)) {
    bool isStandard = input->name == "attention_mask";
    for (uint32_t realValue : {1, 0}) {
      if (!canMarkPadding(*input))
        break;
      Reading reading = plain;
      reading.signature.mask = static_cast<int32_t>(index);
      reading.signature.real_value = realValue;
      reading.removesPadding = true;
      tryReading(program, reading);
      std::string &reason = reading.signature.padding_reason = reading.findings.paddingReason;
      bool isMask = !reading.findings.isMaskInverted &&
                    (reading.findings.usesMask || (isStandard && realValue == 1));
      if (isMask && (settings.runsAlone || (reason.empty() && settings.paddingReason.empty())))
        return reading;
      if (isMask && !padded)
        padded = std::move(reading);
    }
  }
  Reading reading = padded.value_or(plain);
  reading.removesPadding = false;
  tryReading(program, reading);
  std::string &reason = reading.signature.padding_reason;
  if (!settings.paddingReason.empty() && !settings.runsAlone)
    reason = settings.paddingReason;
  bool hasLength = llvm::is_contained(llvm::make_second_range(plain.symbols), Extent::Length);
  if (!padded && hasLength)
    reason = "no input is a padding mask";
  return reading;
}

/// A program that was exported for a batch of one takes any batch, in that dimension.
void addBatchAxes(pef::SignatureT &signature) {
  SmallVector<std::pair<pef::OperandT *, uint32_t>> places;
  for (const auto &operand :
       llvm::concat<std::unique_ptr<pef::OperandT>>(signature.inputs, signature.outputs)) {
    auto hasAxis = [&](uint32_t dimension) {
      return llvm::any_of(operand->axes, [&](auto &axis) { return axis.dimension() == dimension; });
    };
    uint32_t dimension = hasAxis(0) ? 1 : 0;
    if (dimension >= operand->rank || hasAxis(dimension))
      return;
    places.emplace_back(operand.get(), dimension);
  }
  for (auto [operand, dimension] : places)
    operand->axes.insert(
        llvm::find_if(operand->axes, [&](auto &axis) { return axis.dimension() > dimension; }),
        toAxis(dimension, {Extent::Batch}));
}

std::vector<uint32_t> findExcludedLengths(const Program &program, const Reading &reading) {
  Terms terms(reading.maxLength);
  llvm::StringMap<Tensor> inputs;
  for (const auto &input : reading.signature.inputs)
    inputs[input->name] = createTensor(terms, *input);
  std::set<Term> guards;
  for (const std::string &text : program.guards)
    if (Term guard = parseGuard(text, terms, inputs))
      guards.insert(guard);
  // The exporter's own least length only keeps sizes such as length - 1 above one.
  constexpr int64_t usualLeast = 3;
  int64_t least = getLengthRange(program, reading).first;
  std::vector<uint32_t> edges;
  Point point = reading.example;
  for (point.length = 1; point.length <= reading.maxLength; ++point.length) {
    bool isExcluded = (least > usualLeast && point.length < least) ||
                      llvm::any_of(guards, [&](Term guard) { return evaluate(guard, point) == 0; });
    if (isExcluded != (edges.size() % 2 == 1))
      edges.push_back(point.length);
  }
  if (edges.size() % 2 == 1)
    edges.push_back(point.length);
  return edges;
}

Reading complete(const Program &program, Reading plain, const ImportSettings &settings) {
  constexpr int64_t longestSupported = 1 << 20;
  for (const Input &input : program.inputs)
    plain.signature.inputs.push_back(
        std::make_unique<pef::OperandT>(describeInput(program, input, plain)));
  auto kinds = llvm::make_second_range(plain.symbols);
  auto limitLength = [&](int64_t longest) {
    if (settings.maxLength.value_or(1) > longest || longest < 1)
      throw badInput("--max_seq_length is {}, but {} takes at most {} positions",
                     settings.maxLength.value_or(1), program.source, longest);
    plain.maxLength = settings.maxLength.value_or(std::min(plain.maxLength, longest));
  };
  plain.maxLength = std::max(settings.usualLength, plain.example.length);
  limitLength(llvm::is_contained(kinds, Extent::Length)
                  ? std::min(getLengthRange(program, plain).second, longestSupported)
                  : 1);
  Reading reading = choosePadding(program, plain, settings);
  if (reading.findings.longest < plain.maxLength) {
    limitLength(reading.findings.longest);
    reading = choosePadding(program, plain, settings);
  }
  try {
    reading.signature.excluded_lengths = findExcludedLengths(program, reading);
  } catch (const Error &error) {
    throw refuse(program, error.what());
  }
  if (!llvm::is_contained(kinds, Extent::Batch))
    addBatchAxes(reading.signature);
  return reading;
}

} // namespace

Reading findReading(const Program &program, const ImportSettings &settings) {
  Reading base{chooseOutputs(program, settings.outputs)};
  base.schedule = std::make_shared<Schedule>(program, base.outputs);
  std::vector<std::vector<Dimension>> groups = groupSymbols(program);
  std::optional<Error> firstError;
  for (size_t batch = 0; batch < (groups.empty() ? 1 : 2); ++batch) {
    Reading reading = base;
    for (auto [index, group] : llvm::enumerate(groups)) {
      (index == batch ? reading.example.batchSize : reading.example.length) = group[0].size;
      for (const Dimension &dimension : group)
        reading.symbols[dimension.symbol] = index == batch ? Extent::Batch : Extent::Length;
    }
    try {
      return complete(program, std::move(reading), settings);
    } catch (const Error &error) {
      // A wrong guess of the batch can hide an op that Kiln lacks, which no reading gets past.
      if (!firstError || llvm::StringRef(error.what()).ends_with(missingOp))
        firstError = error;
    }
  }
  throw Error(*firstError);
}

} // namespace kiln::aten
