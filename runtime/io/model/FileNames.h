// The names of the files that make a model's directory, and of the results that lie beside them.
#pragma once

#include <string>

namespace kiln {

/// Whether a file with this name would be read as part of a model: config, weights or tokenizer.
bool isModelFileName(const std::string &name);

/// Whether training or evaluation writes a results file with this name to --output_dir.
bool isResultFileName(const std::string &name);

} // namespace kiln
