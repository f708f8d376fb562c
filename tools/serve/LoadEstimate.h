// Estimates what a request will cost the server, before any of its text is tokenized.
#pragma once

#include "tools/serve/Quota.h"
#include "tools/serve/Routes.h"

namespace kiln {

struct LoadEstimate {
  uint64_t rows = 0, tokens = 0;
  /// The memory of the parsed request, and of its replies and the response that is made of them.
  uint64_t requestBytes = 0, answerBytes = 0;

  Load load() const { return {rows, tokens, requestBytes + answerBytes}; }
};

LoadEstimate estimateLoad(const Call &call);

/// A reply's actual part of LoadEstimate::answerBytes.
uint64_t answerBytesOf(const RowReply &reply);

} // namespace kiln
