// The artifact has one entry point, whose ports the module's signature describes.
#include "compiler/pipeline/ExportedModule.h"

#include "compiler/import/ImportedModel.h"
#include "runtime/base/Error.h"

namespace kiln {
namespace {

class ExportedModule : public Model {
public:
  ExportedModule(const ExportSettings &exported, const ImportSettings &settings)
      : source(*exported.program), hasBackward(exported.autograd), imported(source, settings) {
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    outline = ExportedModule::buildGraph(&context, imported.getMaxLength(), nullptr).outline;
  }

  Phase getPhase() const final { return hasBackward ? Phase::Train : Phase::Inference; }
  bool isAutograd() const override { return hasBackward; }
  bool isImported() const override { return true; }
  int64_t getMaxSeqLength() const override { return imported.getMaxLength(); }
  int64_t getStride() const override { return imported.getStride(); }
  const ModelOutline &getOutline() const override { return outline; }

  void resolveUnpad(Decision<bool> &unpad) const override {
    const std::string &reason = imported.getSignature().padding_reason;
    if (reason.empty() || !unpad.value)
      return;
    if (unpad.stated)
      throw badInput("{}: unpad cannot be honoured, because {}", unpad.origin, reason);
    unpad.resolve(false, reason);
  }

  ModelGraph buildGraph(mlir::MLIRContext *context, int64_t tokenBudget,
                        std::function<graph::DecisionsAttr(const OpSite &)> decide) const override {
    GraphOptions options{.phase = getPhase(),
                         .maxSeqLength = imported.getMaxLength(),
                         .tokenBudget = tokenBudget,
                         .decide = std::move(decide)};
    // Every weight comes from the file, so none is initialized.
    GraphBuilder builder(context, imported.adapt(std::move(options)), /*initializerRange=*/0);
    imported.buildEntry(builder,
                        hasBackward ? graph::EntryRole::Autograd : graph::EntryRole::Forward);
    return builder.finish();
  }

  std::unique_ptr<pef::ModelT> describe() const override {
    auto model = std::make_unique<pef::ModelT>();
    model->source = source;
    model->architecture = imported.getClassName();
    model->max_seq_length = model->positions = imported.getMaxLength();
    model->text = std::make_unique<pef::TextInputT>();
    model->signature = std::make_unique<pef::SignatureT>(imported.getSignature());
    return model;
  }

  std::map<std::string, std::string> collectFiles(const pef::ProgramT &) const override {
    return {};
  }

  std::unique_ptr<ParameterSource> openParameters(pef::ProgramT &) const override {
    return imported.openParameters();
  }

private:
  std::string source;
  bool hasBackward;
  ImportedModel imported;
  ModelOutline outline;
};

} // namespace

std::unique_ptr<Model> importModule(const CompileSettings &settings, const Decision<bool> &unpad) {
  ImportSettings reading{.maxLength = settings.frontend.maxSeqLength};
  if (!unpad.value)
    reading.paddingReason = "the decision `unpad` is false";
  return std::make_unique<ExportedModule>(settings.exported, reading);
}

} // namespace kiln
