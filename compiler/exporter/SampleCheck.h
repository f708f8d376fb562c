// Checks an import against PyTorch before it is handed over.
#pragma once

#include "compiler/exporter/Exporter.h"

namespace kiln {

/// Runs the exporter's sample batch on an fp32 artifact for this machine, and throws unless the
/// outputs are PyTorch's up to rounding. It deletes the artifact's file.
void checkOnSample(const Export &exported, const std::filesystem::path &artifactPath);

} // namespace kiln
