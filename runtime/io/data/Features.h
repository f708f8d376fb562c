// Finds the names of classes in the `features` that the library `datasets` keeps with its data.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/io/data/DataSource.h"

namespace kiln {

/// From the features of an Arrow schema's metadata, which are an object, or from those of a data
/// set's card, which are a list. A column may hold one ClassLabel or a list of them.
ClassNames findClassNames(const Json &features);

/// Puts each class's name in place of its number. -1 marks a row without a label, and becomes null.
void nameClasses(Json &cell, const std::vector<std::string> &names);

} // namespace kiln
