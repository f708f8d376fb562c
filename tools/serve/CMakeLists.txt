# Linked statically where the archives exist, so that `kiln` starts faster and is self-contained.
find_library(EVENT_CORE_LIBRARY NAMES libevent_core.a event_core REQUIRED)
find_library(EVENT_EXTRA_LIBRARY NAMES libevent_extra.a event_extra REQUIRED)
find_path(EVENT_INCLUDE_DIR event2/http.h REQUIRED)

kiln_library(KilnServe KilnApi ${EVENT_EXTRA_LIBRARY} ${EVENT_CORE_LIBRARY})
target_include_directories(KilnServe SYSTEM PRIVATE ${EVENT_INCLUDE_DIR})
