// Reads the environment variables with the same precedence as `huggingface_hub`.
#include "runtime/io/hub/HubOptions.h"

#include "runtime/base/Error.h"

#include <pwd.h>
#include <unistd.h>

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

/// Like Python's `expanduser`: a leading "~" or "~name" is a home directory.
static std::string expandHome(const std::string &path) {
  if (!path.starts_with('~'))
    return path;
  size_t end = std::min(path.find('/'), path.size());
  std::string user = path.substr(1, end - 1), home = user.empty() ? variable({"HOME"}) : "";
  if (home.empty())
    if (const passwd *entry = user.empty() ? ::getpwuid(::getuid()) : ::getpwnam(user.c_str()))
      home = entry->pw_dir;
  return home.empty() ? path : home + path.substr(end);
}

/// Like Python's `expandvars`: $NAME and ${NAME} are replaced if they are set. `wordexp` is
/// unsuitable because it also splits words, expands wildcards and drops unset variables.
static std::string expandVariables(std::string path) {
  auto isWord = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  for (size_t at = 0; (at = path.find('$', at)) != std::string::npos;) {
    bool isBraced = path[at + 1] == '{';
    size_t first = at + 1 + isBraced, last = first;
    while (isWord(path[last]))
      ++last;
    const char *value = std::getenv(path.substr(first, last - first).c_str());
    if (!value || (isBraced && path[last] != '}')) {
      ++at;
      continue;
    }
    path.replace(at, last + isBraced - at, value);
    at += std::string_view(value).size();
  }
  return path;
}

std::filesystem::path pathVariable(std::initializer_list<const char *> names,
                                   std::string fallback) {
  return expandVariables(expandHome(variable(names, std::move(fallback))));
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

static std::string readStoredToken(const std::filesystem::path &home) {
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty())
    std::ifstream(pathVariable({"HF_TOKEN_PATH"}, home / "token")) >> token;
  token.erase(token.find_last_not_of(" \t\r\n") + 1);
  return token.erase(0, token.find_first_not_of(" \t\r\n"));
}

static std::string chooseToken(const HubFlags::Token &given, const std::filesystem::path &home) {
  if (const auto *token = std::get_if<std::string>(&given))
    return *token;
  const bool *isWanted = std::get_if<bool>(&given);
  if (isWanted ? !*isWanted : isTrue(variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})))
    return "";
  std::string token = readStoredToken(home);
  if (isWanted != nullptr && token.empty())
    throw badInput("--token True asks for the stored token, and there is none; set HF_TOKEN, or "
                   "run `hf auth login`");
  return token;
}

HubOptions HubOptions::fromEnvironment(const HubFlags &flags) {
  HubOptions options;
  if (!flags.revision.empty())
    options.revision = flags.revision;
  options.subfolder = flags.subfolder;
  options.record = flags.record;
  std::filesystem::path home =
      pathVariable({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
  options.cacheDir = expandHome(flags.cacheDir);
  if (flags.cacheDir.empty())
    options.cacheDir = pathVariable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub");
  options.endpoint = variable({"HF_ENDPOINT"}, options.endpoint);
  options.endpoint.erase(options.endpoint.find_last_not_of('/') + 1);
  options.token = chooseToken(flags.token, home);
  options.offline =
      flags.localFilesOnly || isTrue(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  options.certificateFile = variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  options.certificateDirectory = variable({"SSL_CERT_DIR"});
  options.etagTimeoutSeconds = seconds("HF_HUB_ETAG_TIMEOUT", options.etagTimeoutSeconds);
  options.downloadTimeoutSeconds =
      seconds("HF_HUB_DOWNLOAD_TIMEOUT", options.downloadTimeoutSeconds);
  return options;
}

} // namespace kiln
