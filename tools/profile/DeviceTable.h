// The GPUs that can be predicted for, and the cloud instances that hold them.
#pragma once

#include "tools/profile/Machine.h"

#include <string_view>
#include <vector>

namespace kiln {

/// Rates are a second.
struct GpuSpec {
  std::string name;
  uint64_t memoryBytes;
  /// As its data sheet gives them.
  RooflinePeaks peaks;
  /// The share of the arithmetic roof that products reach.
  double efficiency;
  /// Whether that share comes from a published time on this very device.
  bool isCalibrated;
  /// The devices of one machine, and what each sends in a ring within it, and across machines.
  uint32_t perMachine;
  double linkBytes, networkBytes;
};

struct CloudInstance {
  std::string name, device;
  uint32_t devices;
  double dollarsPerHour;
  /// Of the price.
  std::string date;
};

struct DeviceTable {
  std::vector<GpuSpec> gpus;
  std::vector<CloudInstance> instances;
  /// What a machine without a GPU sends to another.
  double hostNetworkBytes;

  /// `source` names the text in errors.
  static DeviceTable parse(std::string_view text, std::string_view source);

  /// These ignore case, and throw with the nearest name.
  const GpuSpec &gpu(std::string_view name) const;
  const CloudInstance &instance(std::string_view name) const;

  /// The one that a driver's name for a GPU stands for, or null.
  const GpuSpec *recognize(std::string_view productName) const;
};

} // namespace kiln
