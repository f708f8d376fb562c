// Reads the options of a library's caller, which are named as the flags of `kiln run` are.
#pragma once

#include "runtime/tasks/RunOptions.h"

#include <nlohmann/json_fwd.hpp>

namespace kiln {

/// Those that choose the weights, the tokenizer and the threads.
void readLoadOptions(const nlohmann::json &object, RunOptions &options);

/// Those that shape the answers of this task.
void readAnswerOptions(const nlohmann::json &object, std::string_view task, RunOptions &options);

} // namespace kiln
