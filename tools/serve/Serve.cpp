// Implements the routes of `kiln serve`, and validates requests before they reach the model.
#include "tools/serve/Serve.h"

#include "runtime/api/SharedModel.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/media/MediaFile.h"
#include "tools/serve/HttpServer.h"
#include "tools/serve/Metrics.h"
#include "tools/serve/RequestParsing.h"

#include <atomic>
#include <csignal>

namespace kiln {
namespace {

class Service {
public:
  /// Throws unless the artifact can answer rows with these options.
  Service(const RunOptions &run, ServeOptions options, HttpServer &server);

  /// Call it from one thread only. It neither throws nor waits for the model.
  void handle(const ServerRequest &request, const Respond &respond);

  /// Returns the fault if one has made the device unusable, and then stops the server, because only
  /// a new process can use the device again.
  std::optional<std::string> stopIfFaulted();

private:
  class Responder;

  bool isAuthorized(std::string_view header) const;
  /// Resolves the row's image or audio path, if it has one, inside --media_dir. A path outside it
  /// becomes the row's error.
  void resolveMediaPath(InputRow &row) const;
  void submit(ParsedRequest parsed, const Responder &responder);

  ServeOptions options;
  HttpServer &server;
  Metrics metrics;
  std::atomic<uint64_t> queuedRows = 0;
  /// Declared after the members above, because its thread uses them.
  SharedModel shared;
  const Json description;
  const std::optional<Modality> modality;
};

// A request is checked for its API key, its route, its body and room in the queue, in that order.

constexpr std::string_view predictRoute = "/predict", embeddingsRoute = "/v1/embeddings",
                           healthRoute = "/health", metricsRoute = "/metrics",
                           unknownRoute = "other";

/// Sends the response to one request, and counts it in the metrics.
class Service::Responder {
public:
  Responder(std::string_view path, Respond respond, Metrics &metrics)
      : respond(std::move(respond)), metrics(metrics) {
    for (std::string_view known : {predictRoute, embeddingsRoute, healthRoute, metricsRoute})
      if (path == known)
        route = known;
  }

  void send(ServerResponse response) const {
    metrics.countResponse(route, response.status);
    respond(std::move(response));
  }

  void sendError(HttpStatus status, std::string_view message,
                 decltype(ServerResponse::headers) headers = {}) const {
    std::string error = quoteJson(message);
    if (route == embeddingsRoute)
      error = fmt::format(R"({{"message": {}, "type": "{}", "param": null, "code": null}})", error,
                          status == HttpStatus::InternalError ? "server_error"
                                                              : "invalid_request_error");
    send({.status = status, .body = R"({"error": )" + error + "}", .headers = std::move(headers)});
  }

  /// Runs `work`, and turns an exception into an error response.
  void catchErrors(const std::function<void()> &work) const {
    try {
      work();
    } catch (const std::exception &error) {
      const auto *known = dynamic_cast<const Error *>(&error);
      if (known && known->status() == ExitStatus::BadInput)
        return sendError(HttpStatus::BadRequest, error.what());
      warn(fmt::format("{} failed: {}", route, error.what()));
      sendError(HttpStatus::InternalError, error.what());
    }
  }

  std::string_view route = unknownRoute;

private:
  Respond respond;
  Metrics &metrics;
};

Service::Service(const RunOptions &run, ServeOptions given, HttpServer &server)
    : options(std::move(given)), server(server), shared(run), description(shared.describe()),
      modality(modalityOf(shared.inputKind())) {
  if (!options.mediaDir.empty() && modality) {
    if (std::error_code absent; !std::filesystem::is_directory(options.mediaDir, absent))
      throw badInput("--media_dir '{}' is not a directory", options.mediaDir.string());
    options.mediaDir = std::filesystem::canonical(options.mediaDir);
  }
  // An empty request loads the tokenizer and validates the flags.
  shared.answer({});
}

std::optional<std::string> Service::stopIfFaulted() {
  try {
    shared.requireUsableDevice();
    return std::nullopt;
  } catch (const Error &fault) {
    server.stop();
    return fault.what();
  }
}

bool Service::isAuthorized(std::string_view header) const {
  constexpr std::string_view scheme = "Bearer ";
  if (options.apiKey.empty())
    return true;
  if (!header.starts_with(scheme) && !header.starts_with("bearer "))
    return false;
  // Compare in constant time, so that timing does not reveal how much of a guess is right.
  std::string_view key = options.apiKey, guess = header.substr(scheme.size());
  size_t difference = key.size() ^ guess.size();
  for (size_t i = 0; i < guess.size(); ++i)
    difference |= static_cast<unsigned char>(guess[i] ^ key[i % key.size()]);
  return difference == 0;
}

void Service::resolveMediaPath(InputRow &given) const {
  Json &row = given.fields;
  const char *field = fieldOfModality(*modality);
  if (!row.contains(field) || !row[field].is_string() || isDataUrl(textOf(row, field)))
    return;
  const std::string &name = textOf(row, field);
  // A missing file gets the same error as one outside the directory, so that clients cannot probe
  // for files.
  std::error_code absent;
  std::filesystem::path path = std::filesystem::canonical(options.mediaDir / name, absent);
  if (options.mediaDir.empty() || absent ||
      *path.lexically_relative(options.mediaDir).begin() == "..")
    given.error = fmt::format(
        "{:.200} is not a file in the server's --media_dir; send the file as a data URL",
        quoteJson(name));
  else
    row[field] = path.string();
}

void Service::submit(ParsedRequest parsed, const Responder &responder) {
  uint64_t rows = parsed.request.rows.size();
  if (rows > options.maxQueue)
    return responder.sendError(
        HttpStatus::ContentTooLarge,
        fmt::format("the request has {} rows, and the limit is {} (--max_queue)", rows,
                    options.maxQueue));
  // A request without rows still takes one slot in the queue.
  uint64_t slots = std::max<uint64_t>(rows, 1);
  if (queuedRows + slots > options.maxQueue)
    return responder.sendError(HttpStatus::TooManyRequests, "the queue is full; try again later",
                               {{"Retry-After", "1"}});
  if (modality)
    for (InputRow &row : parsed.request.rows)
      resolveMediaPath(row);

  using Clock = std::chrono::steady_clock;
  auto deliver = [=, this, render = std::move(parsed.render), start = Clock::now()](
                     const std::vector<RowReply> &replies, const std::exception_ptr &error) {
    queuedRows -= slots;
    if (error)
      stopIfFaulted();
    responder.catchErrors([&] {
      if (error)
        std::rethrow_exception(error);
      std::string body = render(replies);
      uint64_t tokens = 0;
      for (const RowReply &reply : replies)
        tokens += reply.tokens;
      metrics.countWork(rows, tokens, std::chrono::duration<double>(Clock::now() - start).count());
      responder.send({HttpStatus::Ok, std::move(body)});
    });
  };
  queuedRows += slots;
  shared.submit(std::move(parsed.request), std::move(deliver));
}

void Service::handle(const ServerRequest &request, const Respond &respond) {
  Responder responder(request.path, respond, metrics);
  std::string_view route = responder.route;
  bool takesBody = route == predictRoute || route == embeddingsRoute;
  if (route != healthRoute && !isAuthorized(request.authorization))
    return responder.sendError(HttpStatus::Unauthorized,
                               "give the server's key in the header `Authorization: Bearer KEY`",
                               {{"WWW-Authenticate", "Bearer"}});
  if (route == unknownRoute)
    return responder.sendError(HttpStatus::NotFound,
                               "the routes are /predict, /v1/embeddings, /health and /metrics");
  if (const char *method = takesBody ? "POST" : "GET";
      request.method != (takesBody ? ServerRequest::Post : ServerRequest::Get))
    return responder.sendError(HttpStatus::MethodNotAllowed,
                               fmt::format("{} takes {}", route, method), {{"Allow", method}});
  if (route == healthRoute) {
    // The route needs no key, so the fault's details go only to the log.
    if (stopIfFaulted())
      return responder.sendError(HttpStatus::Unavailable, "the GPU has failed");
    return responder.send({HttpStatus::Ok, R"({"status": "ok"})"});
  }
  if (route == metricsRoute)
    return responder.send({HttpStatus::Ok, metrics.render(queuedRows, shared.batchCount()),
                           "text/plain; version=0.0.4"});
  responder.catchErrors([&] {
    submit(route == predictRoute
               ? parsePredictRequest(parseRowRequest(request.body, "the body", shared.inputKind()))
               : parseEmbeddingsRequest(parseJson(request.body, "the body"), description),
           responder);
  });
}

} // namespace

/// `serve` binds the port before it loads the model, so that a port in use is reported at once.
ExitStatus serve(const RunOptions &run, ServeOptions options) {
  HttpServer server(options.host, options.port, options.maxBodySize);
  if (options.apiKey.empty() && !server.isLoopback())
    warn(fmt::format("anyone who can reach {} may use it; set KILN_API_KEY", server.url()));
  Service service(run, std::move(options), server);
  int number = server.run(std::bind_front(&Service::handle, &service), [&] {
    inform(fmt::format("serving '{}' at {}", run.artifact.string(), server.url()));
    dropUnreadMessages();
  });
  if (std::optional<std::string> fault = service.stopIfFaulted())
    throw failure("the server stopped, because only a new process can use the GPU after a fault, "
                  "so restart it; {}",
                  *fault);
  return number == SIGTERM ? ExitStatus::Success : ExitStatus::Interrupted;
}

} // namespace kiln
