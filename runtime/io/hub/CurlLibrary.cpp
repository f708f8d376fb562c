// Distributions install libcurl under different names.
#include "runtime/io/hub/CurlLibrary.h"

#include "runtime/base/SharedLibrary.h"

#include <array>

namespace kiln {

static CurlLibrary loadCurl() {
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

} // namespace kiln
