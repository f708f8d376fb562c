// The decisions of one compile, resolved from defaults, flags and decision files.
//
//   DecisionFiles files(settings);                    // before any slow work
//   Decisions decisions = files.resolve(outline);
//   decisions.at(path, OpKind::Linear).tile.resolve(chosen, "the target");
//   program.provenance = recordProvenance(decisions);
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

namespace pef {
struct ProvenanceT;
} // namespace pef

enum class Phase { Train, Inference };

enum class Precision { Fp32, Bf16, Fp16, Tf32, Int8, Int16 };
inline constexpr std::array precisionNames{"fp32", "bf16", "fp16", "tf32", "int8", "int16"};

enum class OpKind {
  Embedding,
  Linear,
  LayerNorm,
  Attention,
  Activation,
  Dropout,
  Add,
  Loss,
  Parameter
};

/// As a rule's `op` spells it: "layer_norm".
std::string_view nameOf(OpKind kind);
std::optional<OpKind> opKindNamed(std::string_view name);

/// A setting's value, and what chose it.
template <typename T>
struct Decision {
  T value{};
  /// "default", a flag such as "-O0", "file:line", or the compiler's reason for its own choice.
  std::string origin;
  /// A decision file names this very setting, so failing to honour it is an error at `origin`.
  bool stated = false;

  /// Whether the op has this setting in this phase.
  bool applies() const { return !origin.empty(); }

  /// Records a value that the compiler chose, with the reason as its origin.
  void resolve(T actual, std::string_view reason) {
    value = std::move(actual);
    origin = reason;
  }
};

enum class AttentionForm { Fused, Unfused };

enum class WeightLayout { Packed, RowMajor };

/// In the order of graph::Shard.
enum class Sharding { Replicate, Column, Row, Vocab };

/// How a matmul is blocked for the caches. The target chooses the sizes that are missing.
struct CacheTile {
  std::optional<int64_t> rows;
  std::optional<int64_t> columns;
  std::optional<int64_t> depth;

  bool operator==(const CacheTile &) const = default;
};

/// For some input channels of an int8 layer, the factor that moves from them to the weight.
using Smoothing = std::map<int64_t, int64_t>;

/// A low-rank adapter. What a rule leaves out comes from the flags, or else from PEFT's defaults.
struct LoraShape {
  std::optional<int64_t> rank;
  std::optional<double> alpha;
  std::optional<double> dropout;

  bool operator==(const LoraShape &) const = default;
};

/// The ops of one kind in one module.
struct OpSite {
  std::string path;
  OpKind kind;

  bool operator==(const OpSite &) const = default;
};

/// A setting that does not apply to the site's kind or to the phase has an empty origin and a zero
/// value (fp32, false).
struct OpDecisions {
  OpSite site;
  Decision<Precision> precision;
  Decision<Smoothing> smoothing;
  /// Only fp32, bf16 or fp16.
  Decision<Precision> residual;
  Decision<bool> approximateGelu;
  Decision<AttentionForm> attention;
  Decision<bool> fuseQkv;
  Decision<bool> fuseEpilogue;
  Decision<WeightLayout> layout;
  Decision<CacheTile> tile;
  Decision<Sharding> shard;
  Decision<bool> recompute;
  Decision<bool> freeze;
  Decision<std::optional<LoraShape>> lora;
};

/// The `compiler` and `mesh` sections.
struct ProgramDecisions {
  Decision<int64_t> optLevel;
  Decision<bool> unpad;
  Decision<bool> prune;
  /// Without a value, the compiler chooses.
  Decision<std::optional<int64_t>> tokenBudget;
  /// In bytes. Without a value, there is no limit.
  Decision<std::optional<uint64_t>> memoryBudget;
  Decision<int64_t> tensorRanks;
  Decision<int64_t> dataRanks;
  Decision<bool> shardOptimizer;
};

struct Decisions {
  ProgramDecisions program;
  /// One for each distinct site, in the outline's order.
  std::vector<OpDecisions> ops;

  /// Under LoRA, the modules that are saved whole. All other parameters are constant.
  std::vector<std::string> savedModules;

  /// Whether training updates LoRA adapters.
  bool trainsAdapter() const;

  /// The site must be in the outline.
  OpDecisions &at(std::string_view path, OpKind kind);
};

/// What rules are matched against.
struct ModelOutline {
  /// A site may repeat.
  std::vector<OpSite> sites;
  /// The paths of the layers that --ckpt_ratio counts, first to last.
  std::vector<std::string> layers;
  /// Modules with no op in this phase, such as dropout in inference. A rule for the other phase may
  /// name them.
  std::vector<std::string> idleModules;

  /// The index of the layer that contains a module, or the number of layers if none does.
  size_t findLayer(std::string_view path) const;
};

/// The sources of a compile's decisions: flags set the defaults, and files override them.
struct DecisionSettings {
  Phase phase = Phase::Train;
  std::optional<Precision> precision;
  /// The flag behind `precision`, which is recorded as its origin.
  std::string precisionFlag;
  std::optional<int64_t> optLevel;
  std::optional<double> ckptRatio;
  bool gradientCheckpointing = false;
  std::optional<uint64_t> memoryBudget;
  std::optional<int64_t> tensorRanks;
  std::optional<int64_t> dataRanks;
  std::optional<bool> shardOptimizer;
  /// The text of the decision file that calibration wrote. It applies before the user's files.
  std::string calibrated;
  /// Paths, or the names of shipped files, in the order in which they apply.
  std::vector<std::string> files;
};

struct DecisionFile;

/// The decision files of a compile.
class DecisionFiles {
public:
  /// Reads the files that `settings` names, and throws for any error that does not depend on the
  /// model.
  explicit DecisionFiles(DecisionSettings settings);
  ~DecisionFiles();

  /// The `compiler` and `mesh` sections, which do not depend on the model.
  ProgramDecisions resolveProgram() const;
  /// Throws for a rule that has no effect on this model.
  Decisions resolve(const ModelOutline &outline) const;

private:
  DecisionSettings settings;
  std::vector<DecisionFile> files;
};

/// Converts decisions to the form that an artifact stores. They must be those that took effect,
/// because `inspect --dump-decisions` writes a file that states every one of them.
std::unique_ptr<pef::ProvenanceT> recordProvenance(const Decisions &decisions);

} // namespace kiln
