// The functions of Open MPI, whose binary interface has been `libmpi.so.40` since version 3. They
// are loaded on demand, so that neither a build nor a run with one rank needs MPI.
#pragma once

#include <cstddef>

namespace kiln {

struct OpenMpi {
  /// A communicator, a data type, an operation, a window or a request.
  using Handle = struct OpenMpiObject *;

  static constexpr int threadsFunneled = 1, sharedMemory = 0, anySource = -1;
  static const void *inPlace() { return reinterpret_cast<const void *>(1); }

  /// Loads the library on the first call.
  static const OpenMpi &get();

  Handle world, byte, float32, sum, noInfo;

  // Open MPI ends the job on an error, so the codes that these return are all success.
  int (*initThread)(int *argc, char ***argv, int required, int *provided);
  int (*finalize)();
  int (*commSize)(Handle comm, int *size);
  int (*commRank)(Handle comm, int *rank);
  int (*commSplit)(Handle comm, int color, int key, Handle *part);
  int (*commSplitType)(Handle comm, int type, int key, Handle info, Handle *part);
  int (*winAllocateShared)(std::ptrdiff_t bytes, int unit, Handle info, Handle comm, void **own,
                           Handle *window);
  int (*winSharedQuery)(Handle window, int rank, std::ptrdiff_t *bytes, int *unit, void **start);
  int (*isend)(const void *data, int count, Handle type, int to, int tag, Handle comm,
               Handle *request);
  int (*irecv)(void *data, int count, Handle type, int from, int tag, Handle comm, Handle *request);
  int (*iprobe)(int from, int tag, Handle comm, int *found, void *status);
  int (*ibcast)(void *data, int count, Handle type, int root, Handle comm, Handle *request);
  int (*iallreduce)(const void *in, void *out, int count, Handle type, Handle op, Handle comm,
                    Handle *request);
  int (*iallgather)(const void *in, int inCount, Handle inType, void *out, int outCount,
                    Handle outType, Handle comm, Handle *request);
  int (*ireduceScatterBlock)(const void *in, void *out, int count, Handle type, Handle op,
                             Handle comm, Handle *request);
  int (*testall)(int count, Handle *requests, int *done, void *statuses);
};

} // namespace kiln
