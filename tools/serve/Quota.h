// Bounds what the server holds, by refusing a request that does not fit.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

namespace kiln {

struct Load {
  uint64_t rows = 0, tokens = 0, bytes = 0;
};

/// The limits that a class of requests shares. Thread-safe.
class Quota {
public:
  explicit Quota(Load limit) : limit(limit) {}

  Load used() const;

  /// Whether a request with this load could ever be admitted.
  bool couldHold(const Load &load) const;

private:
  friend class Reservation;

  const Load limit;
  mutable std::mutex mutex;
  Load total;
};

/// One request's part of a quota, which it gives back when it is destroyed.
class Reservation {
public:
  explicit Reservation(std::shared_ptr<Quota> quota) : quota(std::move(quota)) {}
  Reservation(const Reservation &) = delete;
  ~Reservation() { settle({}); }

  const Load &load() const { return held; }

  /// Throws a Refusal with status 413 if `wanted` exceeds a limit by itself, and with 429 if it
  /// does so together with the other requests.
  void admit(const Load &wanted);

  /// For an admitted request whose answer outgrows its estimate. Such answers may take the quota
  /// past its limit by half, and beyond that this throws like `admit`.
  void extend(uint64_t bytes);

  /// Records what the request holds, whatever the limits are.
  void settle(const Load &actual);

private:
  void resize(const Load &wanted, const Load &limit);

  std::shared_ptr<Quota> quota;
  Load held;
};

} // namespace kiln
