// Each connection is a coroutine that reads a request, waits for its response and writes it.
#include "tools/serve/HttpServer.h"

#include "runtime/base/Error.h"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>

#include <charconv>
#include <csignal>
#include <optional>
#include <ranges>

namespace kiln {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Parser = http::request_parser<http::string_body>;

/// Makes an operation return its error instead of throwing it.
constexpr auto withError = asio::as_tuple(asio::use_awaitable);
constexpr std::chrono::seconds timeout(HttpServer::timeoutSeconds);

std::string percentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = text[i];
    if (byte == '%' && i + 2 < text.size() &&
        std::from_chars(&text[i + 1], &text[i + 1] + 2, byte, 16).ptr == &text[i + 1] + 2)
      i += 2;
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

RequestHead headOf(const Parser::value_type &request) {
  std::string_view target = request.target();
  std::string_view path = target.substr(0, target.find('?'));
  http::verb verb = request.method();
  RequestHead head{verb == http::verb::get || verb == http::verb::head ? RequestHead::Get
                   : verb == http::verb::post                          ? RequestHead::Post
                                                                       : RequestHead::Other,
                   percentDecoded(path), std::string(request[http::field::authorization])};
  for (auto part :
       target.substr(std::min(path.size() + 1, target.size())) | std::views::split('&')) {
    std::string_view pair(part.begin(), part.end()), key = pair.substr(0, pair.find('='));
    head.query.emplace_back(key,
                            percentDecoded(pair.substr(std::min(key.size() + 1, pair.size()))));
  }
  return head;
}

/// What the connections share. Only their thread uses it.
struct SharedState {
  uint64_t maxBodyBytes;
  HttpServer::Handler handler;
  bool isDraining = false;
  /// The requests that have arrived whole, and whose responses are not yet sent or dropped.
  size_t busy = 0;
};

class Connection : public std::enable_shared_from_this<Connection> {
public:
  Connection(tcp::socket socket, SharedState &state) : stream(std::move(socket)), state(state) {}

  static asio::awaitable<void> serve(std::shared_ptr<Connection> self) {
    while (co_await self->serveRequest()) {
    }
  }

private:
  /// Returns whether the connection stays open.
  asio::awaitable<bool> serveRequest() {
    Parser parser;
    parser.header_limit(HttpServer::maxHeaderBytes);
    parser.body_limit(state.maxBodyBytes);
    stream.expires_after(timeout);
    auto [error, size] = co_await http::async_read_header(stream, input, parser, withError);
    if (error && !isClientFault(error))
      co_return false;
    std::shared_ptr<Exchange> exchange = state.handler(headOf(parser.get()));
    bool isHead = parser.get().method() == http::verb::head;
    std::optional<Refusal> refusal;
    try {
      if (!co_await readBody(parser, *exchange, error))
        co_return false;
    } catch (const Refusal &thrown) {
      refusal = thrown;
    }
    if (refusal) {
      bool staysOpen = parser.is_done() && parser.keep_alive() && !state.isDraining;
      ServerResponse refused = std::exchange(exchange, nullptr)->refuse(*refusal);
      std::string().swap(parser.get().body());
      bool isSent = co_await write(std::move(refused), staysOpen, isHead);
      if (isSent && !parser.is_done())
        co_await discardInput();
      co_return isSent &&staysOpen;
    }

    ++state.busy;
    bool staysOpen = parser.keep_alive();
    bool isPresent = co_await awaitResponse(*exchange, std::move(parser.get().body()));
    staysOpen &= !state.isDraining;
    bool isSent = isPresent && co_await write(std::move(*response), staysOpen, isHead);
    response.reset();
    --state.busy;
    co_return isSent &&staysOpen;
  }

  /// Whether the client sent something wrong, as opposed to leaving or stalling.
  static bool isClientFault(const error_code &error) {
    return error.category() == make_error_code(http::error::bad_method).category() &&
           error != http::error::end_of_stream && error != http::error::partial_message;
  }

  Refusal refusalOf(const error_code &error) const {
    if (error == http::error::body_limit)
      return {HttpStatus::ContentTooLarge,
              fmt::format("the body is larger than the limit of {} bytes (--max_body_size)",
                          state.maxBodyBytes)};
    if (error == http::error::header_limit)
      return {HttpStatus::HeadersTooLarge,
              fmt::format("the headers are larger than {} bytes", HttpServer::maxHeaderBytes)};
    return {HttpStatus::BadRequest, "the request is not valid HTTP/1.1: " + error.message()};
  }

  /// Returns false if the client left or stalled. `error` is that of reading the headers.
  asio::awaitable<bool> readBody(Parser &parser, Exchange &exchange, error_code error) {
    if (error)
      throw refusalOf(error);
    exchange.admit(0);
    stream.expires_after(timeout);
    if (boost::beast::iequals(parser.get()[http::field::expect], "100-continue"))
      co_await asio::async_write(
          stream, asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n")), withError);
    // Beast reads no more at once than the buffer has room for.
    if (parser.content_length().value_or(inputBytes) > input.capacity())
      input.reserve(inputBytes);
    while (!parser.is_done()) {
      std::tie(error, std::ignore) =
          co_await http::async_read_some(stream, input, parser, withError);
      if (error && isClientFault(error))
        throw refusalOf(error);
      if (error)
        co_return false;
      exchange.admit(parser.get().body().size());
    }
    if (state.isDraining)
      throw Refusal(HttpStatus::Unavailable, "the server is stopping");
    co_return true;
  }

  /// Returns whether the client is still there. A socket that is readable and has no bytes is
  /// closed. One that has bytes holds the client's next request, and can no longer be watched.
  asio::awaitable<bool> awaitResponse(Exchange &exchange, std::string body) {
    stream.expires_never();
    exchange.answer(std::move(body), [self = shared_from_this()](ServerResponse ready) {
      asio::post(self->arrival.get_executor(), [self, ready = std::move(ready)]() mutable {
        self->response = std::move(ready);
        self->stream.cancel();
        self->arrival.cancel();
      });
    });
    co_await stream.socket().async_wait(tcp::socket::wait_read, withError);
    error_code ignored;
    bool hasLeft = !response && stream.socket().available(ignored) == 0;
    if (hasLeft) {
      exchange.abandon();
      stream.close();
    }
    while (!response)
      co_await arrival.async_wait(withError);
    co_return !hasLeft;
  }

  asio::awaitable<bool> write(ServerResponse given, bool staysOpen, bool isHead) {
    http::response<http::string_body> message;
    message.result(static_cast<unsigned>(given.status));
    message.set(http::field::content_type, given.contentType);
    message.set("X-Content-Type-Options", "nosniff");
    for (const auto &[name, value] : given.headers)
      message.set(name, value);
    // A client of HTTP/1.0 assumes that the connection closes, unless it is told otherwise.
    message.set(http::field::connection, staysOpen ? "keep-alive" : "close");
    message.content_length(given.body.size());
    stream.expires_after(timeout + std::chrono::seconds(given.body.size() >> 20));
    if (!isHead)
      message.body() = std::move(given.body);
    auto [error, size] = co_await http::async_write(stream, message, withError);
    co_return !error;
  }

  /// Closing a socket with unread input resets it, and a client that is still sending would lose
  /// the response.
  asio::awaitable<void> discardInput() {
    error_code error;
    std::ignore = stream.socket().shutdown(tcp::socket::shutdown_send, error);
    input.clear();
    while (!error)
      std::tie(error, std::ignore) =
          co_await stream.async_read_some(input.prepare(inputBytes), withError);
  }

  static constexpr size_t inputBytes = 2 * size_t{HttpServer::maxHeaderBytes};

  boost::beast::tcp_stream stream;
  SharedState &state;
  boost::beast::flat_buffer input{inputBytes};
  std::optional<ServerResponse> response;
  /// It never expires. Cancelling it says that the response has arrived.
  asio::steady_timer arrival{stream.get_executor(), asio::steady_timer::time_point::max()};
};

} // namespace

class HttpServer::Loop {
public:
  /// `host` is a name, or an IPv4 or IPv6 address. Binds to the first address that it resolves to.
  Loop(const std::string &host, uint16_t port, uint64_t maxBodyBytes) : state{maxBodyBytes} {
    error_code error;
    auto found =
        tcp::resolver(context).resolve(host, std::to_string(port), tcp::resolver::passive, error);
    if (error)
      throw badInput("cannot find --host '{}': {}", host, error.message());
    try {
      acceptor = tcp::acceptor(context, *found.begin());
      // Connections inherit this. Otherwise the end of a long response would wait for an ACK.
      acceptor.set_option(tcp::no_delay(true));
      address = acceptor.local_endpoint();
    } catch (const boost::system::system_error &thrown) {
      throw failure("cannot listen on port {} of '{}': {}; give another --port or --host", port,
                    host, thrown.code().message());
    }
  }

  int run(Handler handler, const std::function<void()> &onReady) {
    state.handler = std::move(handler);
    signals.add(SIGTERM);
    signals.add(SIGINT);
    asio::co_spawn(context, watchSignals(), asio::detached);
    asio::co_spawn(context, accept(), asio::detached);
    onReady();
    while (!state.isDraining || state.busy > 0)
      context.run_one();
    background.join();
    return stopSignal;
  }

  void drain() {
    if (std::exchange(state.isDraining, true))
      return;
    acceptor.close();
    inform(fmt::format("stopping after the {} request(s) under way", state.busy));
  }

  SharedState state;
  asio::io_context context{1};
  asio::thread_pool background{2};
  tcp::endpoint address;

private:
  asio::awaitable<void> accept() {
    asio::steady_timer pause(context);
    while (!state.isDraining) {
      auto [error, socket] = co_await acceptor.async_accept(withError);
      if (!error) {
        asio::co_spawn(context,
                       Connection::serve(std::make_shared<Connection>(std::move(socket), state)),
                       asio::detached);
        continue;
      }
      // When descriptors run out, accepting fails at once until a connection closes.
      pause.expires_after(std::chrono::milliseconds(5));
      co_await pause.async_wait(withError);
    }
  }

  asio::awaitable<void> watchSignals() {
    stopSignal = co_await signals.async_wait(asio::use_awaitable);
    drain();
    co_await signals.async_wait(asio::use_awaitable);
    inform("interrupted");
    std::_Exit(static_cast<int>(ExitStatus::Interrupted));
  }

  tcp::acceptor acceptor{context};
  asio::signal_set signals{context};
  int stopSignal = 0;
};

HttpServer::HttpServer(const std::string &host, uint16_t port, uint64_t maxBodyBytes)
    : loop(std::make_unique<Loop>(host, port, maxBodyBytes)) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const {
  std::string host = loop->address.address().to_string();
  return fmt::format("http://{}:{}", loop->address.address().is_v6() ? "[" + host + "]" : host,
                     loop->address.port());
}

bool HttpServer::isLoopback() const { return loop->address.address().is_loopback(); }

int HttpServer::run(Handler handler, const std::function<void()> &onReady) {
  return loop->run(std::move(handler), onReady);
}

void HttpServer::stop() {
  asio::post(loop->context, [this] { loop->drain(); });
}

void HttpServer::runInBackground(std::function<void()> work) {
  asio::post(loop->background, std::move(work));
}

} // namespace kiln
