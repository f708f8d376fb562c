// `serve` binds the port before it loads the model, so that a port in use is reported at once.
#include "tools/serve/Serve.h"

#include "tools/serve/HttpServer.h"
#include "tools/serve/Service.h"

#include <csignal>

namespace kiln {

ExitStatus serve(const RunOptions &run, ServeOptions options) {
  HttpServer server(options.host, options.port, options.maxBodySize);
  if (options.apiKey.empty() && !server.isLoopback())
    warn(fmt::format("anyone who can reach {} may use it; set KILN_API_KEY", server.url()));
  Service service(run, std::move(options));
  int number = server.run(std::bind_front(&Service::handle, &service), [&] {
    inform(fmt::format("serving '{}' at {}", run.artifact.string(), server.url()));
    dropUnreadMessages();
  });
  return number == SIGTERM ? ExitStatus::Success : ExitStatus::Interrupted;
}

} // namespace kiln
