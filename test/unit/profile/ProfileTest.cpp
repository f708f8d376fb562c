// Tests the profiler's statistics on fixed inputs, so that nothing depends on real timings.
#include "ScratchDirectory.h"
#include "tools/profile/Energy.h"
#include "tools/profile/Measurement.h"
#include "tools/profile/PairedTiming.h"

#include <gtest/gtest.h>

namespace kiln {
namespace {

TEST(Timeline, ConcurrentCallsSplitWallTime) {
  // The first two calls overlap from 0 to 2, the second runs alone until 4, and the third follows a
  // gap.
  std::vector<TimedCall> calls{{{}, 0, 0, {1, 1}}, {{}, 1, 0, {4}}, {{}, 0, 5, {1}}};
  apportionWallTime(calls);
  EXPECT_DOUBLE_EQ(calls[0].wallFraction, 0.5);
  EXPECT_DOUBLE_EQ(calls[1].wallFraction, 0.75);
  EXPECT_DOUBLE_EQ(calls[2].wallFraction, 1);
}

TEST(Measurement, OutlierStepsAreDropped) {
  Measurement measurement = summarizeSteps({{3}, {50}, {1}, {2}});
  EXPECT_DOUBLE_EQ(measurement.stepSeconds, 2.5);
  EXPECT_EQ(measurement.slowest, 50);
  EXPECT_EQ(summarizeSteps({{7}}).stepSeconds, 7);
}

TEST(ThroughputGain, SignificantDespiteDriftAndAnOutlier) {
  std::vector<double> before{11, 22, 33, 44, 11, 22, 33, 44, 11, 22, 33, 5};
  std::vector<double> after{10, 20, 30, 40, 10, 20, 30, 40, 10, 20, 30, 40};
  EXPECT_NEAR(ThroughputGain::between(before, after).estimate, 0.1, 1e-9);
  EXPECT_TRUE(ThroughputGain::between(before, after).isSignificant());
  EXPECT_FALSE(ThroughputGain::between(after, before).isSignificant());
}

TEST(ThroughputGain, NoiseAndTinyGainsAreNotSignificant) {
  std::vector<double> steady(6, 100), noisy{80, 104, 90, 107, 85, 95}, barelyLess(6, 99.5);
  EXPECT_GT(ThroughputGain::between(steady, noisy).estimate, 0.05);
  EXPECT_FALSE(ThroughputGain::between(steady, noisy).isSignificant());
  EXPECT_FALSE(ThroughputGain::between(steady, barelyLess).isSignificant());
}

TEST(Energy, PackagesAreSummedOnceAndMayWrap) {
  ScratchDirectory root;
  auto set = [&](const std::string &zone, std::string_view name, std::string_view microjoules) {
    root.write(zone + "/name", name);
    root.write(zone + "/energy_uj", microjoules);
    root.write(zone + "/max_energy_range_uj", "10000000");
  };
  EXPECT_EQ(EnergyMeter(false, root.path).source(), "");
  set("intel-rapl:0", "package-0", "1000000");
  set("intel-rapl:1", "package-1", "9000000");
  set("intel-rapl:0:0", "core", "0");
  set("intel-rapl-mmio:0", "package-0", "0");
  EnergyMeter meter(false, root.path);
  EXPECT_EQ(meter.source(), "RAPL");
  set("intel-rapl:0", "package-0", "4000000");
  set("intel-rapl:1", "package-1", "1000000");
  set("intel-rapl:0:0", "core", "2000000");
  set("intel-rapl-mmio:0", "package-0", "3000000");
  EXPECT_DOUBLE_EQ(meter.take(), 3 + 2);
  EXPECT_DOUBLE_EQ(meter.take(), 0);
}

} // namespace
} // namespace kiln
