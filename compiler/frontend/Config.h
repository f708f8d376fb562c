// A model's config.json, with the user's overrides.
#pragma once

#include "compiler/decisions/Decisions.h"
#include "dialects/graph/Graph.h"
#include "runtime/io/model/ModelDirectory.h"
#include "runtime/pef/Program.h"

#include <set>
#include <span>

namespace kiln {

/// The frequencies of a rotary embedding fall from 1 towards 1 / `base`, and are divided by
/// `factor`.
struct RotaryFrequencies {
  double base = 0, factor = 1;
};

/// Each getter takes the default of `transformers`, and throws for a value that is out of range.
class Config {
public:
  /// Applies the text of --config_overrides to `file`. `directory` holds the model's other files.
  Config(JsonFile file, ModelDirectory directory, const std::string &overrideText, Phase phase,
         bool isImported);

  /// Whether PyTorch defines the model, so that `transformers` and no front end reads the keys.
  bool isImported() const { return imported; }

  // These values affect the generated code, so a checkpoint that is bound later must agree on them.
  int64_t getSize(const std::string &key, int64_t fallback, int64_t limit);
  /// The same for a key that may be null, which stands for `otherwise`.
  int64_t getOptionalSize(const std::string &key, int64_t otherwise, int64_t limit);
  int64_t getInteger(const std::string &key, int64_t fallback, int64_t least, int64_t limit);
  /// Whether a list of strings has this one. The list may be null, or a string with | between its
  /// items.
  bool lists(const std::string &key, llvm::StringRef item);
  /// A list of `count` sizes, or one number that is repeated. A `count` of zero allows any length.
  std::vector<int64_t> getSizes(const std::string &key, const Json &fallback, size_t count,
                                int64_t limit);
  /// One of `choices`, of which the first is the default.
  std::string getChoice(const std::string &key, llvm::ArrayRef<llvm::StringRef> choices);
  /// A token's id, which must be below `limit`.
  int64_t getId(const std::string &key, int64_t fallback, int64_t limit);
  /// The same for a key that may be null, which gives -1.
  int64_t getOptionalId(const std::string &key, const Json &fallback, int64_t limit);
  /// A positive number, or nothing if the key is null.
  std::optional<double> findPositive(const std::string &key, const Json &fallback = {});
  double getNumber(const std::string &key, double fallback);
  bool getSwitch(const std::string &key, bool fallback);
  graph::Activation getActivation(const std::string &key, llvm::StringRef fallback = "gelu");
  /// A number of heads, which must divide `width`.
  int64_t getHeads(const std::string &key, int64_t fallback, int64_t width);
  /// The same for heads of an even size, which a rotary embedding needs.
  int64_t getRotaryHeads(const std::string &key, int64_t fallback, int64_t width);
  /// The size of a head that a rotary embedding can rotate.
  int64_t getRotaryHeadSize(int64_t otherwise);
  /// For each layer, whether `layer_types` gives it a sliding window.
  std::vector<bool> getSlidingLayers(int64_t layers);
  /// The rotary embedding of a model that has one, or of its layers with or without a window.
  RotaryFrequencies getRotary(std::optional<bool> isSliding = {});
  /// Refuses any value but this one, which other keys imply.
  void require(const std::string &key, const Json &supported);
  /// A dropout's rate, which affects the code only in training.
  double getRate(const std::string &key, double fallback);
  /// The same for a key whose default is null, which stands for `otherwise`.
  double getOptionalRate(const std::string &key, double otherwise);
  /// The embedding's padding row, or -1. It too matters only in training.
  int64_t getPaddingId(int64_t vocabulary, const Json &fallback = 0);

  // These values do not affect the generated code.
  double getInitializerRange();
  double getInitializerCutoff();
  bool getInitializerSwitch(const std::string &key);

  std::string getModelType();
  /// The class that an adapter was trained on, or else the first of `architectures`, or "".
  std::string getArchitecture();

  /// A classifier's labels, by id.
  std::vector<std::string> getLabels();
  /// Its `problem_type`, or "".
  std::string getProblemType();
  /// Replaces both. An empty `problem` is left as it is.
  void setLabels(std::span<const std::string> names, const std::string &problem);

  /// Whether a language model's decoder shares its weight with the word embeddings.
  bool tiesWeights(bool fallback);
  void untieWeights() { written["tie_word_embeddings"] = false; }

  const ModelDirectory &getDirectory() const { return directory; }
  const ConfigObject &getObject() const { return object; }

  /// Throws "<key> is <value>, and Kiln needs <wanted>".
  [[noreturn]] void refuse(const std::string &key, std::string_view wanted) const;
  /// Throws for an override of a key that the file lacks and no getter has asked for.
  void checkOverrides() const;
  std::vector<std::string> listUnknownOverrides() const;
  /// For an imported model, whose code any key may have affected.
  void recordAllKeys();
  const std::vector<pef::SettingT> &getShapingKeys() const { return shapingKeys; }
  /// The config as the artifact stores it.
  const Json &getValues() const { return written; }

private:
  Json peek(const std::string &key, const Json &fallback);
  Json record(const std::string &key, const Json &fallback);
  Json recordForTraining(const std::string &key, const Json &fallback);

  ModelDirectory directory;
  Phase phase;
  bool imported;
  Json overrides;
  std::set<std::string> knownKeys;
  ConfigObject object;
  Json written;
  std::vector<pef::SettingT> shapingKeys;
};

// Limits on a model's sizes, far above any published encoder's.
constexpr int64_t maxLayers = 256;
constexpr int64_t maxWidth = 1 << 16;
constexpr int64_t maxHeads = 1024;
constexpr int64_t maxRotaryHeadSize = 2048;
constexpr int64_t maxPositions = 1 << 18;
constexpr int64_t maxVocabulary = 1 << 22;

} // namespace kiln
