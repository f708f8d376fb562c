// Turns the Trainer's flags into the runtime's options.
#pragma once

#include "runtime/train/TrainOptions.h"

namespace kiln {

class CommandLine;

TrainOptions trainOptionsFrom(const CommandLine &line);

} // namespace kiln
