// Reads the environment with the precedence that `huggingface_hub` gives it.
#include "runtime/hub/HubOptions.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>

namespace kiln {

/// The first of the variables that is set and not empty.
static std::string variable(std::initializer_list<const char *> names, std::string fallback = "") {
  for (const char *name : names)
    if (const char *value = std::getenv(name); value && *value)
      return value;
  return fallback;
}

static std::filesystem::path expandHome(const std::string &path) {
  return path == "~" || path.starts_with("~/") ? variable({"HOME"}, ".") + path.substr(1) : path;
}

static bool isTrue(std::string value) {
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

static long seconds(const char *name, long fallback) {
  constexpr long day = 24L * 60 * 60;
  long value = std::strtol(variable({name}).c_str(), nullptr, 10);
  return value > 0 ? std::min(value, day) : fallback;
}

static std::string readToken(const std::filesystem::path &home) {
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty())
    std::ifstream(expandHome(variable({"HF_TOKEN_PATH"}, home / "token"))) >> token;
  token.erase(token.find_last_not_of(" \t\r\n") + 1);
  return token.erase(0, token.find_first_not_of(" \t\r\n"));
}

HubOptions HubOptions::fromEnvironment(const std::string &revision,
                                       const std::filesystem::path &cacheDir) {
  HubOptions options;
  if (!revision.empty())
    options.revision = revision;
  std::filesystem::path home =
      expandHome(variable({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface"));
  options.cacheDir = expandHome(
      cacheDir.empty() ? variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub")
                       : cacheDir.string());
  options.endpoint = variable({"HF_ENDPOINT"}, options.endpoint);
  options.endpoint.erase(options.endpoint.find_last_not_of('/') + 1);
  options.token = readToken(home);
  options.offline = isTrue(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  options.certificateFile = variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  options.certificateFolder = variable({"SSL_CERT_DIR"});
  options.lookupSeconds = seconds("HF_HUB_ETAG_TIMEOUT", options.lookupSeconds);
  options.downloadSeconds = seconds("HF_HUB_DOWNLOAD_TIMEOUT", options.downloadSeconds);
  return options;
}

} // namespace kiln
