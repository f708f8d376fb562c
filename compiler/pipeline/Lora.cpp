// Chooses the adapted and the saved modules by PEFT's rules, so that PEFT builds the same model
// from the saved config.
#include "compiler/pipeline/Lora.h"

#include "dialects/graph/Annotations.h"
#include "runtime/io/model/Adapter.h"

#include "llvm/ADT/StringSet.h"

#include <cmath>

using namespace mlir;

namespace kiln {

std::vector<LinearLayer> findLinearLayers(ModuleOp module) {
  std::vector<LinearLayer> layers;
  module.walk([&](graph::LinearOp op) {
    auto transpose = op.getWeight().getDefiningOp<graph::TransposeOp>();
    auto read = (transpose ? transpose.getInput() : op.getWeight()).getDefiningOp<graph::ReadOp>();
    SmallVector<StringRef> paths = graph::getModulePaths(op.getLoc());
    if (!read || paths.size() != 1 || read.getGlobal() != (paths[0] + ".weight").str())
      return;
    if (!cast<graph::ParameterOp>(module.lookupSymbol(read.getGlobal())).getReshaped())
      layers.push_back({op, paths[0].str(), transpose != nullptr});
  });
  return layers;
}

namespace {

/// PEFT's defaults.
constexpr LoraShape defaultShape{.rank = 8, .alpha = 8, .dropout = 0};

/// The projections of queries and values under their usual names, or the stacks that hold them.
/// For the families in PEFT's own table, these are its defaults.
constexpr StringRef defaultTargets[] = {
    "query", "value", "q_proj",  "v_proj",   "query_proj", "value_proj", "q_lin",          "v_lin",
    "q",     "v",     "in_proj", "qkv_proj", "Wqkv",       "c_attn",     "query_key_value"};

bool isTargetOf(StringRef path, StringRef target) {
  return path == target || path.ends_with(("." + target).str());
}

/// "a.b" for "a.b.weight".
std::string moduleOf(StringRef parameter) { return parameter.rsplit('.').first.str(); }

class AdapterResolver {
public:
  AdapterResolver(Decisions &decisions, const Model &model, const LoraFlags &flags)
      : decisions(decisions), model(model), flags(flags), checkpoint(model.getCheckpoint()) {
    MLIRContext context(MLIRContext::Threading::DISABLED);
    ModelGraph graph = model.buildGraph(&context, model.getMaxSeqLength(), /*decide=*/nullptr);
    for (const LinearLayer &layer : findLinearLayers(*graph.module))
      adaptable.insert(layer.path);
    parameters = std::move(graph.interface.parameters);
    if (checkpoint && checkpoint->adapter)
      continued.emplace(checkpoint->transformer, *checkpoint->adapter);
  }

  pef::LoraT resolve() {
    chooseSavedModules();
    if (continued)
      continueAdapter();
    else if (flags.isOn)
      applyTargets();
    pef::LoraT lora;
    for (OpDecisions &op : decisions.ops) {
      if (op.lora.value)
        lora.modules.push_back(completeShape(op));
      if (op.freeze.applies() && !op.freeze.value && !isSaved(op.site.path + "."))
        op.freeze.resolve(true, "LoRA");
    }
    if (lora.modules.empty())
      throw badInput("the decision files leave no module for --use_peft to adapt; drop the flag");
    lora.saved_modules = decisions.savedModules;
    lora.targets = targets;
    // Only full paths are sure to select what rules or an earlier adapter chose.
    if (targets.empty() || llvm::any_of(decisions.ops, [](auto &op) { return op.lora.stated; }))
      for (lora.targets.clear(); const auto &module : lora.modules)
        lora.targets.push_back(module->path);
    if (checkpoint)
      describeBase(*checkpoint, lora);
    return lora;
  }

private:
  bool isSaved(const std::string &name) const {
    return pef::isInModules(name, decisions.savedModules);
  }

  void save(const std::string &module) {
    if (!isSaved(module + "."))
      decisions.savedModules.push_back(module);
  }

  /// PEFT saves a task's head. What the checkpoint lacks must be saved too, or it would be drawn
  /// anew when the adapter is loaded. sentence-transformers trains its own modules in full.
  void chooseSavedModules() {
    for (const pef::ParameterT &parameter : parameters) {
      StringRef name = parameter.name, top = name.take_front(name.find_first_of("./"));
      if (name.contains('/') || top.ends_with("classifier") || top == "score" ||
          top == "qa_outputs")
        save(top.str());
    }
    for (const std::string &name : model.findMissing(parameters))
      save(moduleOf(name));
    for (const OpDecisions &op : decisions.ops) {
      if (!op.freeze.stated || op.freeze.value || isSaved(op.site.path + "."))
        continue;
      if (op.site.kind == OpKind::Parameter)
        throw badInput("{}: {} is not a layer, so a PEFT adapter cannot hold it. Leave it frozen",
                       op.freeze.origin, op.site.path);
      save(op.site.path);
    }
    for (const pef::ParameterT &parameter : parameters)
      if (continued && continued->replaces(parameter.name))
        save(moduleOf(parameter.name));

    // PEFT trains a copy of a saved module, which would untie it.
    for (const pef::ParameterT &parameter : parameters)
      for (const std::string &alias : parameter.aliases)
        if (isSaved(parameter.name) || isSaved(alias))
          throw badInput("the adapter would have to hold '{}', which is tied to '{}'. Start from a "
                         "checkpoint that has this head and leave both frozen, or train without "
                         "LoRA",
                         parameter.name, alias);
  }

  std::vector<OpDecisions *> findCandidates() const {
    std::vector<OpDecisions *> candidates;
    for (OpDecisions &op : decisions.ops)
      if (op.site.kind == OpKind::Linear && adaptable.contains(op.site.path) &&
          !isSaved(op.site.path + "."))
        candidates.push_back(&op);
    return candidates;
  }

  void applyTargets() {
    std::vector<OpDecisions *> candidates = findCandidates();
    auto adapt = [&](StringRef target) {
      bool isFound = false;
      for (OpDecisions *op : candidates) {
        if (target != "all-linear" && !isTargetOf(op->site.path, target))
          continue;
        isFound = true;
        if (!op->lora.stated)
          op->lora.resolve(LoraShape(), "--use_peft");
      }
      if (isFound && target != "all-linear")
        targets.push_back(target.str());
      return isFound;
    };
    auto refuse = [&](const std::string &problem) {
      SetVector<StringRef> names;
      for (const OpDecisions *op : candidates)
        names.insert(StringRef(op->site.path).substr(op->site.path.rfind('.') + 1));
      return badInput("{}. Give --lora_target_modules all-linear, or some of {}", problem,
                      llvm::join(names, ", "));
    };
    for (const std::string &target : flags.targets)
      if (!adapt(target))
        throw refuse(fmt::format("'{:.80}' names no linear layer that LoRA can adapt", target));
    if (flags.targets.empty() && llvm::count_if(defaultTargets, adapt) == 0)
      throw refuse("this model has no query and value layers under their usual names");
  }

  void continueAdapter() {
    if (!flags.targets.empty())
      throw badInput("'{}' is an adapter, whose modules are fixed; drop --lora_target_modules",
                     checkpoint->name());
    for (OpDecisions *op : findCandidates()) {
      std::optional<pef::LoraModuleT> stored = continued->describe(op->site.path);
      if (!stored || op->lora.stated)
        continue;
      if (flags.rank.value_or(stored->rank) != stored->rank ||
          flags.alpha.value_or(stored->alpha) != stored->alpha)
        throw badInput("the adapter '{}' has the rank {} and the alpha {}; drop --lora_r and "
                       "--lora_alpha",
                       checkpoint->name(), stored->rank, stored->alpha);
      op->lora.resolve(
          LoraShape{stored->rank, stored->alpha, flags.dropout.value_or(stored->dropout)},
          "the adapter");
    }
  }

  std::unique_ptr<pef::LoraModuleT> completeShape(OpDecisions &op) const {
    const std::string &path = op.site.path;
    if (!adaptable.contains(path) || isSaved(path + "."))
      throw badInput(R"({}: {} cannot get an adapter, because {}. Give it "lora": false)",
                     op.lora.origin, path,
                     isSaved(path + ".") ? "it is trained and saved whole"
                                         : "its weight is tied, or is not a plain matrix");
    LoraShape &shape = *op.lora.value;
    shape = {shape.rank.value_or(flags.rank.value_or(*defaultShape.rank)),
             shape.alpha.value_or(flags.alpha.value_or(*defaultShape.alpha)),
             shape.dropout.value_or(flags.dropout.value_or(*defaultShape.dropout))};
    return std::make_unique<pef::LoraModuleT>(
        pef::LoraModuleT{.path = path,
                         .rank = static_cast<uint32_t>(*shape.rank),
                         .alpha = *shape.alpha,
                         .dropout = *shape.dropout});
  }

  Decisions &decisions;
  const Model &model;
  const LoraFlags &flags;
  const ModelDirectory *checkpoint;
  std::optional<Adapter> continued;
  std::vector<pef::ParameterT> parameters;
  llvm::StringSet<> adaptable;
  /// The names that selected the modules, if names did.
  std::vector<std::string> targets;
};

} // namespace

std::optional<pef::LoraT> resolveAdapter(Decisions &decisions, const Model &model,
                                         const LoraFlags &flags) {
  if (!flags.isOn && !decisions.trainsAdapter()) {
    if (flags.rank || flags.alpha || flags.dropout || !flags.targets.empty())
      throw badInput("the --lora flags need --use_peft; add it, or drop them to train all weights");
    return std::nullopt;
  }
  if (model.isAutograd())
    throw badInput("a module that PyTorch trains gets its adapter from PEFT. Call `get_peft_model` "
                   "before `kiln.optimize`");
  return AdapterResolver(decisions, model, flags).resolve();
}

void markAdapter(ModelGraph &graph, const Decisions &decisions) {
  if (!decisions.trainsAdapter())
    return;
  for (auto parameter : graph.module->getOps<graph::ParameterOp>()) {
    if (!pef::isInModules(parameter.getSymName().str(), decisions.savedModules)) {
      parameter.setFrozen(true);
      parameter.setConstant(true);
    }
  }

  llvm::StringMap<LoraShape> shapes;
  for (const OpDecisions &op : decisions.ops)
    if (op.lora.value)
      shapes[op.site.path] = *op.lora.value;
  Builder b(graph.module->getContext());
  llvm::StringSet<> declared;
  for (auto [op, path, isTransposed] : findLinearLayers(*graph.module)) {
    if (!shapes.contains(path))
      continue;
    auto [rank, alpha, dropout] = shapes[path];
    op->setAttr(graph::LoraAttr::attributeName,
                graph::LoraAttr::get(b.getContext(), *rank,
                                     b.getF32FloatAttr(static_cast<float>(*alpha / *rank)),
                                     b.getF32FloatAttr(static_cast<float>(*dropout))));
    if (!declared.insert(path).second)
      continue;
    // PEFT draws A as nn.Linear draws its weight, uniformly within 1 / √inputs. B starts as zeros.
    ArrayRef<int64_t> weight = op.getWeight().getType().getShape();
    graph.interface.parameters.push_back(
        {.name = path + ".lora_A.weight",
         .shape = {*rank, weight[1]},
         .initializer = pef::Initializer::Uniform,
         .deviation = static_cast<float>(1 / std::sqrt(3 * weight[1])),
         .origin = pef::Origin::NewAdapter});
    graph.interface.parameters.push_back({.name = path + ".lora_B.weight",
                                          .shape = {weight[0], *rank},
                                          .origin = pef::Origin::NewAdapter});
  }
  // An imported layer may work on any of its model's row spaces, which dropout then needs keys for.
  for (StringRef space : graph.interface.sequenceRows.keys())
    graph.interface.ports["space_rng_keys." + space.str()] = {pef::PortRole::SpaceRngKeys,
                                                              space.str()};
}

} // namespace kiln
