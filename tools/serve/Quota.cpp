// Compares loads with limits, and words the refusals.
#include "tools/serve/Quota.h"

#include "tools/serve/HttpServer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace kiln {
namespace {

struct Dimension {
  uint64_t Load::*member;
  const char *unit, *flag;
};

constexpr std::array dimensions{
    Dimension{&Load::rows, "rows", "--max_queue"},
    Dimension{&Load::tokens, "tokens, by estimate", "--max_queue_tokens"},
    Dimension{&Load::bytes, "bytes with its answer, by estimate", "--max_queue_size"}};

} // namespace

Load Quota::used() const {
  std::scoped_lock lock(mutex);
  return total;
}

bool Quota::couldHold(const Load &load) const {
  return std::ranges::all_of(dimensions, [&](const Dimension &dimension) {
    return load.*dimension.member <= limit.*dimension.member;
  });
}

void Reservation::resize(const Load &wanted, const Load &limit) {
  for (auto [member, unit, flag] : dimensions)
    if (wanted.*member > limit.*member)
      throw Refusal(HttpStatus::ContentTooLarge,
                    fmt::format("the request has {} {}, and the limit is {} ({}); split it",
                                wanted.*member, unit, quota->limit.*member, flag));
  std::scoped_lock lock(quota->mutex);
  Load total = quota->total;
  for (auto [member, unit, flag] : dimensions) {
    total.*member += wanted.*member - held.*member;
    if (wanted.*member > held.*member && total.*member > limit.*member)
      throw Refusal(HttpStatus::TooManyRequests,
                    fmt::format("the queue is full ({}); try again later", flag));
  }
  quota->total = total;
  held = wanted;
}

void Reservation::admit(const Load &wanted) { resize(wanted, quota->limit); }

void Reservation::extend(uint64_t bytes) {
  Load limit = quota->limit;
  limit.bytes += limit.bytes / 2;
  if (bytes > held.bytes)
    resize({held.rows, held.tokens, bytes}, limit);
}

void Reservation::settle(const Load &actual) {
  std::scoped_lock lock(quota->mutex);
  for (const Dimension &dimension : dimensions)
    quota->total.*dimension.member += actual.*dimension.member - held.*dimension.member;
  held = actual;
}

} // namespace kiln
