// Only the event loop's thread calls libevent. Other threads queue their responses and wake it
// through an eventfd.
#include "tools/serve/HttpServer.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <memory>
#include <mutex>
#include <netdb.h>
#include <netinet/tcp.h>
#include <set>
#include <string>
#include <sys/eventfd.h>
#include <thread>

namespace kiln {
namespace {

/// A listening TCP socket.
struct Listener {
  /// Non-blocking.
  FileDescriptor socket;
  /// Has the address and the port that were actually bound.
  std::string url;
  bool isLoopback;
};

/// `host` is a name, or an IPv4 or IPv6 address.
/// Binds to the first address that it resolves to.
Listener listenOn(const std::string &host, uint16_t port) {
  addrinfo hints{.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo *found = nullptr;
  if (int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found))
    throw badInput("cannot find --host '{}': {}", host, ::gai_strerror(error));
  std::unique_ptr<addrinfo, void (*)(addrinfo *)> address(found, ::freeaddrinfo);

  FileDescriptor socket(
      ::socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  // Connections inherit this. Otherwise the end of a long response would wait for an ACK.
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (::bind(socket.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0 ||
      ::getsockname(socket.get(), address->ai_addr, &address->ai_addrlen) != 0)
    throw failure("cannot listen on port {} of '{}': {}; give another --port or --host", port, host,
                  std::strerror(errno));

  std::array<char, NI_MAXHOST> digits{};
  std::array<char, NI_MAXSERV> service{};
  ::getnameinfo(address->ai_addr, address->ai_addrlen, digits.data(), digits.size(), service.data(),
                service.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  std::string name = digits.data();
  return {std::move(socket),
          fmt::format("http://{}:{}", address->ai_family == AF_INET6 ? "[" + name + "]" : name,
                      service.data()),
          name.starts_with("127.") || name == "::1"};
}

template <typename Object>
using EventOwner = std::unique_ptr<Object, void (*)(Object *)>;

template <typename Object>
Object *checkAllocated(Object *object) {
  if (!object)
    throw failure("cannot set up the server: the system is out of memory or file descriptors");
  return object;
}

ServerRequest readRequest(evhttp_request *request) {
  evhttp_cmd_type method = evhttp_request_get_command(request);
  const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
  const char *key = evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization");
  evbuffer *input = evhttp_request_get_input_buffer(request);
  std::string body(evbuffer_get_length(input), '\0');
  evbuffer_remove(input, body.data(), body.size());
  return {method & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD) ? ServerRequest::Get
          : method == EVHTTP_REQ_POST                 ? ServerRequest::Post
                                                      : ServerRequest::Other,
          path ? path : "", key ? key : "", std::move(body)};
}

/// If the client has disconnected, this only frees the request.
void sendResponse(evhttp_request *request, const ServerResponse &response, bool closes) {
  evkeyvalq *headers = evhttp_request_get_output_headers(request);
  evhttp_add_header(headers, "Content-Type", response.contentType);
  evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
  for (auto [name, value] : response.headers)
    evhttp_add_header(headers, name, value);
  if (closes)
    evhttp_add_header(headers, "Connection", "close");
  if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
    evbuffer_add(evhttp_request_get_output_buffer(request), response.body.data(),
                 response.body.size());
  // libevent has no reason phrase for status 429.
  const char *reason =
      response.status == HttpStatus::TooManyRequests ? "Too Many Requests" : nullptr;
  evhttp_send_reply(request, static_cast<int>(response.status), reason, nullptr);
}

} // namespace

class HttpServer::Loop {
public:
  Loop(Listener given, uint64_t maxBodyBytes) : listener(std::move(given)) {
    evhttp_set_max_body_size(http.get(), static_cast<ev_ssize_t>(maxBodyBytes));
    evhttp_set_max_headers_size(http.get(), maxHeaderBytes);
    evhttp_set_timeout(http.get(), idleSeconds);
    // Otherwise a client that is still sending would get a connection reset instead of the 413.
    evhttp_set_flags(http.get(), EVHTTP_SERVER_LINGERING_CLOSE);
    evhttp_set_gencb(
        http.get(), [](evhttp_request *request, void *self) { of(self).onRequest(request); }, this);
    socket =
        checkAllocated(evhttp_accept_socket_with_handle(http.get(), listener.socket.release()));
    // When descriptors run out, `accept` fails immediately until a connection closes, so avoid
    // spinning.
    evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(socket), [](auto *, void *) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    });
  }

  int run(Handler given, const std::function<void()> &onReady) {
    handler = std::move(given);
    auto signalled = [](int number, short, void *self) { of(self).onSignal(number); };
    std::array watches{watch(wakeup.get(), EV_READ,
                             [](int, short, void *self) { of(self).sendQueuedResponses(); }),
                       watch(SIGTERM, EV_SIGNAL, signalled), watch(SIGINT, EV_SIGNAL, signalled)};
    onReady();
    while (!isDraining || unanswered > 0 || !busyConnections.empty())
      if (event_base_loop(base.get(), EVLOOP_ONCE) != 0)
        throw failure("the server's event loop failed");
    return stopSignal;
  }

  void stop() {
    isStopRequested = true;
    ::eventfd_write(wakeup.get(), 1);
  }

  /// Its socket is owned by libevent.
  Listener listener;

private:
  static Loop &of(void *self) { return *static_cast<Loop *>(self); }

  EventOwner<event> watch(int source, short kind, event_callback_fn callback) {
    EventOwner<event> watcher(
        checkAllocated(event_new(base.get(), source, kind | EV_PERSIST, callback, this)),
        event_free);
    if (event_add(watcher.get(), nullptr) != 0)
      throw failure("cannot set up the server's event loop");
    return watcher;
  }

  void onRequest(evhttp_request *request) {
    evhttp_connection *connection = evhttp_request_get_connection(request);
    busyConnections.insert(connection);
    evhttp_connection_set_closecb(
        connection, [](auto *closed, void *self) { of(self).busyConnections.erase(closed); }, this);
    evhttp_request_set_on_complete_cb(
        request,
        [](evhttp_request *sent, void *self) {
          of(self).busyConnections.erase(evhttp_request_get_connection(sent));
        },
        this);
    if (isDraining)
      return sendResponse(request,
                          {HttpStatus::Unavailable, R"({"error": "the server is stopping"})"},
                          /*closes=*/true);
    ++unanswered;
    handler(readRequest(request), [this, request](ServerResponse response) {
      std::scoped_lock lock(mutex);
      responseQueue.emplace_back(request, std::move(response));
      ::eventfd_write(wakeup.get(), 1);
    });
  }

  void sendQueuedResponses() {
    eventfd_t wakeups = 0;
    ::eventfd_read(wakeup.get(), &wakeups);
    std::unique_lock lock(mutex);
    auto responses = std::exchange(responseQueue, {});
    lock.unlock();
    if (isStopRequested)
      drain();
    for (const auto &[request, response] : responses)
      sendResponse(request, response, /*closes=*/isDraining);
    unanswered -= responses.size();
  }

  void onSignal(int number) {
    if (stopSignal != 0) {
      inform("interrupted");
      std::_Exit(static_cast<int>(ExitStatus::Interrupted));
    }
    stopSignal = number;
    drain();
  }

  void drain() {
    if (std::exchange(isDraining, true))
      return;
    evhttp_del_accept_socket(http.get(), socket);
    inform(fmt::format("stopping after the {} request(s) under way", unanswered));
  }

  Handler handler;
  int stopSignal = 0;
  bool isDraining = false;
  std::atomic<bool> isStopRequested = false;
  /// The requests that the handler has not answered, and the connections whose response is not
  /// fully sent.
  size_t unanswered = 0;
  std::set<evhttp_connection *> busyConnections;

  std::mutex mutex;
  std::vector<std::pair<evhttp_request *, ServerResponse>> responseQueue;
  FileDescriptor wakeup{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};

  EventOwner<event_base> base{checkAllocated(event_base_new()), event_base_free};
  EventOwner<evhttp> http{checkAllocated(evhttp_new(base.get())), evhttp_free};
  evhttp_bound_socket *socket;
};

HttpServer::HttpServer(const std::string &host, uint16_t port, uint64_t maxBodyBytes)
    : loop(std::make_unique<Loop>(listenOn(host, port), maxBodyBytes)) {}

HttpServer::~HttpServer() = default;

const std::string &HttpServer::url() const { return loop->listener.url; }

bool HttpServer::isLoopback() const { return loop->listener.isLoopback; }

int HttpServer::run(Handler handler, const std::function<void()> &onReady) {
  return loop->run(std::move(handler), onReady);
}

void HttpServer::stop() { loop->stop(); }

} // namespace kiln
