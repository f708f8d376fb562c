// The decision file that `kiln tune` builds up, change by change.
#pragma once

#include "tools/profile/Advice.h"

namespace kiln {

class TunedFile {
public:
  /// This file, and then `decisions`, whose rules get `why`. A setting of the compiler has no place
  /// for one, so its reason goes into the description.
  TunedFile with(const OrderedJson &decisions, const std::string &why) const;

  bool isEmpty() const { return compiler.empty() && rules.empty(); }

  /// A rule to a line.
  std::string text(const std::string &description) const;

private:
  OrderedJson compiler = OrderedJson::object();
  std::map<std::string, std::string> reasons;
  std::vector<OrderedJson> rules;
};

} // namespace kiln
