// Finds each library on the system, or else where this build found it.
#include "runtime/media/SoundLibraries.h"

#include "runtime/base/Error.h"

#include <dlfcn.h>

namespace kiln {
namespace {

class LoadedLibrary {
public:
  LoadedLibrary(const char *file, std::string_view purpose, std::string_view package) : file(file) {
    for (const std::string &path :
         {std::string(file), fmt::format(KILN_SOUND_LIBRARIES "/{}", file)})
      if (!handle)
        handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle)
      throw failure("{} needs {}, which cannot be loaded; install it ({} on Debian)", purpose, file,
                    package);
  }

  template <typename Function>
  void load(Function &function, const char *name) const {
    function = reinterpret_cast<Function>(::dlsym(handle, name));
    if (!function)
      throw failure("this system's {} lacks {}", file, name);
  }

private:
  const char *file;
  void *handle = nullptr;
};

} // namespace

const SndfileLibrary &SndfileLibrary::get() {
  static const SndfileLibrary functions = [] {
    LoadedLibrary library("libsndfile.so.1", "reading a recording", "libsndfile1");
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
    LoadedLibrary library("libsoxr.so.0", "changing a recording's rate", "libsoxr0");
    SoxrLibrary loaded{};
    library.load(loaded.create, "soxr_create");
    library.load(loaded.process, "soxr_process");
    library.load(loaded.destroy, "soxr_delete");
    return loaded;
  }();
  return functions;
}

} // namespace kiln
