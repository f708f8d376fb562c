// The ATen ops for images and audio, each as a product with windows of its input or with a
// constant.

#include "compiler/import/Call.h"
#include "compiler/import/Reductions.h"

#include <numbers>

namespace kiln::aten {
namespace {

/// A list with an item for each spatial dimension, which may be given as one.
SmallVector<int64_t> getPerDim(Call &c, llvm::StringRef name, size_t count, int64_t otherwise) {
  SmallVector<int64_t> values = c.integers(name);
  values.resize(count, values.empty() ? otherwise : values.back());
  constexpr int64_t limit = 1 << 20;
  if (llvm::any_of(values, [&](int64_t value) { return value < otherwise || value > limit; }))
    throw badInput("its `{}` is out of range", name.str());
  return values;
}

/// Replaces the last dimensions with the positions of a sliding window, and appends the window's
/// own.
Tensor slideWindow(Call &c, Tensor x, ArrayRef<int64_t> window,
                   std::optional<double> poolFill = {}) {
  size_t count = window.size();
  std::string mode = c.text("padding");
  SmallVector<int64_t> strides = getPerDim(c, "stride", count, 1);
  if (poolFill && c.integers("stride").empty())
    strides.assign(window.begin(), window.end());
  SmallVector<int64_t> dilations = getPerDim(c, "dilation", count, 1);
  SmallVector<int64_t> padding =
      mode.empty() ? getPerDim(c, "padding", count, 0) : SmallVector<int64_t>(count);
  int64_t first = x.wrap(-std::ssize(window));
  x.term = x.term->isKnown ? x.term : c.e.realize(x.term);
  // The padding does not matter if it is what the op itself would put there.
  Op end =
      x.term->source && x.term->source->atPadding == poolFill.value_or(0) ? Op::Count : Op::Size;
  Term isInside = c.terms.literal(1);
  for (size_t i = 0; i < count; ++i) {
    Axes dim = x.dims[first + i];
    int64_t reach = dilations[i] * (window[i] - 1), added = mode == "same" ? reach : 2 * padding[i];
    Term size = toTerm(c.terms, getSize(dim));
    Axes places = createDim(c.terms, toSize(quotient(size + (added - reach - 1), strides[i]) + 1));
    Axes taps = createDim(c.terms, {window[i]});
    Term index =
        c.terms.index(places) * strides[i] + c.terms.index(taps) * dilations[i] - added / 2;
    x.term = indexDim(x.term, dim, index);
    if (added > 0)
      isInside = both(both(isInside, negate(less(index, 0))),
                      less(index, dim.size() == 1 ? c.terms.size(dim[0].extent, end) : size));
    x.dims[first + i] = places;
    x.dims.push_back(taps);
  }
  return x.with(where(isInside, x.term, poolFill.value_or(0)));
}

/// Splits a dimension into `groups` and the rest.
Tensor splitGroups(const Tensor &x, int64_t dimension, int64_t groups) {
  auto sizes = llvm::map_to_vector(x.dims, [](const Axes &dim) { return getSize(dim); });
  sizes[x.wrap(dimension)] = {-1};
  sizes.insert(sizes.begin() + dimension, {groups});
  return reshape(x, sizes);
}

Tensor convolve(Call &c) {
  Tensor x = c.self(), weight = c.tensor("weight");
  // Only a transposed convolution uses it.
  c.has("output_padding");
  if (c.flag("transposed") || x.rank() != weight.rank() || x.rank() < 3)
    throw badInput("Kiln has it only with a batch dimension, and not transposed");
  auto window = llvm::map_to_vector(llvm::drop_begin(weight.dims, 2),
                                    [&](const Axes &dim) { return c.e.count(dim); });
  int64_t groups = c.integer("groups", 1);
  // The operands become [batch, group, outputs, inputs, places..., taps...].
  x = unsqueeze(splitGroups(slideWindow(c, x, window), 1, groups), 2);
  weight = splitGroups(weight, 0, groups);
  weight.dims.insert(weight.dims.begin() + 3, window.size(), Axes());
  Tensor bias = c.has("bias") ? splitGroups(c.tensor("bias"), 0, groups) : c.tensor("bias", 0);
  bias.dims.resize(weight.dims.size());
  SmallVector<Tensor> aligned = broadcast({x, weight, bias});
  ArrayRef<Axes> dims = aligned[0].dims;
  Tensor result{{dims[0], join(dims[1], dims[2])}};
  llvm::append_range(result.dims, dims.slice(4, window.size()));
  Axes summed = join(without(aligned[0].axes(), join(result.axes(), dims[3])), dims[3]);
  return result.with(contract(c.e, aligned[0].term, aligned[1].term, summed,
                              c.has("bias") ? aligned[2].term : nullptr));
}

/// `torch.nn.functional.unfold`
Tensor unfold(Call &c) {
  Tensor x = slideWindow(c, c.self(), getPerDim(c, "kernel_size", 2, 1));
  if (x.rank() != 6)
    throw badInput("Kiln has it only with a batch dimension");
  return {{x.dims[0], join(x.dims[1], join(x.dims[4], x.dims[5])), join(x.dims[2], x.dims[3])},
          x.term};
}

Tensor pool(Call &c, size_t rank, bool isMax) {
  if (c.flag("ceil_mode"))
    throw badInput("Kiln does not support its argument `ceil_mode`");
  SmallVector<int64_t> window = getPerDim(c, "kernel_size", rank, 1);
  auto reduceWindows = [&](const Tensor &x) {
    Tensor result = slideWindow(c, x, window, isMax ? -infinity : 0);
    Axes taps;
    for (size_t i = 0; i < rank; ++i)
      taps = join(result.dims.pop_back_val(), taps);
    return result.with(isMax ? maxOver(c.e, result.term, taps) : meanOver(c.e, result.term, taps));
  };
  Tensor x = c.self(), pooled = reduceWindows(x);
  if (isMax || c.flag("count_include_pad", true))
    return pooled;
  SmallVector<Tensor> aligned = broadcast({pooled, reduceWindows(x.with(c.terms.literal(1)))});
  return aligned[0].with(aligned[0].term / aligned[1].term);
}

/// Each new size must divide the old one.
Tensor poolToSize(Call &c) {
  Tensor x = c.self();
  SmallVector<Size> given = c.sizes("output_size");
  for (auto [i, size] : llvm::enumerate(given)) {
    int64_t dimension = x.wrap(static_cast<int64_t>(i) - std::ssize(given));
    x = splitGroups(x, dimension, size.symbols.empty() ? size.factor : 0);
    x.term = meanOver(c.e, x.term, x.dims[dimension + 1]);
    x.dims.erase(x.dims.begin() + dimension + 1);
  }
  return x;
}

/// Keys' cubic convolution kernel, with PyTorch's parameter.
double weighCubic(double distance) {
  constexpr double a = -0.75;
  double x = std::abs(distance);
  return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
}

/// The weight of each of `from` pixels in each of `to`.
std::vector<float> weighPixels(int64_t from, int64_t to, double scale, bool alignsCorners,
                               bool isCubic) {
  std::vector<float> weights(from * to);
  for (int64_t pixel = 0; pixel < to; ++pixel) {
    double place = alignsCorners
                       ? static_cast<double>(pixel * (from - 1)) / std::max<double>(to - 1, 1)
                       : (static_cast<double>(pixel) + 0.5) * scale - 0.5;
    auto below = static_cast<int64_t>(std::floor(std::clamp<double>(place, -1, from)));
    for (int64_t tap = below - isCubic; tap <= below + 1 + isCubic; ++tap) {
      double distance = place - static_cast<double>(tap);
      weights[pixel * from + std::clamp<int64_t>(tap, 0, from - 1)] +=
          static_cast<float>(isCubic ? weighCubic(distance) : 1 - std::abs(distance));
    }
  }
  return weights;
}

Tensor interpolate(Call &c, bool isCubic) {
  constexpr double maxSide = 4096;
  Tensor x = c.self();
  bool hasSize = c.has("output_size"), alignsCorners = c.flag("align_corners");
  SmallVector<Tensor> given = c.tensors(hasSize ? "output_size" : "scale_factors");
  for (auto [i, item] : llvm::enumerate(given)) {
    Axes &dim = x.dims[x.wrap(static_cast<int64_t>(i) - std::ssize(given))];
    auto from = static_cast<double>(c.e.count(dim));
    double number = item.term && item.term->op == Op::Literal ? item.term->literal : 0;
    double to = hasSize ? number : std::floor(from * number);
    if (!llvm::all_of(dim, std::mem_fn(&Axis::isStatic)) || !(std::min(from, to) >= 1) ||
        std::max(from, to) > maxSide)
      throw badInput("Kiln has it only for static sizes of up to {}", maxSide);
    Axes resized = createDim(c.terms, {static_cast<int64_t>(to)});
    Term weights =
        c.e.createTable(weighPixels(c.e.count(dim), c.e.count(resized),
                                    hasSize ? from / to : 1 / number, alignsCorners, isCubic),
                        join(resized, dim));
    x.term = contract(c.e, x.term, weights, dim);
    dim = resized;
  }
  return x;
}

/// The real part of a Fourier transform, which is all that the importer lets a model read of it.
Tensor transform(Call &c) {
  Tensor x = c.self();
  Term real = x.term, imaginary;
  SmallVector<int64_t> dimensions = c.integers("dim");
  if (dimensions.empty())
    throw badInput("Kiln has only the form of this op that takes `dim`");
  for (int64_t dimension : llvm::reverse(dimensions)) {
    Axes &dim = x.dims[x.wrap(dimension)], frequencies = createDim(c.terms, getSize(dim));
    Term size = toTerm(c.terms, getSize(dim));
    Term turns = c.terms.index(frequencies) * c.terms.index(dim) % size / size;
    auto project = [&](Term part, Op wave) {
      return part ? contract(c.e, part, apply(wave, {turns * (-2 * std::numbers::pi)}), dim)
                  : c.terms.literal(0);
    };
    std::tie(real, imaginary) = std::pair(project(real, Op::Cos) - project(imaginary, Op::Sin),
                                          project(real, Op::Sin) + project(imaginary, Op::Cos));
    dim = frequencies;
  }
  return x.with(real);
}

} // namespace

void addSignalRules(Rules &rules) {
  rules.add("conv1d conv2d conv3d convolution", {Rule::Layer, convolve});
  for (size_t rank : {1, 2}) {
    rules.add(fmt::format("max_pool{0}d max_pool{0}d_with_indices", rank),
              {Rule::Layer, [rank](Call &c) { return pool(c, rank, /*isMax=*/true); }});
    rules.add(fmt::format("avg_pool{}d", rank),
              {Rule::Layer, [rank](Call &c) { return pool(c, rank, /*isMax=*/false); }});
  }
  rules.add("adaptive_avg_pool1d adaptive_avg_pool2d", {Rule::Layer, poolToSize});
  rules.add("im2col", {Rule::Layer, unfold});
  rules.add("upsample_bicubic2d", {Rule::Layer, [](Call &c) { return interpolate(c, true); }});
  rules.add("upsample_bilinear2d upsample_linear1d",
            {Rule::Layer, [](Call &c) { return interpolate(c, /*isCubic=*/false); }});
  rules.add("fft_fftn fft_fft2", {Rule::Layer, transform});
}

} // namespace kiln::aten
