// Columns of text for a terminal.
#pragma once

#include <string>
#include <vector>

namespace kiln {

/// With a question mark for each control character, so that a name cannot steer a terminal.
std::string printable(std::string text);

class TextTable {
public:
  /// A heading that starts with '<' has its column on the left, and any other on the right.
  explicit TextTable(std::vector<std::string> headings);

  void add(std::vector<std::string> cells);

  /// A column whose cells are all empty is left out.
  std::string text() const;

private:
  std::vector<bool> isLeft;
  std::vector<std::vector<std::string>> rows;
};

} // namespace kiln
