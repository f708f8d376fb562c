// An artifact's model, target, entry points and memory plan, for programs and for people.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/pef/Artifact.h"

namespace kiln {

Json describeArtifact(const Artifact &artifact);

std::string summarizeArtifact(const Artifact &artifact);

} // namespace kiln
