// Reads the members of a caller's JSON object. An unknown key or a value of the wrong type is an
// error, and a null counts as an absent key.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/io/hub/HubOptions.h"

#include <fmt/ranges.h>

namespace kiln {

class FieldReader {
public:
  /// `noun` is what errors call a member, such as "option". The object must outlive the reader.
  FieldReader(const Json &object, const char *noun) : object(object), noun(noun) {
    if (!object.is_object())
      throw badInput("the {}s must be a JSON object, not {}", noun, object.type_name());
  }

  bool has(const char *key) const { return object.contains(key) && !object[key].is_null(); }

  /// Leaves `field` as it is if the key is absent.
  template <typename T>
  void read(const char *key, T &field) {
    if (const Json *value = find(key))
      convert(*value, key, field);
  }

  const Json &require(const char *key) {
    if (const Json *value = find(key))
      return *value;
    throw badInput("the {} '{}' is missing", noun, key);
  }

  template <typename T>
  T require(const char *key) {
    T field{};
    convert(require(key), key, field);
    return field;
  }

  /// Checks the member's type, and copies it into `other`.
  template <typename T>
  void copy(const char *key, Json &other) {
    std::optional<T> field;
    read(key, field);
    if (field)
      other[key] = *field;
  }

  void readChoice(const char *key, std::string &field,
                  std::initializer_list<std::string_view> choices) {
    read(key, field);
    if (has(key) && std::ranges::count(choices, field) == 0)
      throw badInput("the {} '{}' cannot be '{:.80}'; the values are {}", noun, key, field,
                     fmt::join(choices.begin(), choices.end(), ", "));
  }

  /// For a member of which only one value is supported.
  void requireAbsentOr(const char *key, const Json &supported) {
    if (const Json *value = find(key); value && *value != supported)
      throw badInput("the {} '{}' can only be {} here; remove it", noun, key, supported.dump());
  }

  /// A reader of a member that is an object. An absent one counts as empty.
  FieldReader nested(const char *key) {
    static const Json empty = Json::object();
    const Json *value = find(key);
    return {value ? *value : empty, noun};
  }

  /// `user` names what the members are for in the error.
  void rejectUnknownKeys(std::string_view user) const {
    for (const auto &[key, value] : object.items())
      if (!value.is_null() && std::ranges::count(known, key) == 0)
        throw badInput("'{:.80}' is not {} {} for {}, which has {}", key,
                       noun[0] == 'o' ? "an" : "a", noun, user,
                       known.empty() ? "none" : fmt::format("{}", fmt::join(known, ", ")));
  }

private:
  const Json *find(const char *key) {
    if (std::ranges::count(known, key) == 0)
      known.emplace_back(key);
    return has(key) ? &object[key] : nullptr;
  }

  void convert(const Json &value, const char *key, HubFlags::Token &field) const {
    if (value.is_boolean())
      field = value.get<bool>();
    else if (value.is_string())
      field = value.get<std::string>();
    else
      throw badInput("the {} '{}' takes a string, true or false", noun, key);
  }

  template <typename T>
  void convert(const Json &value, const char *key, std::optional<T> &field) const {
    convert(value, key, field.emplace());
  }

  template <typename T>
  void convert(const Json &value, const char *key, T &field) const {
    auto check = [&](bool holds, std::string_view wanted) {
      if (!holds)
        throw badInput("the {} '{}' takes {}, not {:.80}", noun, key, wanted, value.dump());
    };
    if constexpr (std::is_same_v<T, bool>) {
      check(value.is_boolean(), "true or false");
    } else if constexpr (std::is_integral_v<T>) {
      uint64_t most = std::numeric_limits<T>::max();
      check(value.is_number_unsigned() && value.get<uint64_t>() <= most,
            fmt::format("a whole number from 0 to {}", most));
    } else if constexpr (std::is_floating_point_v<T>) {
      check(value.is_number(), "a number");
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      check(value.is_array() && std::ranges::all_of(value, &Json::is_string), "a list of strings");
    } else {
      check(value.is_string(), "a string");
    }
    value.get_to(field);
  }

  const Json &object;
  const char *noun;
  std::vector<std::string_view> known;
};

} // namespace kiln
