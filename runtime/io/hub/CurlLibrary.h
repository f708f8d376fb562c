// libcurl is loaded with dlopen, because linking it would load thirty libraries on every start.
#pragma once

#include <curl/curl.h>

namespace kiln {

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

} // namespace kiln
