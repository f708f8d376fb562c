// Requests and responses are plain structs, independent of libevent.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace kiln {

enum class HttpStatus {
  Ok = 200,
  BadRequest = 400,
  Unauthorized = 401,
  NotFound = 404,
  MethodNotAllowed = 405,
  ContentTooLarge = 413,
  TooManyRequests = 429,
  InternalError = 500,
  Unavailable = 503,
};

struct ServerRequest {
  /// HEAD is reported as Get.
  enum Method { Get, Post, Other } method;
  std::string path, authorization, body;
};

struct ServerResponse {
  HttpStatus status = HttpStatus::Ok;
  std::string body;
  const char *contentType = "application/json";
  std::vector<std::pair<const char *, const char *>> headers;
};

/// To be called once for each request, on any thread.
using Respond = std::function<void(ServerResponse)>;

} // namespace kiln
