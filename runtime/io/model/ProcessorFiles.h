// Validates the config files for a model's image or audio preprocessing and text decoding.
#pragma once

#include "runtime/io/media/ProcessorConfig.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// Throws for a setting that Kiln does not support, so that the error comes before any input is
/// read. A missing file is not an error here, because raw tensor inputs need none. Does nothing for
/// a text model. With `checksTokenizer`, `read` must supply the tokenizer's files too.
void checkProcessorFiles(const pef::ModelT &model, const ProcessorFileReader &read,
                         bool checksTokenizer);

} // namespace kiln
