// Reads a library caller's JSON options, which are named like the flags of `kiln run`.
#pragma once

#include "runtime/tasks/RunOptions.h"

#include <nlohmann/json_fwd.hpp>

namespace kiln {

/// Reads the options that select the weights, the tokenizer and the threads.
void readLoadOptions(const nlohmann::json &object, RunOptions &options);

/// Reads the only options of `kiln.optimize`: the threads and the GPU.
Resources readResourceOptions(const nlohmann::json &object);

/// Reads the options that affect this task's answers.
void readAnswerOptions(const nlohmann::json &object, std::string_view task, RunOptions &options);

} // namespace kiln
