// The models that a server holds, and the choice of one for a request.
#pragma once

#include "runtime/api/SharedModel.h"
#include "tools/serve/HttpServer.h"

#include <span>

namespace kiln {

/// What a model gives, as far as the routes of other servers can tell.
enum class ModelKind { Embedder, TokenEmbedder, SparseEmbedder, Reranker, Classifier, Other };

struct ServedModel {
  /// Throws unless the artifact can answer rows with these options.
  explicit ServedModel(const RunOptions &options);

  SharedModel shared;
  const Json description;
  const ModelKind kind;
  /// What responses call the model. It is never a local path.
  std::string name;
  /// Requests may use this too: the artifact's file name, without its extension.
  std::string alias;
};

/// The models that can answer a route.
struct ModelNeed {
  /// Such as "an embedding model".
  const char *noun = "a model";
  /// If empty, any kind will do.
  std::vector<ModelKind> kinds;

  bool isMetBy(const ServedModel &model) const;
};

class ModelSet {
public:
  /// `names` has one name for each model, or none.
  ModelSet(std::span<const RunOptions> options, std::span<const std::string> names);

  const std::vector<std::unique_ptr<ServedModel>> &all() const { return models; }

  ServedModel *find(std::string_view name) const;
  Refusal unknown(std::string_view name) const;

  /// A server with one model takes any name for it. Otherwise an unknown name is a Refusal.
  ServedModel &named(std::string_view name) const;

  /// The named model, or without a name the only one that meets the need. Throws a Refusal if there
  /// is none, or if it is of another kind.
  ServedModel &choose(const std::optional<std::string> &name, const ModelNeed &need) const;

private:
  std::string listNames(const ModelNeed &need) const;

  std::vector<std::unique_ptr<ServedModel>> models;
};

} // namespace kiln
