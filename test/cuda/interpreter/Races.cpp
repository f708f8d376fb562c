// Describes a race.
#include "test/cuda/interpreter/Races.h"

#include "test/cuda/interpreter/Types.h"

namespace kiln::ptx {

void RaceChecker::report(Stamp earlier, const char *verb) const {
  uint64_t thread = now % severalLanes, other = earlier % severalLanes;
  if (earlier & inFlight)
    throw Fault("thread {} touches the destination of a cp.async that thread {} has not waited for",
                thread, other);
  if (earlier < blockStart)
    throw Fault("a race: thread {} touches memory that another block {}", thread, verb);
  throw Fault("a race: thread {} touches memory that {} {}, with no barrier between", thread,
              earlier & severalLanes ? "other threads" : fmt::format("thread {}", other), verb);
}

} // namespace kiln::ptx
