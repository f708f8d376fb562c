// The tasks that Kiln compiles, and how to find the one that a checkpoint is for.
#pragma once

#include "compiler/frontend/Heads.h"

namespace kiln {

/// What each of a task's labels is attached to.
enum class LabelUnit { None, Text, Word, Image };

struct CompiledTask {
  llvm::StringRef name;
  /// The end of the class names in `transformers`. Empty where each family has its own.
  llvm::StringRef suffix;
  Head (*define)(const Encoder &, Config &, const FrontendSettings &);
  LabelUnit labelUnit = LabelUnit::None;
  bool readsText = true;

  std::string getSuffix(const Encoder &encoder) const;
};

/// The task with this name. Throws if there is none, or if the encoder cannot perform it.
const CompiledTask &getNamedTask(const std::string &name, const Encoder &encoder);

/// The task that the checkpoint was saved for. Throws if Kiln does not compile it.
const CompiledTask &getSavedTask(Backbone &backbone);

/// Whether the checkpoint is a text encoder without a fine-tuned head. Labelled training data then
/// says more about the task than the checkpoint does.
bool isPretrainedOnly(const Backbone &backbone);

/// Throws the error for a flag that only the tasks described by `owner` use.
[[noreturn]] void refuseFlagOfOtherTask(llvm::StringRef flag, llvm::StringRef owner,
                                        const CompiledTask &task);

} // namespace kiln
