// The lists of names here must match those in docs/tables.md.
#include "runtime/io/data/Columns.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"

#include <algorithm>

namespace kiln {

Columns::Columns(std::string owner, std::span<const std::string> names, bool named)
    : subject(std::move(owner)), all(names.begin(), names.end()), named(named) {
  for (size_t index = 0; index < all.size(); ++index)
    byFoldedName.emplace(normalizeColumnName(all[index]), index);
}

void Columns::merge(const std::string &name) {
  if (std::string folded = normalizeColumnName(name); !byFoldedName.contains(folded)) {
    byFoldedName.emplace(std::move(folded), all.size());
    all.push_back(name);
  }
}

std::optional<std::string> Columns::find(std::initializer_list<std::string_view> wanted) const {
  for (std::string_view name : wanted) {
    auto [first, last] = byFoldedName.equal_range(normalizeColumnName(name));
    if (std::count_if(first, last, [&](auto &entry) { return all[entry.second] == name; }) == 1)
      return std::string(name);
    if (std::distance(first, last) > 1)
      throw badInput("{} has several columns named '{}'; rename all but one", subject, name);
    if (first != last)
      return all[first->second];
  }
  return std::nullopt;
}

std::string Columns::require(const std::string &name, std::string_view flag) const {
  if (std::optional<std::string> column = find({name}))
    return *column;
  throw badInput("{} has no column '{}', which {} names; {}{}", subject, name, flag, describe(),
                 named && parseNumber(name) ? ". If its first line is data, give --header false"
                                            : "");
}

std::string Columns::choose(const std::string &given, std::string_view flag,
                            std::string_view content,
                            std::initializer_list<std::string_view> usual) const {
  if (!given.empty())
    return require(given, flag);
  if (std::optional<std::string> column = find(usual))
    return *column;
  throw badInput("cannot tell which column of {} holds the {}; {}. Name it with {}", subject,
                 content, describe(), flag);
}

std::string Columns::describe() const {
  return fmt::format("{}its columns are {}", named ? "" : "it has no header, so ", quoteNames(all));
}

/// Each word in `words` has a space before and after it.
static bool isAmong(const std::string &folded, std::string_view words) {
  return !folded.empty() && words.find(' ' + folded + ' ') != std::string_view::npos;
}

bool isTextColumnName(std::string_view name) {
  constexpr std::string_view stems =
      " text textpair sentence question query premise hypothesis passage document context answer "
      "title headline subject body content abstract prompt response claim evidence ";
  // The two texts of a pair may be numbered or lettered.
  std::string folded = normalizeColumnName(name);
  return isAmong(folded, stems) || (folded.find_last_of("12ab") + 1 == folded.size() &&
                                    isAmong(folded.substr(0, folded.size() - 1), stems));
}

bool isNegativeColumnName(std::string_view name) {
  return normalizeColumnName(name).starts_with("negative");
}

bool isIdColumnName(std::string_view name) {
  return isBlank(name) ||
         isAmong(normalizeColumnName(name), " id idx index unnamed:0 indexlevel0 ");
}

bool isConventionalColumnName(std::string_view name) {
  return isAmong(normalizeColumnName(name),
                 " text textpair sentence sentence1 sentence2 question question1 question2 context "
                 "premise hypothesis query label labels id idx tokens words nertags tags image "
                 "imagepath audio audiopath path file filename anchor ");
}

std::vector<std::string> findConventionalTextColumns(const Columns &columns,
                                                     std::string_view remedy) {
  constexpr std::pair<std::string_view, std::string_view> pairs[] = {{"text", "text_pair"},
                                                                     {"sentence1", "sentence2"},
                                                                     {"question", "sentence"},
                                                                     {"question1", "question2"},
                                                                     {"premise", "hypothesis"}};
  std::vector<std::string> chosen;
  for (auto [first, second] : pairs)
    if (auto text = columns.find({first}); text && chosen.empty())
      if (auto pair = columns.find({second}))
        chosen = {*text, *pair};
  if (auto text = columns.find({"text", "sentence"}); text && chosen.empty())
    chosen = {*text};
  for (const std::string &other : columns.names())
    if (!chosen.empty() && std::ranges::count(chosen, other) == 0 && isTextColumnName(other))
      throw badInput("{} has '{}' beside {}, and it may be a text too; {}", columns.owner(), other,
                     quoteNames(chosen), remedy);
  return chosen;
}

std::string quoteNames(std::span<const std::string> names) {
  constexpr size_t shown = 12;
  std::string list;
  for (const std::string &name : names.first(std::min(names.size(), shown)))
    list += fmt::format("{}'{:.80}'", list.empty() ? "" : ", ", name);
  return names.size() > shown ? fmt::format("{} and {} more", list, names.size() - shown) : list;
}

} // namespace kiln
