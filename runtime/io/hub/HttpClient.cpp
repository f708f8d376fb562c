// Implements HttpClient on one libcurl handle, and the retry schedule.
#include "runtime/io/hub/HttpClient.h"

#include "runtime/base/Error.h"
#include "runtime/base/SharedLibrary.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <curl/curl.h>
#include <optional>
#include <poll.h>

namespace kiln {
namespace {

/// libcurl is loaded with dlopen, because linking it would load thirty libraries on every start.
struct CurlLibrary {
  /// Loads the library on the first call.
  static const CurlLibrary &get();

  decltype(&curl_easy_init) easyInit;
  decltype(&curl_easy_reset) easyReset;
  decltype(&curl_easy_setopt) easySetOption;
  decltype(&curl_easy_perform) easyPerform;
  decltype(&curl_easy_getinfo) easyGetInfo;
  decltype(&curl_easy_strerror) easyErrorText;
  decltype(&curl_easy_cleanup) easyCleanup;
};

/// Distributions install libcurl under different names.
CurlLibrary loadCurl() {
  SharedLibrary library(std::array{"libcurl.so.4", "libcurl-gnutls.so.4", KILN_CURL_LIBRARY},
                        "the hub needs libcurl",
                        "install it (libcurl4 on Debian), or give a local directory");
  CurlLibrary curl{};
  library.load(curl.easyInit, "curl_easy_init");
  library.load(curl.easyReset, "curl_easy_reset");
  library.load(curl.easySetOption, "curl_easy_setopt");
  library.load(curl.easyPerform, "curl_easy_perform");
  library.load(curl.easyGetInfo, "curl_easy_getinfo");
  library.load(curl.easyErrorText, "curl_easy_strerror");
  library.load(curl.easyCleanup, "curl_easy_cleanup");
  return curl;
}

const CurlLibrary &CurlLibrary::get() {
  static const CurlLibrary curl = loadCurl();
  return curl;
}

/// The state of one transfer, for libcurl's callbacks. Exceptions must not unwind through C code,
/// so they are stored here and rethrown afterwards.
struct Transfer {
  const HttpClient::Sink *sink;
  HttpResponse response;
  uint64_t position = 0;
  std::exception_ptr exception;

  void onHeader(const std::string &line) {
    if (line.starts_with("HTTP/")) {
      // A proxy's response may precede the server's.
      response = {.status = std::strtol(&line[std::min(line.find(' '), line.size())], nullptr, 10)};
      return;
    }
    size_t colon = line.find(':');
    if (colon == std::string::npos)
      return;
    std::string name = line.substr(0, colon), value = line.substr(colon + 1);
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    value.erase(value.find_last_not_of(" \t\r\n") + 1).erase(0, value.find_first_not_of(" \t"));
    if (name == "content-range" && response.status == 206 && value.starts_with("bytes "))
      position = std::strtoull(&value[6], nullptr, 10);
    response.headers[name] = value;
  }

  void onBody(std::string_view bytes) {
    if (!sink || (response.status != 200 && response.status != 206))
      return;
    (*sink)(position, bytes);
    position += bytes.size();
  }

  template <bool IsHeader>
  static size_t receive(char *data, size_t, size_t size, void *self) {
    auto &transfer = *static_cast<Transfer *>(self);
    try {
      IsHeader ? transfer.onHeader({data, size}) : transfer.onBody({data, size});
      return size;
    } catch (...) {
      transfer.exception = std::current_exception();
      return 0;
    }
  }
};

/// Whether `url` starts with exactly the scheme and authority of `endpoint`.
bool hasSameOrigin(std::string_view url, std::string_view endpoint) {
  size_t separator = endpoint.find("://");
  size_t authority = separator == std::string_view::npos ? 0 : separator + 3;
  return url.starts_with(std::string(endpoint.substr(0, endpoint.find('/', authority))) + "/");
}

/// Reads the seconds until an exhausted quota resets from `RateLimit: "api";r=0;t=55`.
std::optional<uint32_t> secondsUntilReset(const HttpResponse &response) {
  std::string limit = response.header("ratelimit");
  std::erase(limit, ' ');
  constexpr std::string_view usedUp = ";r=0;t=";
  size_t at = limit.find(usedUp);
  uint32_t seconds = 0;
  if (response.status != 429 || at == std::string::npos ||
      std::from_chars(&limit[at + usedUp.size()], &limit[limit.size()], seconds).ec != std::errc())
    return std::nullopt;
  return seconds;
}

} // namespace

struct HttpClient::Session {
  const CurlLibrary &curl = CurlLibrary::get();
  std::unique_ptr<CURL, void (*)(CURL *)> handle{curl.easyInit(), curl.easyCleanup};
  std::array<char, CURL_ERROR_SIZE> errorText{};

  template <typename T>
  void set(CURLoption option, T value) {
    curl.easySetOption(handle.get(), option, value);
  }
};

std::string HttpResponse::header(const std::string &name) const {
  auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::string HttpResponse::describe() const {
  if (!error.empty())
    return error;
  if (retryAfter.count() == 0)
    return fmt::format("HTTP status {}", status);
  return fmt::format("HTTP status {} and a request to wait {} s", status, retryAfter.count());
}

HttpClient::HttpClient(const HubOptions &options) : options(options) {}

HttpClient::~HttpClient() = default;

HttpResponse HttpClient::head(const std::string &url) { return perform(url, 0, nullptr); }

HttpResponse HttpClient::get(const std::string &url, uint64_t first, const Sink &sink) {
  return perform(url, first, &sink);
}

HttpResponse HttpClient::perform(const std::string &url, uint64_t first, const Sink *sink) {
  if (!std::ranges::all_of(options.token, [](unsigned char c) { return std::isgraph(c); }))
    throw badInput(
        "the hub token holds a space or a control character; check --token and HF_TOKEN");
  if (!url.starts_with("https://") && !url.starts_with("http://"))
    return {.error = fmt::format("'{}' is not an HTTP address", url)};
  if (!session)
    session = std::make_unique<Session>();
  const CurlLibrary &curl = session->curl;
  CURL *handle = session->handle.get();
  curl.easyReset(handle);

  Transfer transfer{sink};
  std::string range = fmt::format("{}-", first);
  std::string authorization = "Authorization: Bearer " + options.token;
  curl_slist headers{authorization.data(), nullptr};
  session->set(CURLOPT_URL, url.c_str());
  session->set(CURLOPT_USERAGENT, KILN_USER_AGENT);
  session->set(CURLOPT_NOBODY, sink ? 0L : 1L);
  if (first > 0)
    session->set(CURLOPT_RANGE, range.c_str());
  if (!options.token.empty() && hasSameOrigin(url, options.endpoint))
    session->set(CURLOPT_HTTPHEADER, &headers);
  if (!options.certificateFile.empty())
    session->set(CURLOPT_CAINFO, options.certificateFile.c_str());
  if (!options.certificateDirectory.empty())
    session->set(CURLOPT_CAPATH, options.certificateDirectory.c_str());
  session->set(CURLOPT_NOSIGNAL, 1L);
  session->set(CURLOPT_CONNECTTIMEOUT, std::min(options.etagTimeoutSeconds, 30L));
  session->set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  // libcurl limits this option to the range of a short.
  session->set(
      CURLOPT_LOW_SPEED_TIME,
      std::min(sink ? options.downloadTimeoutSeconds : options.etagTimeoutSeconds, 32767L));
  session->set(CURLOPT_BUFFERSIZE, 512L << 10);
  session->set(CURLOPT_ERRORBUFFER, session->errorText.data());
  session->set(CURLOPT_HEADERFUNCTION, &Transfer::receive<true>);
  session->set(CURLOPT_HEADERDATA, &transfer);
  session->set(CURLOPT_WRITEFUNCTION, &Transfer::receive<false>);
  session->set(CURLOPT_WRITEDATA, &transfer);

  CURLcode code = curl.easyPerform(handle);
  if (transfer.exception)
    std::rethrow_exception(transfer.exception);
  HttpResponse response = std::move(transfer.response);
  if (code != CURLE_OK)
    response.error = session->errorText[0] ? session->errorText.data() : curl.easyErrorText(code);
  char *redirect = nullptr;
  if (curl.easyGetInfo(handle, CURLINFO_REDIRECT_URL, &redirect) == CURLE_OK && redirect)
    response.redirect = redirect;
  curl_off_t retryAfter = 0;
  curl.easyGetInfo(handle, CURLINFO_RETRY_AFTER, &retryAfter);
  response.retryAfter = std::chrono::seconds(
      secondsUntilReset(response).value_or(std::clamp<curl_off_t>(retryAfter, 0, UINT32_MAX)));
  return response;
}

/// Backoff retries five times, after 1, 2, 4, 8 and 8 seconds unless the server specifies a delay.
bool Backoff::wait(const HttpResponse &response) {
  constexpr int maxRetries = 5, maxDoublings = 3;
  // The hub's rate limits are counted in windows of five minutes.
  constexpr std::chrono::minutes longestWait{10};
  if (retries == maxRetries || response.retryAfter > longestWait)
    return false;
  std::chrono::milliseconds pause = first * (1 << std::min(retries++, maxDoublings));
  // The server rounds its number of seconds down, so wait slightly longer.
  if (response.retryAfter.count() > 0)
    pause = response.retryAfter + first;
  inform(fmt::format("the hub failed with {}; retry {} of {} in {:g} s", response.describe(),
                     retries, maxRetries, std::chrono::duration<double>(pause).count()));
  // Unlike sleep_for, this returns when a signal is handled.
  if (::poll(nullptr, 0, static_cast<int>(pause.count())) < 0)
    throw Error(ExitStatus::Interrupted, "interrupted");
  return true;
}

} // namespace kiln
