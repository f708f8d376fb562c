// The ATen ops that multiply matrices, and attention and dropout.

#include "compiler/import/Call.h"
#include "compiler/import/Masks.h"
#include "compiler/import/Reductions.h"

#include <llvm/Support/xxhash.h>

using namespace mlir;

namespace kiln::aten {
namespace {

/// `torch.matmul`, plus a bias unless that has no term.
Tensor multiply(Emitter &e, Tensor left, Tensor right, const Tensor &bias = {}) {
  bool isLeftVector = left.rank() == 1, isRightVector = right.rank() == 1;
  left.wrap(0);
  right.wrap(0);
  // The operands become [..., M, 1, K] and [..., 1, N, K].
  left = unsqueeze(isLeftVector ? unsqueeze(left, 0) : left, -2);
  right = isRightVector ? unsqueeze(right, 1) : right;
  std::swap(right.dims.back(), right.dims.end()[-2]);
  SmallVector<Tensor> operands{left, unsqueeze(right, -3)};
  if (bias.term)
    operands.push_back(unsqueeze(isRightVector ? unsqueeze(bias, -1) : bias, -1));
  SmallVector<Tensor> aligned = broadcast(operands);
  Tensor result = aligned[0];
  Axes summed = result.dims.pop_back_val();
  if (isLeftVector)
    result.dims.erase(result.dims.end() - 2);
  if (isRightVector)
    result.dims.pop_back();
  return result.with(
      contract(e, aligned[0].term, aligned[1].term, summed, bias.term ? aligned[2].term : nullptr));
}

Tensor transposed(Tensor x) {
  if (x.rank() > 1)
    std::swap(x.dims.back(), x.dims.end()[-2]);
  return x;
}

Tensor matmul(Call &c) {
  SmallVector<Tensor> operands = c.operands();
  if (operands.size() != 2)
    throw badInput("Kiln has only the form of this op with 2 arguments");
  return multiply(c.e, operands[0], operands[1]);
}

Tensor linear(Call &c) {
  return multiply(c.e, c.self(), transposed(c.tensor("weight")),
                  c.has("bias") ? c.tensor("bias") : Tensor());
}

/// `addmm` and `baddbmm`.
Tensor addProduct(Call &c) {
  Tensor bias = c.self(), left = c.tensor(c.has("mat1") ? "mat1" : "batch1");
  double beta = c.number("beta", 1);
  return multiply(c.e, left.with(left.term * c.number("alpha", 1)),
                  c.tensor(c.has("mat2") ? "mat2" : "batch2"),
                  beta == 0 ? Tensor() : bias.with(bias.term * beta));
}

/// An operand's letters, with digits for the dimensions that an ellipsis stands for.
std::string spellOut(StringRef given, size_t rank) {
  std::string letters = given.str();
  llvm::erase(letters, ' ');
  if (size_t at = letters.find("..."); at != std::string::npos && rank + 3 >= letters.size())
    letters.replace(at, 3, StringRef("0123456789").take_back(rank + 3 - letters.size()));
  if (letters.size() != rank)
    throw badInput("its equation does not match its operands");
  return letters;
}

Tensor einsum(Call &c) {
  std::string equation = c.text("equation"), all;
  auto [sources, target] = StringRef(equation).split("->");
  SmallVector<Tensor> operands = c.tensors("tensors");
  // It only orders the products.
  c.has("path");
  SmallVector<std::string> spelt;
  for (auto [letters, operand] : llvm::zip(llvm::to_vector(llvm::split(sources, ',')), operands))
    all += spelt.emplace_back(spellOut(letters, operand.dims.size()));
  if (spelt.size() != operands.size() || !StringRef(equation).contains("->") ||
      !llvm::all_of(operands, [](const Tensor &operand) { return operand.term.get(); }))
    throw badInput("Kiln needs an equation with `->` and a term for each operand");
  llvm::sort(all);
  all.erase(llvm::unique(all), all.end());

  // Every operand gets a dimension for each letter.
  for (auto [operand, letters] : llvm::zip_equal(operands, spelt)) {
    Dims dims(all.size());
    for (auto [letter, dim] : llvm::zip_equal(letters, operand.dims))
      dims[all.find(letter)] =
          llvm::count(letters, letter) == 1
              ? dim
              : throw badInput("Kiln does not take the diagonal of an operand");
    operand.dims = dims;
  }
  operands = broadcast(operands);
  size_t named = llvm::count_if(target, llvm::isAlpha);
  std::string kept =
      spellOut(target, named + (target.contains("...") ? llvm::count_if(all, llvm::isDigit) : 0));
  auto getDim = [&](char letter) {
    size_t place = all.find(letter);
    return place == std::string::npos ? throw badInput("its equation does not match its operands")
                                      : operands[0].dims[place];
  };
  Tensor result{llvm::map_to_vector<0>(kept, getDim), operands[0].term};
  Axes left = without(operands[0].axes(), result.axes());
  for (size_t next = 1; next < operands.size(); ++next) {
    Axes summed = left;
    for (const Tensor &later : ArrayRef(operands).drop_front(next + 1))
      summed = without(summed, later.term->axes);
    result.term = contract(c.e, result.term, operands[next].term, summed);
    left = without(left, summed);
  }
  return result.with(sumOver(c.e, result.term, left));
}

/// The keys of a tensor that all sequences share follow from that of the first.
Value getRngKeys(Emitter &e, graph::RowsAttr space) {
  GraphBuilder &b = e.b;
  Value keys =
      e.describeSpace(space.getFixed() ? b.getSequenceRows() : space, pef::PortRole::SpaceRngKeys);
  if (!space.getFixed())
    return keys;
  Type type = graph::getRowsType(space, {}, b.getI32Type());
  Value first = graph::GatherOp::create(b, type, keys, graph::ZerosOp::create(b, type),
                                        /*padding_row=*/nullptr);
  // The factor is 2^32 over the golden ratio, which spreads consecutive rows evenly.
  return graph::map(b, first, [](ArrayRef<graph::Expr> x) {
    return x[0] + (graph::getIndex(x[0], 0) + 1) * 0x61C88647;
  });
}

Tensor dropOut(Call &c, Tensor x, double rate) {
  Emitter &e = c.e;
  GraphBuilder &b = e.b;
  if (std::isnan(rate) || rate < 0 || rate > 1)
    throw badInput("its rate is not from 0 to 1");
  if (!b.isDropoutOn() || rate == 0) {
    b.getOutline().idleModules.push_back(e.getPath());
    return x;
  }
  if (rate == 1)
    return x.with(x.term * 0);
  // Every element gets its own draw, also along the axes in which the tensor is broadcast.
  Axes axes = llvm::filter_to_vector<4>(x.axes(), std::not_fn(&Axis::isBatch));
  Term input = e.realize(x.term);
  const Source *pairs = input->source && input->source->heads ? input->source : nullptr;
  Stored stored = e.store(input);
  Layout layout{Layout::Sequences, e.getRowAxes(stored)};
  if (stored.kind() != Layout::Sequences ||
      (lengthsOf(layout.rows).empty() && !lengthsOf(axes).empty()))
    layout.rows = Axes(ArrayRef<Axis>(lengthsOf(axes)).take_front());
  layout.features = {without(join(stored.axes, axes), layout.rows)};
  bool isAsStored = pairs && stored.axes.size() == axes.size();
  if (!isPerSequence(input) && axes.size() == x.axes().size() && lengthsOf(axes).empty())
    layout = {Layout::Fixed,
              Axes(ArrayRef(axes).take_front()),
              {without(axes, ArrayRef(axes).take_front())}};
  Value value = isAsStored ? stored.value : e.arrange(stored, layout);
  Value keys = getRngKeys(e, graph::getRows(value.getType()));
  uint64_t hash = llvm::xxh3_64bits(e.getPath()) + b.countUse(e.getPath());
  Value key = arith::ConstantIntOp::create(b, static_cast<int32_t>(hash), 32);
  value =
      graph::DropoutOp::create(b, value, keys, key, b.getF32FloatAttr(static_cast<float>(rate)));
  Term result = e.load({isAsStored ? e.place(value, OpKind::Attention, pairs->path)
                                   : e.placeOutput(value, OpKind::Dropout),
                        layout.axes()});
  if (isAsStored) {
    b.getOutline().idleModules.push_back(e.getPath());
    result->source->heads = pairs->heads;
    result->source->path = pairs->path;
  }
  if (input->source && input->source->atPadding == 0)
    result->source->atPadding = 0;
  return x.with(result);
}

Tensor attend(Call &c) {
  Tensor query = c.tensor("query"), key = c.tensor("key"), value = c.tensor("value");
  if (c.flag("enable_gqa"))
    for (Tensor *shared : {&key, &value}) {
      Axes &heads = shared->dims[shared->wrap(-3)];
      int64_t group =
          c.e.count(query.dims[query.wrap(-3)]) / std::max<int64_t>(c.e.count(heads), 1);
      llvm::append_range(heads, createDim(c.terms, {group}));
    }
  auto size = static_cast<double>(c.e.count(query.dims[query.wrap(-1)]));
  Tensor scores = multiply(c.e, query, transposed(key));
  scores.term = scores.term * c.number("scale", 1 / std::sqrt(size));
  Term isVisible = c.terms.literal(1);
  if (c.has("attn_mask")) {
    SmallVector<Tensor> aligned = broadcast({scores, c.tensor("attn_mask")});
    Term own = aligned[0].term, mask = aligned[1].term;
    bool isBoolean = aligned[1].type == pef::OperandType::Boolean;
    scores = aligned[0].with(isBoolean ? where(mask, own, -infinity) : own + mask);
    isVisible = isBoolean ? mask : less(-infinity, mask);
  }
  const Axes &queries = scores.dims[scores.wrap(-2)], &keys = scores.dims.back();
  if (c.flag("is_causal"))
    scores.term = where(less(c.terms.index(queries), c.terms.index(keys)), -infinity, scores.term);
  Tensor weights = scores.with(softmax(c.e, scores.term, keys));
  if (double rate = c.number("dropout_p", 0); rate != 0)
    weights = dropOut(c, weights, rate);
  Tensor result = multiply(c.e, weights, value);
  if (queries.size() != 1 || keys.size() != 1 ||
      showsEachQueryAKey(isVisible, {queries[0], keys[0]}))
    return result;
  // A query that sees no key gets zeros.
  Tensor seen = scores.with(sumOver(c.e, isVisible, keys));
  seen.dims.back().clear();
  SmallVector<Tensor> aligned = broadcast({result, seen});
  return aligned[0].with(where(less(0, aligned[1].term), aligned[0].term, 0));
}

} // namespace

void addLayerRules(Rules &rules) {
  rules.add("linear", {Rule::Layer, linear});
  rules.add("matmul mm bmm mv dot", {Rule::Layer, matmul});
  rules.add("addmm baddbmm", {Rule::Layer, addProduct});
  rules.add("einsum", {Rule::Layer, einsum});
  rules.add("outer", {Rule::Formula, [](Call &c) {
                        return multiply(c.e, unsqueeze(c.self(), -1),
                                        unsqueeze(c.tensor("vec2"), 0));
                      }});
  rules.add("scaled_dot_product_attention", {Rule::Layer, attend});
  rules.add("dropout native_dropout", {Rule::ViewOrCopy, [](Call &c) {
                                         double rate = c.number("p");
                                         return dropOut(c, c.self(),
                                                        c.flag("train", true) ? rate : 0);
                                       }});
}

} // namespace kiln::aten
