// Checks the files that say how a model's images or audio are prepared, and its text is decoded.
#pragma once

#include "runtime/io/media/ProcessorConfig.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// Throws for a setting that Kiln cannot follow, so that the error comes before any input does. A
/// file that is missing is no error here, since tensors need none. Does nothing for a text model.
/// With `checksTokenizer`, `read` gives the tokenizer's files too.
void checkProcessorFiles(const pef::ModelT &model, const ProcessorFileReader &read,
                         bool checksTokenizer);

} // namespace kiln
