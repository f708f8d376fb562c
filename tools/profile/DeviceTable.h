// The device table (devices.json): GPU specifications and cloud instance prices for predictions.
#pragma once

#include "tools/profile/Machine.h"

#include <string_view>
#include <vector>

namespace kiln {

/// All rates are per second.
struct GpuSpec {
  std::string name;
  uint64_t memoryBytes;
  /// The nominal peaks from the data sheet.
  RooflinePeaks peaks;
  /// The fraction of peak FLOP/s that matmuls achieve.
  double efficiency;
  /// Whether `efficiency` was fitted to a published time for this device.
  bool isCalibrated;
  /// The number of GPUs per machine, and each GPU's ring bandwidth within a machine and between
  /// machines.
  uint32_t perMachine;
  double linkBytes, networkBytes;
};

struct CloudInstance {
  std::string name, device;
  uint32_t devices;
  double dollarsPerHour;
  /// When the price was collected.
  std::string date;
};

struct DeviceTable {
  std::vector<GpuSpec> gpus;
  std::vector<CloudInstance> instances;
  /// The network bandwidth between CPU-only machines, in bytes per second.
  double hostNetworkBytes;

  /// `source` names the text in errors.
  static DeviceTable parse(std::string_view text, std::string_view source);

  /// Lookups are case-insensitive. An unknown name throws an error that suggests the nearest one.
  const GpuSpec &gpu(std::string_view name) const;
  const CloudInstance &instance(std::string_view name) const;

  /// Returns the entry that matches a GPU name reported by the driver, or null.
  const GpuSpec *recognize(std::string_view productName) const;
};

} // namespace kiln
