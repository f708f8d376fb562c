// Columns of text for a terminal.
#pragma once

#include <string>
#include <vector>

namespace kiln {

/// Replaces control characters with '?', so that a name cannot inject terminal escape sequences.
std::string printable(std::string text);

class TextTable {
public:
  /// A column is left-aligned if its heading starts with '<', and right-aligned otherwise.
  explicit TextTable(std::vector<std::string> headings);

  void add(std::vector<std::string> cells);

  /// A column whose cells are all empty is left out.
  std::string text() const;

private:
  std::vector<bool> isLeft;
  std::vector<std::vector<std::string>> rows;
};

} // namespace kiln
