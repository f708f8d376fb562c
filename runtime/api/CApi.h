// What lies behind a handle of kiln.h, for the Python module, which uses both interfaces.
#pragma once

struct KilnModel;

namespace kiln {

class SharedModel;

SharedModel &sharedModelOf(KilnModel &model);

} // namespace kiln
