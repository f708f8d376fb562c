// The decision file that `kiln tune` builds up, change by change.
#pragma once

#include "tools/profile/Advice.h"

namespace kiln {

class TunedFile {
public:
  /// Returns a copy with `decisions` appended, and `why` set on each new rule. Compiler settings
  /// have no "why" key, so their reasons go into the description. Each gain in a `why` is relative
  /// to the changes that were kept before it.
  TunedFile with(const OrderedJson &decisions, const std::string &why) const;

  bool isEmpty() const { return compiler.empty() && rules.empty(); }

  /// Formats the file with one rule per line.
  std::string text(const std::string &description) const;

private:
  OrderedJson compiler = OrderedJson::object();
  std::map<std::string, std::string> reasons;
  std::vector<OrderedJson> rules;
};

} // namespace kiln
