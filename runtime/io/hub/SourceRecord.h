// Records the files and commits from which one job loaded its models.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace kiln {

struct SourceRecord {
  /// Each file that was found, by "<model>@<revision>/<file>".
  std::map<std::string, std::filesystem::path> files;
  /// The commit of each "<model>@<revision>". Opening the model again uses the same commit, even if
  /// the branch has moved since.
  std::map<std::string, std::string> commits;
};

} // namespace kiln
