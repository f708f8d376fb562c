// Turns --use_peft and the `lora` decisions into the adapter that a program trains.
#pragma once

#include "compiler/options/CompileOptions.h"
#include "compiler/pipeline/Model.h"

namespace kiln {

/// A linear op that multiplies by its own module's weight, as it is stored.
struct LinearLayer {
  graph::LinearOp op;
  std::string path;
  /// Whether the stored weight has a row for each input.
  bool isTransposed;
};

/// A module has an entry for each of its calls in each entry point.
std::vector<LinearLayer> findLinearLayers(mlir::ModuleOp module);

/// Completes the `lora` decisions from the flags, or from the adapter that the checkpoint is, and
/// freezes what is not saved with them. Returns nothing if the program trains no adapter.
std::optional<pef::LoraT> resolveAdapter(Decisions &decisions, const Model &model,
                                         const LoraFlags &flags);

/// Prepares a graph for the pass `apply-lora`, and lists the adapter's parameters in its interface.
void markAdapter(ModelGraph &graph, const Decisions &decisions);

} // namespace kiln
