// A formula on the scores may read the distance between query and key, and terms that belong to
// either. Whatever else it reads is stored pair by pair, which keeps the attention from being
// fused.

#include "compiler/import/Attention.h"

#include "compiler/import/Masks.h"

using namespace mlir;

namespace kiln::aten {

using graph::Expr;
using pef::PortRole;

std::pair<Term, double> splitScale(Term term) {
  if (term->op != Op::Mul && term->op != Op::Div)
    return {term, 1};
  Term left = term->operands[0], right = term->operands[1];
  if (term->op == Op::Mul && left->op == Op::Literal)
    std::swap(left, right);
  if (right->op != Op::Literal || !std::isnormal(static_cast<float>(right->literal)))
    return {term, 1};
  auto [rest, scale] = splitScale(left);
  return {rest, term->op == Op::Mul ? scale * right->literal : scale / right->literal};
}

namespace {

/// Builds the operands of a formula on pairs.
class PairOperands {
public:
  PairOperands(Emitter &e, Term term, Pairs pairs, Axes heads)
      : e(e), b(e.b), pairs(pairs), layout{Layout::Sequences, {pairs.query}, {heads, {pairs.key}}},
        type(e.getType(layout)), space(graph::getRows(type)),
        distance(e.terms.load(e.terms.createSource(), {pairs.query, pairs.key})) {
    formula = rewrite(term, [&](Term part) -> Term {
      if (part->op == Op::Load || !usesBoth(part))
        return part;
      return !part->hasLoad && dependsOnDistance(e, part, pairs) ? atDistance(part, pairs, distance)
                                                                 : nullptr;
    });
    operands = findSubterms(formula, [&](Term part) {
      return part->op == Op::Load || (part->op != Op::Literal && !usesBoth(part));
    });
    // The fused op has one table of buckets for all terms.
    for (Term operand : operands)
      if (std::optional<size_t> bucket = findBucket(operand); bucket && !buckets) {
        buckets = tabulateBuckets(operand, *bucket);
        bucketCount = operand->shape[*bucket].size;
      }
  }

  Value store(Term operand) {
    if (operand == distance)
      return getDistances();
    if (!usesBoth(operand)) {
      if (!buckets)
        buckets = graph::ConstantOp::create(b, b.getI32TensorAttr(0));
      return lookUp(operand, e.terms.createAxis(bucketCount), buckets);
    }
    if (std::optional<size_t> bucket = findBucket(operand)) {
      Axis axis = e.terms.createAxis(operand->shape[*bucket]);
      SmallVector<Term> coordinates(ArrayRef(operand->operands));
      coordinates[*bucket] = e.terms.index(axis);
      return lookUp(e.terms.load(*operand->source, operand->shape, coordinates), axis,
                    tabulateBuckets(operand, *bucket));
    }
    bool isTable = llvm::none_of(operand->shape, [](Extent e) { return e.kind == Extent::Length; });
    auto isKnown = [&](Term coordinate) {
      return coordinate->isKnown || !coordinate->uses(pairs.key);
    };
    if (pairs.key.isStatic() || !isTable || !llvm::all_of(operand->operands, isKnown))
      return e.arrange(e.resolve(operand), layout);
    // A key's position is its column.
    Axis column = e.terms.createAxis(e.count(pairs.key));
    return e.store(indexDim(operand, pairs.key, e.terms.index(column)),
                   {Layout::Sequences, layout.rows, {layout.features[0], {column}}});
  }

  Emitter &e;
  GraphBuilder &b;
  const Pairs pairs;
  const Layout layout;
  const RankedTensorType type;
  Term formula;
  SmallVector<Term> operands;

private:
  bool usesBoth(Term term) const { return term->uses(pairs.query) && term->uses(pairs.key); }

  /// The coordinate of a load that depends on the distance, if the others belong to one side.
  std::optional<size_t> findBucket(Term operand) const {
    if (operand->op != Op::Load)
      return std::nullopt;
    const Term *bucket = llvm::find_if(operand->operands, [&](Term one) { return usesBoth(one); });
    if (bucket == operand->operands.end())
      return std::nullopt;
    size_t index = bucket - operand->operands.begin();
    Axes others;
    for (const Term &coordinate : operand->operands)
      others = &coordinate == bucket ? others : join(others, coordinate->axes);
    bool isBucket = within(others, {pairs.query, pairs.key}).size() < 2 &&
                    operand->shape[index].kind == Extent::Static &&
                    dependsOnDistance(e, *bucket, pairs);
    return isBucket ? std::optional(index) : std::nullopt;
  }

  /// The table ends where the buckets stop changing.
  Value tabulateBuckets(Term operand, size_t coordinate) {
    int64_t reach = e.count(pairs.key) - 1, last = operand->shape[coordinate].size - 1;
    Axis axis = e.terms.createAxis(2 * reach + 1);
    Term bucket = atDistance(operand->operands[coordinate], pairs, e.terms.index(axis) - reach);
    auto all = llvm::map_to_vector(tabulate(bucket, axis), [&](float one) {
      return one > 0 ? static_cast<int32_t>(std::min<double>(one, last)) : 0;
    });
    ArrayRef table(all);
    while (table.size() > 1 && table[0] == table[1] && table.back() == table.end()[-2])
      table = table.drop_front().drop_back();
    return graph::ConstantOp::create(b, b.getI32TensorAttr(table));
  }

  Value getDistances() {
    Value positions = e.describeSpace(space, PortRole::SpacePositions);
    Value spans = e.describeSpace(space, PortRole::SpaceSpans);
    return graph::DistancesOp::create(
        b, graph::getRowsType(space, type.getShape().drop_front(), b.getI32Type()), positions,
        spans, e.describeSpace(space, PortRole::SpaceSequenceIds));
  }

  Value lookUp(Term terms, Axis bucket, Value table) {
    bool isOfKey = terms->uses(pairs.key);
    Value input = e.store(
        terms,
        {Layout::Sequences, {isOfKey ? pairs.key : pairs.query}, {layout.features[0], {bucket}}});
    Value distances = getDistances(), spans = e.describeSpace(space, PortRole::SpaceSpans);
    return graph::RelativeOp::create(b, type, input, table, distances, spans,
                                     e.describeSpace(space, PortRole::SpaceSequenceIds), isOfKey);
  }

  graph::RowsAttr space;
  Term distance;
  Value buckets;
  int64_t bucketCount = 1;
};

/// The loads of scores and of attention's weights.
SmallVector<Term> findPairLoads(Term term) {
  return findSubterms(term, [](Term part) { return part->source && part->source->heads; });
}

/// The length along which the term's loads of pairs have their keys, or else its last.
Pairs findPairs(Term term) {
  SmallVector<Term> loads = findPairLoads(term);
  Axes lengths = join(loads.empty() ? Axes() : lengthsOf(loads[0]->axes), lengthsOf(term->axes));
  if (lengths.size() != 2 || lengths[0].extent != lengths[1].extent)
    throw badInput("it pairs positions of different lengths, and Kiln has only self-attention");
  return {lengths[0], lengths[1]};
}

graph::HeadsAttr getHeads(Emitter &e, ArrayRef<Axis> heads, ArrayRef<Axis> features,
                          ArrayRef<Axis> keys, Visibility visibility = {}) {
  return graph::HeadsAttr::get(e.b.getContext(), e.count(heads), e.count(features), e.count(keys),
                               visibility.isCausal, visibility.window, /*group=*/1);
}

/// Keys or values, of which each head may serve several heads of queries.
Value storeHeads(Emitter &e, Term term, const Axes &rows, const Axes &heads, const Axes &features) {
  Layout layout{Layout::Sequences, rows, {join(heads, features)}};
  Axes own = within(heads, term->axes);
  if (own == heads || !llvm::equal(own, ArrayRef(heads).take_front(own.size())))
    return e.store(term, layout);
  Value shared = e.store(term, {Layout::Sequences, rows, {join(own, features)}});
  return graph::RepeatHeadsOp::create(e.b, e.getType(layout), shared, e.count(features));
}

Term loadPairs(Emitter &e, const Stored &stored, graph::HeadsAttr heads, StringRef path) {
  Term element = e.load(stored);
  element->source->heads = heads;
  element->source->path = path;
  return element;
}

} // namespace

Stored storePairs(Emitter &e, Term term, ArrayRef<Axis> key) {
  Pairs pairs = findPairs(term);
  if (llvm::is_contained(key, pairs.query) && findPairLoads(term).empty())
    std::swap(pairs.query, pairs.key);
  PairOperands formula(e, term, pairs, without(term->axes, {pairs.query, pairs.key}));
  auto inputs = llvm::map_to_vector(formula.operands, [&](Term one) { return formula.store(one); });
  return {
      graph::map(e.b, formula.type, inputs,
                 [&](ArrayRef<Expr> x) { return e.compute(formula.formula, formula.operands, x); }),
      formula.layout.axes()};
}

Term multiplyByKeys(Emitter &e, Term scaledQuery, Term scaledKey, ArrayRef<Axis> summed) {
  auto [query, queryScale] = splitScale(scaledQuery);
  auto [key, keyScale] = splitScale(scaledKey);
  Axes queries = without(query->axes, key->axes), keys = without(key->axes, query->axes);
  if (!lengthsOf(join(query->axes, key->axes)).empty()) {
    queries = lengthsOf(queries);
    keys = lengthsOf(keys);
    if (queries.empty() || keys.empty())
      return nullptr;
    findPairs(query * key);
    e.findings.stride = std::max(e.findings.stride, keys[0].extent.divisor);
  } else if (queries.empty() || e.count(queries) != e.count(keys)) {
    return nullptr;
  }
  Stored stored = e.store(query);
  Axes features = within(stored.axes, summed);
  if (features.size() != summed.size())
    return nullptr;
  Axes heads =
      without(join(join(stored.axes, query->axes), key->axes), join(join(queries, keys), features));
  Layout layout{Layout::Sequences, queries, {heads, keys}};
  RankedTensorType type = e.getType(layout);
  graph::HeadsAttr shape = getHeads(e, heads, features, keys);
  Value left = e.arrange(stored, {Layout::Sequences, queries, {join(heads, features)}});
  Value right = storeHeads(e, key, keys, heads, features);
  Value spans = e.describeSpace(graph::getRows(type), PortRole::SpaceSpans);
  // A formula on these scores must stay finite past the end of the sequence.
  Value scores = graph::ScoresOp::create(e.b, type, left, right, spans, /*mask=*/nullptr,
                                         /*column_spans=*/nullptr, shape, e.b.getF32FloatAttr(1),
                                         /*zero_masked=*/e.b.getUnitAttr());
  return loadPairs(e, {e.place(scores, OpKind::Attention), layout.axes()}, shape, e.getPath()) *
         (queryScale * keyScale);
}

Term softmaxOverKeys(Emitter &e, Term term, ArrayRef<Axis> dim) {
  SmallVector<Term> loads = findPairLoads(term);
  auto isScores = [&](Term load) {
    std::optional<Axes> axes = getPlainAxes(load);
    return axes && load->source->value.getDefiningOp<graph::ScoresOp>() &&
           ArrayRef(*axes).take_back(dim.size()) == dim &&
           e.count(dim) == load->source->heads.getLength();
  };
  auto *found = llvm::find_if(loads, isScores);
  if (found == loads.end() || !without(term->axes, (*found)->axes).empty())
    return nullptr;
  const Source &source = *(*found)->source;
  Axes all = (*found)->axes, queries = e.getRowAxes({source.value, all});
  Axes heads = without(all, join(queries, dim));
  if (e.count(heads) != source.heads.getCount())
    return nullptr;

  // The patches of an image may have two axes.
  Extent extent = dim.size() == 1 ? dim[0].extent : Extent{Extent::Static, e.count(dim)};
  Pairs pairs{e.terms.createAxis(extent), e.terms.createAxis(extent)};
  auto merge = [&](Term one) {
    return indexDim(indexDim(one, queries, e.terms.index(pairs.query)), dim,
                    e.terms.index(pairs.key));
  };
  Term product = merge(*found);
  term = merge(term);
  Visibility visibility = findVisibility(e, term, pairs);
  auto [formula, scale] = splitScale(simplifyWithin(e, e.unmask(term), pairs, visibility));
  if (formula != product)
    formula = formula * std::exchange(scale, 1);

  GraphBuilder &b = e.b;
  auto place = [&](Value value) { return e.place(value, OpKind::Attention, source.path); };
  auto masked = cast<graph::ScoresOp>(b.clone(*source.value.getDefiningOp()));
  masked.setHeadsAttr(graph::HeadsAttr::get(b.getContext(), e.count(heads), source.heads.getSize(),
                                            e.count(dim), visibility.isCausal, visibility.window,
                                            /*group=*/1));
  masked.setScaleAttr(b.getF32FloatAttr(static_cast<float>(scale)));
  masked.setZeroMasked(false);
  Value scores = place(masked);
  if (formula != product) {
    // A hidden key must still score more than one that does not exist, and a finite score more than
    // an infinite one.
    constexpr double least = graph::ScoresOp::maskedScore / 16;
    formula = where(equal(formula, -infinity), 2 * least, maximum(formula, least));
    PairOperands parts(e, formula, pairs, heads);
    llvm::erase(parts.operands, product);
    SmallVector<Value> inputs{scores};
    for (Term operand : parts.operands)
      inputs.push_back(parts.store(operand));
    parts.operands.insert(parts.operands.begin(), product);
    scores = place(graph::modifyScores(
        b, inputs, [&](ArrayRef<Expr> x) { return e.compute(parts.formula, parts.operands, x); }));
  }
  Term weights = loadPairs(e, {place(graph::SoftmaxOp::create(b, scores)), all}, masked.getHeads(),
                           source.path);
  weights->source->atPadding = 0;
  return weights;
}

Term multiplyByValues(Emitter &e, Term weights, Term values, ArrayRef<Axis> summed) {
  SmallVector<Term> loads = findPairLoads(weights);
  Axes queries = without(lengthsOf(weights->axes), summed);
  if (lengthsOf(summed).empty()) {
    // Nothing but their origin tells these weights from any other square matrix.
    if (loads.empty() || !getPlainAxes(loads[0]) || !lengthsOf(weights->axes).empty())
      return nullptr;
    queries = e.getRowAxes({loads[0]->source->value, loads[0]->axes});
    if (e.count(queries) != e.count(summed) || !within(queries, values->axes).empty())
      return nullptr;
  } else {
    if (summed.size() != 1 || queries.size() != 1 || values->uses(queries[0]))
      return nullptr;
    if (!getValueAtPadding(weights * values, summed[0]).isNegligible())
      e.notePadding("attends to the padding");
    else
      e.findings.usesMask |= weights->hasMask;
  }
  Term shown = e.unmask(weights);
  bool isFormula = lengthsOf(shown->axes).size() > 1 && loads.empty();
  Stored stored = isFormula ? storePairs(e, shown, summed) : e.store(shown);
  Axes keys = within(stored.axes, summed), heads = without(stored.axes, join(queries, keys));
  Axes features = without(values->axes, join(heads, summed));
  if (keys.size() != summed.size())
    return nullptr;
  const Source *source = getPlainAxes(weights) && !loads.empty() ? weights->source : nullptr;
  Visibility visibility;
  if (source && ArrayRef(stored.axes).take_back(keys.size()) == ArrayRef(keys))
    visibility = {source->heads.getCausal(), source->heads.getWindow()};

  Layout layout{Layout::Sequences, queries, {join(heads, features)}};
  RankedTensorType type = e.getType(layout);
  Value left = e.arrange(stored, {Layout::Sequences, queries, {heads, keys}});
  Value right = storeHeads(e, values, keys, heads, features);
  Value spans = e.describeSpace(graph::getRows(type), PortRole::SpaceSpans);
  Value result = graph::PvOp::create(e.b, type, left, right, spans, /*column_spans=*/nullptr,
                                     getHeads(e, heads, features, keys, visibility),
                                     e.b.getF32FloatAttr(1), /*transposed=*/nullptr);
  return e.load({e.place(result, OpKind::Attention, source ? source->path : ""), layout.axes()});
}

Term reduceOverKeys(Emitter &e, Term term, graph::Reduction function, Axis key) {
  Stored stored = getPlainAxes(term) ? e.store(term) : storePairs(e, term, key);
  Axes queries = without(lengthsOf(term->axes), key),
       heads = without(stored.axes, join(queries, key));
  Value pairs = e.arrange(stored, {Layout::Sequences, queries, {heads, {key}}});
  Value length = e.store(e.terms.size(key.extent, Op::Count), {Layout::Sequences, queries});
  bool isSum = function == graph::Reduction::Sum;
  Value result =
      (isSum ? graph::sumLast : graph::maxLast)(e.b, {pairs, length}, [&](ArrayRef<Expr> x) {
        Expr column = graph::getIndex(x[0], 2).convert(e.b.getF32Type());
        return select(column < x[1], x[0], isSum ? 0.0 : -infinity);
      });
  return e.load({result, join(queries, heads)});
}

} // namespace kiln::aten
