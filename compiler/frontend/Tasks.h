// The tasks that Kiln compiles, and which of them a checkpoint is for.
#pragma once

#include "compiler/frontend/Heads.h"

namespace kiln {

struct CompiledTask {
  llvm::StringRef name;
  /// The end of the class names in `transformers`. Empty where each family has its own.
  llvm::StringRef suffix;
  Head (*define)(const Encoder &, Config &, const CompileOptions &);
  bool readsText = true;

  std::string getSuffix(const Encoder &encoder) const;
};

/// The task that --task_name names, or else the one that the checkpoint was saved for. For a
/// checkpoint with no head for labels, labelled training data decides.
/// `classNames` are the starts of the class names of all families. Throws if there is none.
const CompiledTask &chooseTask(const CompileOptions &options, Config &config,
                               const Encoder &encoder, llvm::ArrayRef<llvm::StringRef> classNames);

} // namespace kiln
