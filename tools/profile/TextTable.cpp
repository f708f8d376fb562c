// Measures the columns, and then pads the cells.
#include "tools/profile/TextTable.h"

#include <fmt/format.h>

#include <algorithm>

namespace kiln {

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
}

TextTable::TextTable(std::vector<std::string> headings) {
  for (std::string &heading : headings) {
    isLeft.push_back(heading.starts_with('<'));
    heading.erase(0, isLeft.back() ? 1 : 0);
  }
  add(std::move(headings));
}

void TextTable::add(std::vector<std::string> cells) {
  std::ranges::transform(cells, cells.begin(), printable);
  cells.resize(isLeft.size());
  rows.push_back(std::move(cells));
}

std::string TextTable::text() const {
  std::vector<size_t> widths(isLeft.size());
  for (size_t row = 1; row < rows.size(); ++row)
    for (size_t i = 0; i < widths.size(); ++i)
      if (!rows[row][i].empty())
        widths[i] = std::max({widths[i], rows[row][i].size(), rows[0][i].size()});
  std::string all;
  for (const std::vector<std::string> &row : rows) {
    std::string line;
    for (size_t i = 0; i < widths.size(); ++i)
      if (std::string padding(widths[i] - std::min(widths[i], row[i].size()), ' '); widths[i] > 0)
        line += "  " + (isLeft[i] ? row[i] + padding : padding + row[i]);
    all += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return all;
}

} // namespace kiln
