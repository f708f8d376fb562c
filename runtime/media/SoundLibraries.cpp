// Finds each library on the system, or else where this build found it.
#include "runtime/media/SoundLibraries.h"

#include "runtime/base/SharedLibrary.h"

#include <array>

namespace kiln {

const SndfileLibrary &SndfileLibrary::get() {
  static const SndfileLibrary functions = [] {
    SharedLibrary library(std::array{"libsndfile.so.1", KILN_SOUND_LIBRARIES "/libsndfile.so.1"},
                          "reading a recording needs libsndfile",
                          "install it (libsndfile1 on Debian)");
    SndfileLibrary loaded{};
    library.load(loaded.open, "sf_open");
    library.load(loaded.read, "sf_readf_float");
    library.load(loaded.error, "sf_error");
    library.load(loaded.errorText, "sf_strerror");
    library.load(loaded.close, "sf_close");
    return loaded;
  }();
  return functions;
}

const SoxrLibrary &SoxrLibrary::get() {
  static const SoxrLibrary functions = [] {
    SharedLibrary library(std::array{"libsoxr.so.0", KILN_SOUND_LIBRARIES "/libsoxr.so.0"},
                          "changing a recording's rate needs libsoxr",
                          "install it (libsoxr0 on Debian)");
    SoxrLibrary loaded{};
    library.load(loaded.create, "soxr_create");
    library.load(loaded.process, "soxr_process");
    library.load(loaded.destroy, "soxr_delete");
    return loaded;
  }();
  return functions;
}

} // namespace kiln
