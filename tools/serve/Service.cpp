// A request is checked for its API key, its route, its body and room in the queue, in that order.
// Small bodies and answers are handled on the thread that has them, and large ones in the
// background, so that neither the connections nor a model wait for them.
#include "tools/serve/Service.h"

#include "tools/serve/LoadEstimate.h"

namespace kiln {
namespace {

/// Parsing or formatting this much takes about 0.2 ms.
constexpr uint64_t smallBodyBytes = 16 << 10, smallAnswerBytes = 128 << 10;

constexpr std::string_view modelPlaceholder = "{model}";

bool matches(const Route &route, std::string_view path) {
  if (!route.path.ends_with(modelPlaceholder))
    return route.path == path;
  return path.starts_with(route.path.substr(0, route.path.size() - modelPlaceholder.size()));
}

/// The route with this path, and with this method if there is one.
const Route *findRoute(const RequestHead &head) {
  const Route *found = nullptr;
  for (const Route &route : allRoutes())
    if (matches(route, head.path) && (!found || route.method == head.method))
      found = &route;
  return found;
}

} // namespace

class Service::RouteExchange final : public Exchange,
                                     public std::enable_shared_from_this<RouteExchange> {
public:
  RouteExchange(Service &service, RequestHead given)
      : service(service), head(std::move(given)), route(findRoute(head)),
        request{service.models, service.options, route ? route->dialect : Dialect::Kiln},
        reservation(std::in_place, service.longQuota) {}

  void admit(uint64_t bodyBytes) override {
    if (bodyBytes == 0)
      checkHead();
    else if (bodyBytes > smallBodyBytes)
      reservation->admit({.bytes = bodyBytes});
  }

  void answer(std::string body, Respond given) override {
    arrival = Clock::now();
    respond = std::move(given);
    if (!route->plan)
      return send(route->path == "/metrics" ? service.reportMetrics() : service.reportHealth());
    bool isLarge = body.size() > smallBodyBytes;
    runStep(isLarge, [this, body = std::move(body)] { plan(body); });
  }

  void abandon() override {
    *isCancelled = true;
    service.metrics.countCancelled();
  }

  ServerResponse refuse(const Refusal &refusal) override {
    ServerResponse response = errorResponse(request.dialect, refusal);
    if (refusal.status == HttpStatus::MethodNotAllowed)
      response.headers.emplace_back("Allow", methodName());
    count(response);
    return response;
  }

private:
  using Clock = std::chrono::steady_clock;

  const char *methodName() const { return route->method == RequestHead::Get ? "GET" : "POST"; }

  void checkHead() {
    if ((!route || route->needsKey) && !service.isAuthorized(head.authorization))
      throw Refusal(HttpStatus::Unauthorized,
                    "give the server's key in the header `Authorization: Bearer KEY`");
    if (!route)
      throw Refusal(HttpStatus::NotFound,
                    "there is no such route; /openapi.json lists them, such as /predict");
    if (route->method != head.method)
      throw Refusal(HttpStatus::MethodNotAllowed,
                    fmt::format("{} takes {}", route->path, methodName()));
    for (const auto &[key, value] : head.query)
      if (key == "model")
        request.modelName = value;
    if (route->path.ends_with(modelPlaceholder))
      request.modelName = head.path.substr(route->path.size() - modelPlaceholder.size());
  }

  /// Runs the next step unless the client has left, and answers an exception with an error.
  void runStep(bool inBackground, std::function<void()> step) {
    auto guarded = [this, self = shared_from_this(), step = std::move(step)] {
      try {
        *isCancelled ? send({}) : step();
      } catch (const std::exception &error) {
        send(errorResponse(request.dialect, error));
      }
    };
    inBackground ? service.server.runInBackground(std::move(guarded)) : guarded();
  }

  void parse(std::string_view body) {
    request.text = body;
    if (route->method != RequestHead::Post || route->dialect == Dialect::Kiln)
      return;
    try {
      request.body = parseJson(body, "the body");
    } catch (const Error &error) {
      throw Refusal(HttpStatus::BadRequest, error.what());
    }
  }

  void plan(std::string_view body) {
    parse(body);
    call = route->plan(request);
    request.body = nullptr;
    estimate = estimateLoad(call);
    bool isShort = call.model ? call.model->shared.isShort(call.request)
                              : call.renderBytes <= smallAnswerBytes;
    if (isShort && service.shortQuota->couldHold(estimate.load()))
      reservation.emplace(service.shortQuota);
    reservation->admit(estimate.load());
    if (!call.model)
      return runStep(!isShort, [this] { send({HttpStatus::Ok, call.render({})}); });

    call.request.isCancelled = isCancelled;
    call.request.checkReply = std::bind_front(&RouteExchange::checkReply, this);
    call.model->shared.submit(std::move(call.request),
                              std::bind_front(&RouteExchange::deliver, shared_from_this()));
  }

  void checkReply(size_t index, const RowReply &reply) {
    if (call.field && !reply.error.empty())
      throw badInput("{}[{}]: {}", call.field, index, reply.error);
    answerBytes += answerBytesOf(reply);
    reservation->extend(estimate.requestBytes + answerBytes);
  }

  void deliver(std::vector<RowReply> replies, const std::exception_ptr &error) {
    runStep(answerBytes > smallAnswerBytes, [this, replies = std::move(replies), error] {
      if (error) {
        service.stopIfFaulted();
        std::rethrow_exception(error);
      }
      ServerResponse response{HttpStatus::Ok, call.render(replies)};
      Work work = measure(replies);
      service.metrics.countWork(work);
      auto milliseconds = [](double seconds) { return fmt::to_string(std::lround(seconds * 1e3)); };
      response.headers = {{"X-Compute-Tokens", fmt::to_string(work.tokens)},
                          {"X-Truncated-Inputs", fmt::to_string(work.truncatedRows)},
                          {"X-Queue-Time", milliseconds(work.queueSeconds)},
                          {"X-Inference-Time", milliseconds(work.totalSeconds - work.queueSeconds)},
                          {"X-Total-Time", milliseconds(work.totalSeconds)}};
      send(std::move(response));
    });
  }

  Work measure(std::span<const RowReply> replies) const {
    using Seconds = std::chrono::duration<double>;
    return {replies.size(), countTokens(replies),
            static_cast<uint64_t>(std::ranges::count(replies, true, &RowReply::isTruncated)),
            replies.empty() ? 0 : Seconds(replies.front().start - arrival).count(),
            Seconds(Clock::now() - arrival).count()};
  }

  void count(const ServerResponse &response) const {
    service.metrics.countResponse(route ? route->path : "other", response.status);
  }

  /// The response keeps its part of the quota until the client has read it.
  void send(ServerResponse response) {
    request.body = nullptr;
    call = {};
    reservation->settle({.bytes = response.body.size()});
    if (!*isCancelled)
      count(response);
    std::exchange(respond, nullptr)(std::move(response));
  }

  Service &service;
  const RequestHead head;
  const Route *const route;
  RouteRequest request;
  std::optional<Reservation> reservation;
  const std::shared_ptr<std::atomic<bool>> isCancelled = std::make_shared<std::atomic<bool>>();
  Clock::time_point arrival;
  Respond respond;
  Call call;
  LoadEstimate estimate;
  uint64_t answerBytes = 0;
};

static std::shared_ptr<Quota> makeQuota(const ServeOptions &options, uint64_t bytes) {
  return std::make_shared<Quota>(Load{options.maxQueue, options.maxQueueTokens, bytes});
}

Service::Service(std::span<const RunOptions> runs, ServeOptions given, HttpServer &server)
    : options(std::move(given)), server(server),
      shortQuota(makeQuota(options, options.maxQueueSize / 8)),
      longQuota(makeQuota(options, options.maxQueueSize)), models(runs, options.servedModelNames) {}

std::shared_ptr<Exchange> Service::begin(RequestHead head) {
  return std::make_shared<RouteExchange>(*this, std::move(head));
}

std::optional<std::string> Service::stopIfFaulted() {
  try {
    for (const auto &model : models.all())
      model->shared.requireUsableDevice();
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

ServerResponse Service::reportHealth() {
  // The route needs no key, so the fault's details go only to the log.
  if (stopIfFaulted())
    return errorResponse(Dialect::Kiln, Refusal(HttpStatus::Unavailable, "the GPU has failed"));
  return {HttpStatus::Ok, R"({"status": "ok"})"};
}

ServerResponse Service::reportMetrics() const {
  Load quick = shortQuota->used(), slow = longQuota->used();
  uint64_t batches = 0;
  for (const auto &model : models.all())
    batches += model->shared.batchCount();
  Load queued{quick.rows + slow.rows, quick.tokens + slow.tokens, quick.bytes + slow.bytes};
  return {HttpStatus::Ok, metrics.render(queued, batches), "text/plain; version=0.0.4"};
}

} // namespace kiln
