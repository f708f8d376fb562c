// The forms in which a profile is written.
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

/// One page that needs nothing else, with predictions for all that its controls can choose.
std::string profileAsHtml(const Profile &profile);

/// Bytes that are not UTF-8 are replaced. A negative indent gives one line.
std::string formatJson(const OrderedJson &json, int indent = -1);

} // namespace kiln
