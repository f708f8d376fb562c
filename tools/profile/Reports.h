// The output formats of `kiln profile`: text, JSON, Chrome trace and HTML.
#pragma once

#include "tools/profile/Profile.h"

namespace kiln {

/// Tables for a terminal.
std::string profileAsText(const Profile &profile);

/// The fields are listed in docs/profiling.md.
OrderedJson profileAsJson(const Profile &profile);
OrderedJson predictionAsJson(const Prediction &prediction);
OrderedJson capacityAsJson(const DeviceCapacity &capacity);

/// The median step, in Chrome's trace format.
std::string profileAsTrace(const ProfileResult &result);

/// A self-contained page, with predictions for every setting of its controls.
std::string profileAsHtml(const Profile &profile);

/// Serializes JSON, replacing invalid UTF-8. A negative indent gives a single line.
std::string formatJson(const OrderedJson &json, int indent = -1);

} // namespace kiln
