// The ATen ops that make a tensor from sizes and numbers.

#include "compiler/import/Call.h"

namespace kiln::aten {
namespace {

Tensor fill(Call &c, ArrayRef<Size> sizes, Term value) {
  return {llvm::map_to_vector<0>(sizes, [&](const Size &size) { return createDim(c.terms, size); }),
          value};
}

Term getFillValue(Call &c, std::optional<double> value) {
  if (value)
    return c.terms.literal(*value);
  Term given = c.tensor("fill_value").term;
  if (!given->axes.empty())
    throw badInput("its `fill_value` is not a number");
  return c.resultType == pef::OperandType::Boolean ? negate(equal(given, 0)) : given;
}

/// Adds `name`, `new_name` and `name_like`.
void addFamily(Rules &rules, const std::string &name, std::optional<double> value) {
  rules.add(name + " new_" + name, {Rule::Shape, [value](Call &c) {
                                      // This operand only gives the type and the device.
                                      c.has("self");
                                      return fill(c, c.sizes("size"), getFillValue(c, value));
                                    }});
  rules.add(name + "_like",
            {Rule::Shape, [value](Call &c) { return c.self().with(getFillValue(c, value)); }});
}

Tensor countUp(Call &c) {
  Term start = c.tensor("start", 0).term;
  double step = c.number("step", 1);
  Term span = collectSizes((c.tensor("end").term - start) * (step < 0 ? -1 : 1));
  Term count = span->op == Op::Literal ? c.terms.literal(std::ceil(span->literal / std::abs(step)))
                                       : quotient(span + (std::abs(step) - 1), std::abs(step));
  Axes dim = createDim(c.terms, toSize(count));
  return {{dim}, c.terms.index(dim) * step + collectSizes(start)};
}

Tensor keepTriangle(Call &c, bool isUpper) {
  Tensor x = c.self();
  Term above = c.terms.index(x.dims[x.wrap(-1)]) - c.terms.index(x.dims[x.wrap(-2)]);
  Term diagonal = collectSizes(c.tensor("diagonal", 0).term);
  return x.with(where(isUpper ? less(above, diagonal) : less(diagonal, above), 0, x.term));
}

Results makeGrids(Call &c) {
  SmallVector<Tensor> lines = c.tensors("tensors");
  bool isCartesian = c.text("indexing") == "xy" && lines.size() > 1;
  for (auto [index, line] : llvm::enumerate(lines)) {
    if (line.rank() != 1 || lines.size() > maxRank)
      throw badInput("Kiln has it only for vectors");
    line.dims.resize(lines.size() - (isCartesian && index < 2 ? 1 - index : index));
  }
  Results grids;
  grids.append(broadcast(lines));
  return grids;
}

} // namespace

void addFactoryRules(Rules &rules) {
  addFamily(rules, "zeros", 0);
  addFamily(rules, "empty", 0);
  addFamily(rules, "ones", 1);
  addFamily(rules, "full", std::nullopt);
  rules.add("scalar_tensor", {Rule::Shape, [](Call &c) { return c.self(); }});
  rules.add("arange", {Rule::Shape, countUp});
  rules.add("linspace", {Rule::Shape, [](Call &c) {
                           Term start = c.tensor("start").term, steps = c.tensor("steps").term;
                           Axes dim = createDim(c.terms, toSize(steps));
                           Term step = (c.tensor("end").term - start) / maximum(steps - 1, 1);
                           return Tensor{{dim}, start + c.terms.index(dim) * step};
                         }});
  rules.add("eye", {Rule::Shape, [](Call &c) {
                      Tensor x = fill(
                          c, {c.sizes("n").front(), c.sizes(c.has("m") ? "m" : "n").front()}, {});
                      return x.with(equal(c.terms.index(x.dims[0]), c.terms.index(x.dims[1])));
                    }});
  rules.add("meshgrid", {Rule::Formula, makeGrids});
  rules.add("item _local_scalar_dense",
            {Rule::Formula, [](Call &c) { return reshape(c.self(), {}); }});
  rules.add("triu", {Rule::Formula, [](Call &c) { return keepTriangle(c, /*isUpper=*/true); }});
  rules.add("tril", {Rule::Formula, [](Call &c) { return keepTriangle(c, /*isUpper=*/false); }});
  rules.add("sym_size",
            {Rule::Shape, [](Call &c) {
               Tensor x = c.self();
               return Tensor{{}, toTerm(c.terms, getSize(x.dims[x.wrap(c.integer("dim"))]))};
             }});
  rules.add("sym_numel", {Rule::Shape, [](Call &c) {
                            return Tensor{{}, toTerm(c.terms, getSize(c.self().axes()))};
                          }});
}

} // namespace kiln::aten
