// Reads RAPL through sysfs, and loads NVML on demand.
#include "tools/profile/Energy.h"

#include <dlfcn.h>

#include <array>
#include <fstream>
#include <optional>
#include <utility>

namespace kiln {
namespace {

/// Each function returns zero for success.
struct Nvml {
  int (*deviceAt)(unsigned index, void **device);
  int (*nameOf)(void *device, char *name, unsigned capacity);
  int (*millijoulesOf)(void *device, unsigned long long *total);

  static std::optional<Nvml> load() {
    void *library = ::dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    auto find = [&]<typename Function>(Function *&function, const char *name) {
      return (function = reinterpret_cast<Function *>(::dlsym(library, name))) != nullptr;
    };
    Nvml nvml{};
    int (*start)() = nullptr;
    bool works = library && find(start, "nvmlInit_v2") &&
                 find(nvml.deviceAt, "nvmlDeviceGetHandleByIndex_v2") &&
                 find(nvml.nameOf, "nvmlDeviceGetName") &&
                 find(nvml.millijoulesOf, "nvmlDeviceGetTotalEnergyConsumption") && start() == 0;
    return works ? std::optional(nvml) : std::nullopt;
  }
};

std::optional<double> readJoules(const std::filesystem::path &path) {
  double microjoules = 0;
  return std::ifstream(path) >> microjoules ? std::optional(microjoules / 1e6) : std::nullopt;
}

} // namespace

EnergyMeter::EnergyMeter(bool withGpus, const std::filesystem::path &powercap) {
  addPackages(powercap);
  size_t packages = counters.size();
  names = packages > 0 ? "RAPL" : "";
  if (withGpus)
    addGpus();
  if (counters.size() > packages)
    names += names.empty() ? "NVML" : " and NVML";
  take();
}

/// Only package zones are counted. Their subzones, which are listed in the same directory, and
/// their duplicates under "intel-rapl-mmio" would count the same energy twice.
void EnergyMeter::addPackages(const std::filesystem::path &powercap) {
  std::error_code ignored;
  for (const auto &zone : std::filesystem::directory_iterator(powercap, ignored)) {
    std::string kind;
    std::ifstream(zone.path() / "name") >> kind;
    std::filesystem::path counter = zone.path() / "energy_uj";
    if (zone.path().filename().string().starts_with("intel-rapl:") && kind.starts_with("package") &&
        readJoules(counter))
      counters.push_back({[=] { return readJoules(counter).value_or(0); },
                          readJoules(zone.path() / "max_energy_range_uj").value_or(0)});
  }
}

void EnergyMeter::addGpus() {
  std::optional<Nvml> nvml = Nvml::load();
  void *device = nullptr;
  for (unsigned index = 0; nvml && nvml->deviceAt(index, &device) == 0; ++index)
    if (unsigned long long total = 0; nvml->millijoulesOf(device, &total) == 0)
      counters.push_back({[=, read = nvml->millijoulesOf]() mutable {
        read(device, &total);
        return static_cast<double>(total) / 1e3;
      }});
}

double EnergyMeter::take() {
  double sum = 0;
  for (Counter &counter : counters) {
    double now = counter.joules(), before = std::exchange(counter.last, now);
    sum += now - before + (now < before ? counter.wrapsAt : 0);
  }
  return sum;
}

std::string firstGpuName() {
  std::optional<Nvml> nvml = Nvml::load();
  std::array<char, 96> name{};
  if (void *device = nullptr; nvml && nvml->deviceAt(0, &device) == 0)
    nvml->nameOf(device, name.data(), name.size() - 1);
  return name.data();
}

} // namespace kiln
