// The rest of this file formats the errors for a file that is unavailable, with advice.
#include "runtime/io/hub/HubRepository.h"

namespace kiln {

std::string HubRepository::describeUnknown(const std::string &file) const {
  if (!commit || (listing && listing->contains(file)))
    return fmt::format("'{}' is not a directory, the cache '{}' does not have its {}", name,
                       options.cacheDir.string(), file);
  return fmt::format("the cache '{}' does not say whether '{}' has a {}", options.cacheDir.string(),
                     name, file);
}

std::string HubRepository::suggestLocalDirectory() const {
  std::error_code ignored;
  if (!commit || listing || !std::filesystem::is_directory(cache.snapshotOf(*commit), ignored))
    return "give a local directory";
  return fmt::format("if the cached files are all that the model needs, give their directory '{}'",
                     cache.snapshotOf(*commit).string());
}

Error HubRepository::errorForResponse(const std::string &file, const HttpResponse &response) const {
  std::string code = response.header("x-error-code");
  std::string advice = options.token.empty() ? "give a token with --token or HF_TOKEN"
                                             : "check that the token has access";
  if (code == "GatedRepo")
    return badInput("the {} '{}' is gated: accept its terms at {} and {}", noun(), name, pageUrl(),
                    advice);
  if (code == "RevisionNotFound")
    return badInput("the {} '{}' has no revision '{}'; check --revision", noun(), name,
                    options.revision);
  if (response.status == 401 || response.status == 403 || response.status == 404)
    return badInput("'{}' is neither a directory nor a {} that {} offers (HTTP status {} for {}); "
                    "check the name, and for a private one {}",
                    name, noun(), options.endpoint, response.status, file, advice);
  return failure("{}, and the hub at {} is unreachable: {}; {}, or {}", describeUnknown(file),
                 options.endpoint, response.describe(),
                 response.isRetryable() ? "try again later" : "check the network",
                 suggestLocalDirectory());
}

void HubRepository::throwMissing(const std::string &file) const {
  if (!commit)
    throw badInput("'{}' is not a directory, and {} has no such {} with a {} at revision '{}'; "
                   "check the name",
                   name, options.endpoint, noun(), file, options.revision);
  throw badInput("the {} '{}' has no {} at revision '{}'", noun(), name, file, options.revision);
}

} // namespace kiln
