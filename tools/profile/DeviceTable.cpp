// Parsing is strict, because a misspelled key would otherwise silently produce a wrong cost.
#include "tools/profile/DeviceTable.h"

#include "runtime/base/EditDistance.h"
#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace kiln {
namespace {

constexpr size_t maxTableEntries = 256;

/// A JSON object that must have exactly the given keys.
class TableEntry {
public:
  TableEntry(const Json &object, std::string location, const std::vector<std::string> &keys)
      : object(object), location(std::move(location)) {
    if (!object.is_object())
      throw badInput("{} must be an object with {}", this->location, fmt::join(keys, ", "));
    for (const auto &member : object.items())
      if (std::ranges::count(keys, member.key()) == 0)
        throw badInput("{} has the unknown key \"{:.80}\"; did you mean \"{}\"?", this->location,
                       member.key(), closestMatch(member.key().substr(0, 80), keys));
    for (const std::string &key : keys)
      require(object.contains(key), key, "given");
  }

  void require(bool condition, std::string_view key, std::string_view expected) const {
    if (!condition)
      throw badInput("{}: \"{}\" must be {}", location, key, expected);
  }

  double number(const char *key, double max = 1e6) const { return number(object[key], key, max); }

  uint32_t count(const char *key) const {
    require(object[key].is_number_unsigned(), key, "a positive integer");
    return static_cast<uint32_t>(number(key, 1024));
  }

  bool boolean(const char *key) const {
    require(object[key].is_boolean(), key, "true or false");
    return object[key];
  }

  std::string text(const char *key) const {
    require(object[key].is_string() && !object[key].get<std::string>().empty(), key,
            "a non-empty string");
    return object[key];
  }

  /// A name cannot contain a comma, because flags take comma-separated lists of names.
  std::string name(const char *key) const {
    std::string value = text(key);
    auto isForbidden = [](unsigned char c) { return c < ' ' || c == ','; };
    require(value.size() <= 80 && std::ranges::none_of(value, isForbidden), key,
            "at most 80 bytes, with no comma or control character");
    return value;
  }

  std::map<std::string, double> rates(const char *key) const {
    const Json &all = object[key];
    require(all.is_object() && (all.contains("bf16") || all.contains("fp16")), key,
            R"(an object with "bf16" or "fp16")");
    std::map<std::string, double> found;
    for (const auto &member : all.items())
      found[member.key()] = 1e12 * number(member.value(), key, 1e6);
    return found;
  }

  void forEach(const char *key, const std::vector<std::string> &keys,
               const std::function<void(const TableEntry &)> &visit) const {
    require(object[key].is_array() && object[key].size() <= maxTableEntries, key,
            fmt::format("a list of at most {}", maxTableEntries));
    for (size_t i = 0; i < object[key].size(); ++i)
      visit({object[key][i], fmt::format("{}: {}[{}]", location, key, i), keys});
  }

private:
  double number(const Json &value, const char *key, double max) const {
    constexpr double min = 1e-3;
    require(value.is_number() && value >= min && value <= max, key,
            fmt::format("a number from {} to {}", min, max));
    return value;
  }

  const Json &object;
  std::string location;
};

std::string inLowerCase(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

template <typename Entry>
const Entry &entryNamed(const std::vector<Entry> &entries, std::string_view name,
                        std::string_view kind) {
  std::vector<std::string> names;
  for (const Entry &entry : entries)
    if (inLowerCase(names.emplace_back(entry.name)) == inLowerCase(name))
      return entry;
  throw badInput("the device table has no {} '{:.80}'; did you mean '{}'? It has {}, and "
                 "--device_table selects a different table",
                 kind, name, closestMatch(name.substr(0, 80), names), fmt::join(names, ", "));
}

/// Splits a name into lowercase alphanumeric words.
std::set<std::string> wordsOfName(std::string_view name) {
  std::set<std::string> words;
  std::string word;
  for (unsigned char c : inLowerCase(name) + ' ')
    if (std::isalnum(c))
      word += static_cast<char>(c);
    else if (!word.empty())
      words.insert(std::exchange(word, {}));
  return words;
}

} // namespace

DeviceTable DeviceTable::parse(std::string_view text, std::string_view source) {
  Json json = parseJson(text, source);
  TableEntry root(json, std::string(source),
                  {"sources", "host_network_gb_per_s", "devices", "instances"});
  DeviceTable table{.hostNetworkBytes = 1e9 * root.number("host_network_gb_per_s")};
  std::set<std::string> taken{"host", "all"};
  auto newName = [&](const TableEntry &entry) {
    entry.require(taken.insert(inLowerCase(entry.name("name"))).second, "name",
                  "unique, and neither host nor all");
    return entry.name("name");
  };
  root.forEach("devices",
               {"name", "memory_gib", "tflops", "memory_gb_per_s", "efficiency", "calibrated",
                "efficiency_source", "per_machine", "link_gb_per_s", "network_gb_per_s"},
               [&](const TableEntry &entry) {
                 table.gpus.push_back(
                     {newName(entry),
                      static_cast<uint64_t>(entry.number("memory_gib") * 0x1p30),
                      {entry.rates("tflops"), 1e9 * entry.number("memory_gb_per_s")},
                      entry.number("efficiency", 1),
                      entry.boolean("calibrated"),
                      entry.count("per_machine"),
                      1e9 * entry.number("link_gb_per_s"),
                      1e9 * entry.number("network_gb_per_s")});
               });
  root.forEach("instances", {"name", "device", "devices", "usd_per_hour", "date"},
               [&](const TableEntry &entry) {
                 entry.require(std::ranges::count(table.gpus, entry.name("device"), &GpuSpec::name),
                               "device", "the name of one of the devices");
                 table.instances.push_back({newName(entry), entry.name("device"),
                                            entry.count("devices"), entry.number("usd_per_hour"),
                                            entry.name("date")});
               });
  return table;
}

const GpuSpec &DeviceTable::gpu(std::string_view name) const {
  return entryNamed(gpus, name, "device");
}

const CloudInstance &DeviceTable::instance(std::string_view name) const {
  return entryNamed(instances, name, "instance");
}

const GpuSpec *DeviceTable::recognize(std::string_view productName) const {
  const GpuSpec *best = nullptr;
  for (const GpuSpec &spec : gpus)
    if (std::ranges::includes(wordsOfName(productName), wordsOfName(spec.name)) &&
        (!best || spec.name.size() > best->name.size()))
      best = &spec;
  return best;
}

} // namespace kiln
