// Ends the collectives of an entry point.
#pragma once

#include "dialects/plan/Plan.h"

namespace kiln {

/// Gives each collective its wait, as late as can be, so that launches run while it travels.
void insertWaits(plan::EntryOp entry);

} // namespace kiln
