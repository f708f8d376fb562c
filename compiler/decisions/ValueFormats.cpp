// Reads, writes and describes each kind of value.
#include "compiler/decisions/ValueFormats.h"

#include "runtime/base/ByteSize.h"

#include <charconv>

namespace kiln {

/// Far above any useful tile or token budget, and small enough that their products fit 64 bits.
constexpr int64_t maxDecidedExtent = 1 << 20;
/// An adapter of a higher rank would be larger than any layer.
constexpr int64_t maxLoraRank = 1 << 14;

ValueFormat<bool> switchFormat() {
  return {&LocatedJson::boolean, [](bool value) { return Json(value); }, {{"type", "boolean"}}};
}

ValueFormat<int64_t> integerFormat(int64_t min, int64_t max) {
  return {[=](const LocatedJson &json) { return json.integer(min, max); },
          [](int64_t value) { return Json(value); },
          {{"type", "integer"}, {"minimum", min}, {"maximum", max}}};
}

ValueFormat<std::optional<int64_t>> tokenCountFormat() {
  ValueFormat<int64_t> count = integerFormat(1, maxDecidedExtent);
  return {count.read, [](std::optional<int64_t> value) { return value ? Json(*value) : Json(); },
          count.schema};
}

ValueFormat<std::optional<uint64_t>> byteSizeFormat() {
  return {
      [](const LocatedJson &json) {
        std::optional<uint64_t> bytes =
            parseByteSize(json.value.is_string() ? json.text() : json.value.dump());
        if (!bytes)
          throw json.mismatch("a size such as \"12GiB\" or \"500MB\", or a number of bytes");
        return bytes;
      },
      [](std::optional<uint64_t> value) { return value ? Json(formatByteSize(*value)) : Json(); },
      {{"type", Json::array({"string", "integer"})}, {"minimum", 1}}};
}

ValueFormat<CacheTile> tileFormat() {
  const std::map<std::string, std::optional<int64_t> CacheTile::*> sides{
      {"rows", &CacheTile::rows}, {"columns", &CacheTile::columns}, {"depth", &CacheTile::depth}};
  ValueFormat<int64_t> extent = integerFormat(1, maxDecidedExtent);
  std::vector<std::string> keys;
  Json properties;
  for (const auto &side : sides) {
    keys.push_back(side.first);
    properties[side.first] = extent.schema;
  }
  return {[=](const LocatedJson &json) {
            CacheTile tile;
            for (const LocatedJson &member : json.members(keys))
              tile.*sides.at(member.key) = extent.read(member);
            return tile;
          },
          [=](const CacheTile &tile) {
            Json json = Json::object();
            for (const auto &[key, side] : sides)
              if (tile.*side)
                json[key] = *(tile.*side);
            return json;
          },
          {{"type", "object"}, {"properties", properties}, {"additionalProperties", false}}};
}

ValueFormat<Smoothing> smoothingFormat() {
  // Each channel adds a comparison to the generated code.
  constexpr size_t maxChannels = 256;
  ValueFormat<int64_t> factor = integerFormat(1, 1 << 10);
  return {[=](const LocatedJson &json) {
            if (!json.value.is_object() || json.children.size() > maxChannels)
              throw json.mismatch(fmt::format(
                  R"(an object of up to {} channels and their factors, such as {{"308": 4}})",
                  maxChannels));
            Smoothing smoothing;
            for (const LocatedJson &member : json.children) {
              uint32_t channel = 0;
              std::from_chars(member.key.data(), member.key.data() + member.key.size(), channel);
              if (std::to_string(channel) != member.key)
                throw member.error(
                    fmt::format("{} is not the number of a channel", excerptOf(member.key)));
              smoothing[channel] = factor.read(member);
            }
            return smoothing;
          },
          [](const Smoothing &smoothing) {
            Json json = Json::object();
            for (auto [channel, value] : smoothing)
              json[std::to_string(channel)] = value;
            return json;
          },
          {{"type", "object"},
           {"maxProperties", maxChannels},
           {"propertyNames", {{"pattern", "^(0|[1-9][0-9]*)$"}}},
           {"additionalProperties", factor.schema}}};
}

ValueFormat<std::optional<LoraShape>> loraFormat() {
  ValueFormat<int64_t> rank = integerFormat(1, maxLoraRank);
  auto read = [=](const LocatedJson &json) -> std::optional<LoraShape> {
    if (json.value == false)
      return std::nullopt;
    if (!json.value.is_object())
      throw json.mismatch(R"(false, or an object such as {"r": 8, "alpha": 16, "dropout": 0.1})");
    LoraShape shape;
    for (const LocatedJson &member :
         json.members(std::array<std::string, 3>{"r", "alpha", "dropout"})) {
      bool isAmount = member.value.is_number() && member.value >= 0;
      if (member.key == "r")
        shape.rank = rank.read(member);
      else if (member.key == "alpha" && isAmount)
        shape.alpha = member.value.get<double>();
      else if (isAmount && member.value < 1)
        shape.dropout = member.value.get<double>();
      else
        throw member.mismatch(member.key == "alpha" ? "a number from 0 up"
                                                    : "a number from 0 to less than 1");
    }
    return shape;
  };
  auto write = [](const std::optional<LoraShape> &shape) {
    Json json = shape ? Json::object() : Json(false);
    if (shape && shape->rank)
      json["r"] = *shape->rank;
    if (shape && shape->alpha)
      json["alpha"] = *shape->alpha;
    if (shape && shape->dropout)
      json["dropout"] = *shape->dropout;
    return json;
  };
  Json amount = {{"type", "number"}, {"minimum", 0}}, rate = amount;
  rate["exclusiveMaximum"] = 1;
  return {read,
          write,
          {{"type", Json::array({"object", "boolean"})},
           {"not", {{"const", true}}},
           {"properties", {{"r", rank.schema}, {"alpha", amount}, {"dropout", rate}}},
           {"additionalProperties", false}}};
}

} // namespace kiln
