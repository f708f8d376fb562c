// The ATen ops that reduce dimensions, and the norms.

#include "compiler/import/Call.h"
#include "compiler/import/Idioms.h"
#include "compiler/import/Reductions.h"

namespace kiln::aten {
namespace {

/// The rule of an op that takes `dim` and `keepdim`. Without a dimension it reduces all.
Rule reduction(Term (*reduce)(Call &, Term, ArrayRef<Axis>)) {
  return {Rule::Formula, [reduce](Call &c) {
            Tensor x = c.self(), result = x;
            auto chosen =
                llvm::map_to_vector(c.integers("dim"), [&](int64_t one) { return x.wrap(one); });
            Axes axes;
            for (int64_t dimension = x.rank(); dimension-- > 0;) {
              if (!chosen.empty() && !llvm::is_contained(chosen, dimension))
                continue;
              axes = join(x.dims[dimension], axes);
              result.dims[dimension].clear();
              if (!c.flag("keepdim"))
                result.dims.erase(result.dims.begin() + dimension);
            }
            return result.with(reduce(c, x.term, axes));
          }};
}

Term sum(Call &c, Term x, ArrayRef<Axis> axes) {
  Term total = sumOver(c.e, x, axes);
  // A sum over a length is computed from the mean.
  return c.resultType == pef::OperandType::Float || total->isKnown ? total : roundDown(total + 0.5);
}

Term greatest(Call &c, Term x, ArrayRef<Axis> axes) { return maxOver(c.e, x, axes); }
Term least(Call &c, Term x, ArrayRef<Axis> axes) { return maxOver(c.e, x * -1, axes) * -1; }

/// The first index of the maximum.
Term findGreatest(Call &c, Term x, ArrayRef<Axis> axes) {
  Term isGreatest = equal(x, maxOver(c.e, x, axes));
  return least(c, where(isGreatest, c.terms.index(axes), 1e9), axes);
}

Term findLeast(Call &c, Term x, ArrayRef<Axis> axes) { return findGreatest(c, x * -1, axes); }

/// `max` and `min` also give the indices, if they take a dimension.
Rule withIndices(const Rule &values, const Rule &indices) {
  return {Rule::Formula, [=](Call &c) {
            Results results = values.apply(c);
            if (c.node.results.size() > 1)
              results.append(indices.apply(c));
            return results;
          }};
}

Term variance(Call &c, Term x, ArrayRef<Axis> axes) {
  Term centered = x - meanOver(c.e, x, axes);
  double correction = c.number("correction", c.number("unbiased", 1));
  return sumOver(c.e, centered * centered, axes) / (toTerm(c.terms, getSize(axes)) - correction);
}

/// Like PyTorch's, its gradient at zero is zero.
Term vectorNorm(Call &c, Term x, ArrayRef<Axis> axes) {
  double order = c.number("ord", c.number("p", 2));
  if (order != 1 && order != 2)
    throw badInput("Kiln has only the norms of order 1 and 2");
  if (order == 1)
    return sumOver(c.e, absolute(x), axes);
  return squareRoot(maximum(sumOver(c.e, x * x, axes), std::numeric_limits<float>::min()));
}

Term logSumExp(Call &c, Term x, ArrayRef<Axis> axes) {
  Term shift = maxOver(c.e, x, axes);
  return shift + logarithm(sumOver(c.e, exponential(x - shift), axes));
}

/// The rule of an op that works along `dim` and keeps the shape.
Rule along(Term (*compute)(Call &, Term, ArrayRef<Axis>)) {
  return {Rule::Layer, [compute](Call &c) {
            Tensor x = c.self();
            return x.with(compute(c, x.term, x.dims[x.wrap(c.integer("dim"))]));
          }};
}

Term standardize(Call &c, Term x, ArrayRef<Axis> axes, double epsilon, bool isCentered) {
  Term centered = isCentered ? x - meanOver(c.e, x, axes) : x;
  return centered / squareRoot(meanOver(c.e, centered * centered, axes) + epsilon);
}

Tensor normalizeLastDims(Call &c, bool isCentered) {
  SmallVector<Tensor> all = broadcast({c.self(), c.tensor("weight", 1), c.tensor("bias", 0)});
  Norm norm{all[0].term, all[1].term, all[2].term};
  for (const Axes &dim : ArrayRef(all[0].dims).take_back(c.sizes("normalized_shape").size()))
    llvm::append_range(norm.axes, dim);
  norm.epsilon = c.number("eps", isCentered ? 1e-5 : std::numeric_limits<float>::epsilon());
  norm.isCentered = isCentered;
  if (llvm::all_of(norm.axes, std::mem_fn(&Axis::isStatic)) && !isPerSequence(norm.weight) &&
      !isPerSequence(norm.bias) && (isCentered || norm.bias->is(0)))
    return all[0].with(c.e.load(storeNorm(c.e, norm)));
  return all[0].with(standardize(c, norm.input, norm.axes, norm.epsilon, isCentered) * norm.weight +
                     norm.bias);
}

/// Tensors that have an element for each channel of the first, which is its second dimension.
SmallVector<Tensor> alignChannels(SmallVector<Tensor> tensors) {
  tensors[0].wrap(1);
  for (Tensor &tensor : llvm::drop_begin(tensors))
    tensor.dims.resize(tensors[0].dims.size() - 1);
  return broadcast(tensors);
}

Tensor normalizeGroups(Call &c) {
  Tensor x = c.self();
  auto sizes = llvm::map_to_vector(x.dims, [](const Axes &dim) { return getSize(dim); });
  SmallVector<Size> grouped = sizes;
  grouped[x.wrap(1)] = {-1};
  grouped.insert(grouped.begin() + 1, {c.integer("num_groups")});
  x = reshape(x, grouped);
  x.term = standardize(c, x.term, without(x.axes(), join(x.dims[0], x.dims[1])),
                       c.number("eps", 1e-5), /*isCentered=*/true);
  SmallVector<Tensor> all =
      alignChannels({reshape(x, sizes), c.tensor("weight", 1), c.tensor("bias", 0)});
  return all[0].with(all[0].term * all[1].term + all[2].term);
}

Tensor normalizeByRunningMoments(Call &c) {
  if (c.flag("training"))
    throw mixesSequences();
  // Only training uses it.
  c.has("momentum");
  SmallVector<Tensor> all =
      alignChannels({c.self(), c.tensor("running_mean"), c.tensor("running_var"),
                     c.tensor("weight", 1), c.tensor("bias", 0)});
  Term standard = (all[0].term - all[1].term) / squareRoot(all[2].term + c.number("eps"));
  return all[0].with(standard * all[3].term + all[4].term);
}

} // namespace

void addReductionRules(Rules &rules) {
  using Reduced = ArrayRef<Axis>;
  rules.add("sum", reduction(sum));
  rules.add("mean",
            reduction([](Call &c, Term x, Reduced axes) { return meanOver(c.e, x, axes); }));
  rules.add("amax", reduction(greatest));
  rules.add("amin", reduction(least));
  rules.add("argmax", reduction(findGreatest));
  rules.add("argmin", reduction(findLeast));
  rules.add("max", withIndices(reduction(greatest), reduction(findGreatest)));
  rules.add("min", withIndices(reduction(least), reduction(findLeast)));
  rules.add("any", reduction([](Call &c, Term x, Reduced axes) {
              return less(0, sumOver(c.e, negate(negate(x)), axes));
            }));
  rules.add("all", reduction([](Call &c, Term x, Reduced axes) {
              return equal(sumOver(c.e, negate(x), axes), 0);
            }));
  rules.add("var", reduction(variance));
  rules.add("std", reduction([](Call &c, Term x, Reduced axes) {
              return squareRoot(variance(c, x, axes));
            }));
  rules.add("linalg_vector_norm norm", reduction(vectorNorm));
  rules.add("logsumexp", reduction(logSumExp));
  rules.add("cumsum",
            along([](Call &c, Term x, Reduced dim) { return cumulativeSum(c.e, x, dim); }));
  rules.add("softmax _softmax",
            along([](Call &c, Term x, Reduced dim) { return softmax(c.e, x, dim); }));
  rules.add("log_softmax _log_softmax",
            along([](Call &c, Term x, Reduced dim) { return x - logSumExp(c, x, dim); }));
  rules.add("layer_norm native_layer_norm",
            {Rule::Layer, [](Call &c) { return normalizeLastDims(c, /*isCentered=*/true); }});
  rules.add("rms_norm",
            {Rule::Layer, [](Call &c) { return normalizeLastDims(c, /*isCentered=*/false); }});
  rules.add("group_norm", {Rule::Layer, normalizeGroups});
  rules.add("batch_norm _native_batch_norm_legit_no_training",
            {Rule::Formula, normalizeByRunningMoments});
  rules.add("_weight_norm",
            {Rule::Layer, [](Call &c) {
               SmallVector<Tensor> all = broadcast({c.self(), c.tensor("g")});
               Tensor &v = all[0];
               int64_t kept = c.integer("dim", 0);
               Axes axes = without(v.axes(), kept == -1 ? Axes() : v.dims[v.wrap(kept)]);
               return v.with(v.term *
                             (all[1].term / squareRoot(sumOver(c.e, v.term * v.term, axes))));
             }});
}

} // namespace kiln::aten
