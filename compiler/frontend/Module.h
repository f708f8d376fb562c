// The vocabulary in which models are written: PyTorch's layers, each at its module path.
#pragma once

#include "compiler/frontend/Config.h"
#include "compiler/frontend/GraphBuilder.h"

namespace kiln {

using mlir::Value;

/// The number of features that each row has.
int64_t getWidth(Value rows);
/// The type with these fp32 features for each row of `model`.
mlir::RankedTensorType withFeatures(Value model, llvm::ArrayRef<int64_t> features);

struct EmbeddingTable {
  int64_t rows = 0;
  int64_t width = 0;
  /// The row that is initialized to zeros and gets no gradient, or -1 for none.
  int64_t paddingRow = -1;
  pef::Initializer initializer = pef::Initializer::Normal;
};

struct SelfAttention {
  int64_t heads = 0;
  bool isCausal = false;
  double dropout = 0;
  /// The greatest distance from a query to its keys, if there is one.
  std::optional<int64_t> window;
  /// The factor of Q·Kᵀ, if it is not one over the square root of the head size.
  std::optional<double> scale;
};

/// Each token's cosine and sine for each pair of a head's features.
struct RotaryAngles {
  Value cosines, sines;
};

/// A normal distribution that is cut off at `cutoff` deviations.
struct TruncatedNormal {
  double deviation, cutoff;
};

/// The distance from each key to each query, and the bucket of each distance.
struct DistanceBuckets {
  Value distances, buckets;
};

/// What is added to attention's scores: a term for each query or key, head and bucket. Either may
/// be null.
struct RelativeTerms {
  DistanceBuckets at;
  Value ofQuery, ofKey;
};

struct RmsNorm {
  double epsilon = 0;
  /// What is added to the weight, which starts at one minus this.
  float offset = 0;
};

/// A place in the model's tree. `module["dense"].linear(x, n)` adds the layer of that name.
class Module {
public:
  /// The model itself. Its parameters are the head's, which a checkpoint may lack.
  explicit Module(GraphBuilder &builder) : b(builder) {}

  Module operator[](llvm::StringRef name) const;
  /// The child that holds the pretrained encoder.
  Module base(llvm::StringRef name) const;
  /// A pretrained child whose tensors lie in a directory of that name inside the checkpoint.
  Module storedApart(llvm::StringRef name) const;
  /// A child that is one of the layers that --ckpt_ratio counts.
  Module layer(int64_t index) const;

  /// This module, whose parameters `save_pretrained` writes under the path of `former`.
  Module storedAs(const Module &former) const;

  /// This module and its children, whose random weights have this distribution.
  Module initializedFrom(TruncatedNormal distribution) const;

  GraphBuilder &builder() const;
  const std::string &getPath() const { return path; }

  /// A parameter of this module. `view` is the shape that its ops see, if that is not `shape`.
  Value parameter(llvm::StringRef name, std::vector<int64_t> shape, pef::Initializer initializer,
                  llvm::ArrayRef<int64_t> view = {}) const;

  /// Looks up the values of the token input `port`.
  Value embedding(llvm::StringRef port, const EmbeddingTable &table) const;
  Value embedding(Value indices, const EmbeddingTable &table) const;
  Value linear(Value input, int64_t features, bool hasBias = true) const;
  /// A linear layer with parameters of other modules. The bias may be null.
  Value linear(Value input, Value weight, Value bias) const;
  /// The parameter `embedding`, or if the model is untied a weight of its own with that shape.
  Value tiedWeight(llvm::StringRef embedding) const;
  /// A linear layer with that weight, whose bias is tied to `biasOwner`'s.
  Value tiedLinear(Value input, llvm::StringRef embedding, const Module &biasOwner) const;
  Value layerNorm(Value input, double epsilon, bool hasBias = true) const;
  /// Normalizes each `size` features, which by default are the whole row.
  Value rmsNorm(Value input, RmsNorm form, std::optional<int64_t> size = {}) const;
  Value activation(Value input, graph::Activation function) const;
  Value dropout(Value input, double rate) const;
  Value add(Value lhs, Value rhs) const;
  /// activation(first half of the features) · second half, as in GeGLU.
  Value gatedActivation(Value input, graph::Activation function) const;
  /// act_fn(gate_proj(input)) · up_proj(input), which have no bias.
  Value gatedProjection(Value input, int64_t features, graph::Activation function) const;
  Value scale(Value input, double factor) const;

  RotaryAngles rotaryAngles(int64_t headSize, RotaryFrequencies frequencies) const;
  /// Rotates every head.
  Value rotate(Value input, RotaryAngles angles) const;
  /// Attention on queries, keys and values that lie side by side. The first two are rotated.
  Value rotaryAttention(Value stacked, RotaryAngles angles, const SelfAttention &form) const;
  /// As the model is written: Q·Kᵀ, softmax, dropout and P·V, over the padded batch. Keys and
  /// values may have fewer heads than the queries.
  Value attention(Value query, Value key, Value value, const SelfAttention &form,
                  RelativeTerms terms = {}) const;
  /// `getBucket` takes the query's position minus the key's, and is constant beyond ±`reach`.
  DistanceBuckets distanceBuckets(int64_t heads, int64_t reach,
                                  llvm::function_ref<int64_t(int64_t)> getBucket) const;
  /// Terms that are the same for all rows: the weight of an embedding of `buckets` x `heads`.
  Value learnedTerms(int64_t buckets, int64_t heads) const;
  /// The weight of an embedding, as rows that layers can take.
  Value embeddingRows(int64_t count, int64_t width) const;
  /// For each token, the span of buckets that it reaches as a query, or as a key.
  Value reachedBuckets(DistanceBuckets at, bool isOfKey) const;
  /// Terms that are each head's scaled dot products with the `reached` rows of `table`, which has
  /// one for each bucket.
  Value dotTerms(Value input, Value table, Value reached, const SelfAttention &form) const;
  /// A convolution over the tokens that keeps their number and their width. `taps` is odd.
  Value convolution(Value input, int64_t taps) const;

  /// The rows at `indices`.
  Value select(Value input, Value indices) const;
  /// Each sequence's first row, such as that of [CLS].
  Value firstRows(Value input) const;
  /// Each sequence's last row whose token is not `skippedId`, or else its first.
  Value lastRows(Value input, int64_t skippedId = -1) const;
  Value pool(Value input, graph::Pooling function) const;
  /// Scales each row to a length of one.
  Value normalize(Value input) const;

  graph::CrossEntropyOp crossEntropy(Value logits, Value labels, Value weights) const;
  Value penalty(graph::Penalty function, Value logits, Value targets, Value weights) const;

private:
  /// The parameter `bias`, or zeros.
  Value biasOrZeros(int64_t features, bool hasBias) const;
  Value multiply(Value lhs, Value rhs) const;
  /// Splits the features into equal parts, like `torch.chunk`.
  llvm::SmallVector<Value> chunk(Value input, int64_t parts, OpKind site) const;
  /// Returns null if dropout is off or its rate is zero.
  graph::DropoutOp createDropout(Value input, double rate) const;
  pef::ParameterT describe(llvm::StringRef name, std::vector<int64_t> shape,
                           pef::Initializer initializer) const;

  GraphBuilder &b;
  std::string path, formerPath;
  /// The start of `path` that is a directory of the checkpoint, or empty.
  std::string directory;
  bool isInHead = true;
  std::optional<TruncatedNormal> distribution;
};

} // namespace kiln
