// Finds libcurl under the names that distributions give it.
#include "runtime/hub/CurlLibrary.h"

#include "runtime/base/Error.h"

#include <dlfcn.h>

namespace kiln {

static void *openCurl() {
  for (const char *name : {"libcurl.so.4", "libcurl-gnutls.so.4", KILN_CURL_LIBRARY})
    if (void *library = ::dlopen(name, RTLD_NOW | RTLD_LOCAL))
      return library;
  throw failure("the hub needs libcurl, which cannot be loaded; install it (libcurl4 on Debian), "
                "or give a local folder");
}

static CurlLibrary loadCurl() {
  void *library = openCurl();
  auto load = [&]<typename Function>(Function &function, const char *name) {
    function = reinterpret_cast<Function>(::dlsym(library, name));
    if (!function)
      throw failure("this system's libcurl lacks {}", name);
  };
  CurlLibrary curl{};
  load(curl.easyInit, "curl_easy_init");
  load(curl.easyReset, "curl_easy_reset");
  load(curl.easySetOption, "curl_easy_setopt");
  load(curl.easyPerform, "curl_easy_perform");
  load(curl.easyGetInfo, "curl_easy_getinfo");
  load(curl.easyErrorText, "curl_easy_strerror");
  load(curl.easyCleanup, "curl_easy_cleanup");
  return curl;
}

const CurlLibrary &CurlLibrary::get() {
  static const CurlLibrary curl = loadCurl();
  return curl;
}

} // namespace kiln
