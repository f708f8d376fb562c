// Converts responses of the hub's `tree` API to version 1 of the cache's `trees/<commit>.json`.
#include "runtime/io/hub/Listing.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"

#include <algorithm>

namespace kiln {

static constexpr uint64_t maxListingBytes = 64 << 20;

/// The target of `Link: <url>; rel="next"`, or empty.
static std::string nextPage(const HttpResponse &response) {
  std::string links = response.header("link");
  size_t relation = links.find(R"(rel="next")");
  if (relation == std::string::npos)
    return "";
  size_t begin = links.rfind('<', relation) + 1;
  return links.substr(begin, links.find('>', begin) - begin);
}

static Json toCacheEntry(const Json &entry) {
  Json cached{{"size", entry.at("size")}, {"blob_id", entry.at("oid").get<std::string>()}};
  if (Json lfs = entry.value("lfs", Json()); !lfs.is_null())
    cached.update({{"lfs_sha256", lfs.at("oid").get<std::string>()}, {"lfs_size", lfs.at("size")}});
  if (Json xet = entry.value("xetHash", Json()); xet.is_string())
    cached["xet_hash"] = xet;
  return cached;
}

std::optional<Listing> Listing::fetch(HttpClient &client, std::string url, int maxPages) try {
  Listing listing;
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == maxPages)
      return std::nullopt;
    std::string body;
    HttpResponse response = client.get(url, 0, [&](uint64_t, std::string_view bytes) {
      if (body.append(bytes).size() > maxListingBytes)
        throw failure("the listing is too long");
    });
    if (response.status != 200 || !response.error.empty())
      return std::nullopt;
    for (const Json &entry : parseJson(body, "the listing").get<Json::array_t>())
      if (entry.at("type") == "file")
        listing.files[entry.at("path").get<std::string>()] = toCacheEntry(entry);
    url = nextPage(response);
  }
  return listing.files.empty() ? std::nullopt : std::optional(listing);
} catch (const std::exception &) {
  return std::nullopt;
}

std::optional<Listing> Listing::read(const std::filesystem::path &path) try {
  Json stored = parseJson(readFile(path, "listing", maxListingBytes), path.string());
  Listing listing;
  listing.files = stored.at("files").get<Json::object_t>();
  auto isEntry = [](const Json &entry) {
    return entry.value("lfs_sha256", entry.at("blob_id")).is_string();
  };
  bool isValid = stored.at("format_version") == 1 && std::ranges::all_of(listing.files, isEntry);
  return isValid ? std::optional(listing) : std::nullopt;
} catch (const std::exception &) {
  return std::nullopt;
}

std::string Listing::toFileContents() const {
  return Json{{"format_version", 1}, {"files", files}}.dump(1);
}

std::vector<std::string> Listing::names() const {
  std::vector<std::string> all;
  for (const auto &file : files.items())
    all.push_back(file.key());
  return all;
}

std::string Listing::hashOf(const std::string &file) const {
  const Json &entry = files.at(file);
  return entry.value("lfs_sha256", entry.at("blob_id"));
}

} // namespace kiln
