// Loads, classifies and names the models.
#include "tools/serve/Models.h"

#include "runtime/base/Error.h"
#include "runtime/io/hub/RepositoryFiles.h"

namespace kiln {

static ModelKind kindOf(const Json &description) {
  const Json &task = description["task"];
  if (task == "feature-extraction")
    return description["pooling"] == "none" ? ModelKind::TokenEmbedder : ModelKind::Embedder;
  if (task == "multi-vector")
    return ModelKind::TokenEmbedder;
  if (task == "sparse-embedding")
    return ModelKind::SparseEmbedder;
  if (task == "text-classification")
    return description["labels"].size() == 1 ? ModelKind::Reranker : ModelKind::Classifier;
  return ModelKind::Other;
}

/// The hub's name for the checkpoint, or the last part of its path.
static std::string publicNameOf(const std::string &checkpoint) {
  std::error_code absent;
  if (isHubName(checkpoint) && !std::filesystem::exists(checkpoint, absent))
    return checkpoint;
  std::filesystem::path path = std::filesystem::absolute(checkpoint, absent).lexically_normal();
  if (!path.has_filename())
    path = path.parent_path();
  // The hub's cache has the directories models--OWNER--NAME/snapshots/COMMIT.
  constexpr std::string_view prefix = "models--";
  std::string cached = path.parent_path().parent_path().filename();
  if (path.parent_path().filename() != "snapshots" || !cached.starts_with(prefix))
    return path.filename();
  cached.erase(0, prefix.size());
  size_t dashes = cached.find("--");
  return dashes == std::string::npos ? cached : cached.replace(dashes, 2, "/");
}

ServedModel::ServedModel(const RunOptions &options)
    : shared(options), description(shared.describe()), kind(kindOf(description)),
      name(publicNameOf(options.modelNameOrPath.empty() ? description["source"].get<std::string>()
                                                        : options.modelNameOrPath)),
      alias(options.artifact.stem()) {
  // An empty request loads the tokenizer and validates the flags.
  shared.answer({});
}

bool ModelNeed::isMetBy(const ServedModel &model) const {
  return kinds.empty() || std::ranges::count(kinds, model.kind) > 0;
}

ModelSet::ModelSet(std::span<const RunOptions> options, std::span<const std::string> names) {
  if (!names.empty() && names.size() != options.size())
    throw badInput("--served_model_name is given {} time(s) for {} model(s); give it once for each",
                   names.size(), options.size());
  for (const RunOptions &one : options)
    models.push_back(std::make_unique<ServedModel>(one));
  auto isAmbiguous = [&](const std::unique_ptr<ServedModel> &model) {
    return std::ranges::any_of(models, [&](const std::unique_ptr<ServedModel> &other) {
      return other != model && (other->name == model->name || other->alias == model->name ||
                                other->alias == model->alias);
    });
  };
  bool usesFileNames = std::ranges::any_of(models, isAmbiguous);
  for (size_t i = 0; i < models.size(); ++i)
    if (!names.empty() || usesFileNames || models[i]->name.empty())
      models[i]->name = models[i]->alias = names.empty() ? models[i]->alias : names[i];
  if (auto twin = std::ranges::find_if(models, isAmbiguous); twin != models.end())
    throw badInput("two models are named '{}'; name each with --served_model_name", (*twin)->name);
}

std::string ModelSet::listNames(const ModelNeed &need) const {
  std::string list;
  for (const auto &model : models)
    if (need.isMetBy(*model))
      list += fmt::format("{}'{}'", list.empty() ? "" : ", ", model->name);
  return list;
}

ServedModel *ModelSet::find(std::string_view name) const {
  for (const auto &model : models)
    if (model->name == name || model->alias == name)
      return model.get();
  return nullptr;
}

Refusal ModelSet::unknown(std::string_view name) const {
  return {
      HttpStatus::NotFound,
      fmt::format("the model '{:.200}' does not exist; this server has {}", name, listNames({}))};
}

ServedModel &ModelSet::named(std::string_view name) const {
  ServedModel *model = models.size() == 1 ? models.front().get() : find(name);
  if (!model)
    throw unknown(name);
  return *model;
}

ServedModel &ModelSet::choose(const std::optional<std::string> &name, const ModelNeed &need) const {
  auto isSuitable = [&](const auto &model) { return need.isMetBy(*model); };
  if (!name && std::ranges::count_if(models, isSuitable) > 1)
    throw badInput("several models could answer; give one of {} as `model`", listNames(need));
  auto suitable = std::ranges::find_if(models, isSuitable);
  ServedModel &model =
      name ? named(*name) : **(suitable == models.end() ? models.begin() : suitable);
  if (!need.isMetBy(model))
    throw Refusal(HttpStatus::FailedDependency,
                  fmt::format("this route needs {}, and '{}' is a model for {}, which answers at "
                              "/predict",
                              need.noun, model.name, model.description["task"].get<std::string>()));
  return model;
}

} // namespace kiln
