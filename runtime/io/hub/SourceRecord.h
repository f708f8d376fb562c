// The files and commits that one job took its models from.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace kiln {

struct SourceRecord {
  /// Each file that was found, by "<model>@<revision>/<file>".
  std::map<std::string, std::filesystem::path> files;
  /// The commit of each "<model>@<revision>". Opening it again gives the same commit, even if the
  /// branch has moved since.
  std::map<std::string, std::string> commits;
};

} // namespace kiln
