// The functions of libsndfile and libsoxr. Linking them would load ten libraries at every start.
#pragma once

#include <sndfile.h>
#include <soxr.h>

namespace kiln {

struct SndfileLibrary {
  /// Loads the library on the first call.
  static const SndfileLibrary &get();

  decltype(&sf_open) open;
  decltype(&sf_readf_float) read;
  decltype(&sf_error) error;
  decltype(&sf_strerror) errorText;
  decltype(&sf_close) close;
};

struct SoxrLibrary {
  /// Loads the library on the first call.
  static const SoxrLibrary &get();

  decltype(&soxr_create) create;
  decltype(&soxr_process) process;
  decltype(&soxr_delete) destroy;
};

} // namespace kiln
