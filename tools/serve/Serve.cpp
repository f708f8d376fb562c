// Checks the server's options, starts it, and says why it stopped.
#include "tools/serve/Serve.h"

#include "tools/serve/Service.h"

#include <fmt/ranges.h>
#include <malloc.h>

#include <csignal>

namespace kiln {

/// By default glibc raises both thresholds to the largest block that was freed, and each thread's
/// heap then keeps the memory of its largest burst.
static void returnLargeBlocksToTheSystem() {
  ::mallopt(M_MMAP_THRESHOLD, 256 << 10);
  ::mallopt(M_TRIM_THRESHOLD, 4 << 20);
}

/// `serve` binds the port before it loads the models, so that a port in use is reported at once.
ExitStatus serve(std::span<const RunOptions> models, ServeOptions options) {
  if (!options.mediaDir.empty()) {
    if (std::error_code absent; !std::filesystem::is_directory(options.mediaDir, absent))
      throw badInput("--media_dir '{}' is not a directory", options.mediaDir.string());
    options.mediaDir = std::filesystem::canonical(options.mediaDir);
  }
  returnLargeBlocksToTheSystem();
  HttpServer server(options.host, options.port, options.maxBodySize);
  if (options.apiKey.empty() && !server.isLoopback())
    warn(fmt::format("anyone who can reach {} may use it; set KILN_API_KEY", server.url()));
  Service service(models, std::move(options), server);
  int number = server.run(std::bind_front(&Service::begin, &service), [&] {
    std::vector<std::string_view> names;
    for (const auto &model : service.servedModels().all())
      names.emplace_back(model->name);
    inform(fmt::format("serving '{}' at {}", fmt::join(names, "', '"), server.url()));
    dropUnreadMessages();
  });
  if (std::optional<std::string> fault = service.stopIfFaulted())
    throw failure("the server stopped, because only a new process can use the GPU after a fault, "
                  "so restart it; {}",
                  *fault);
  return number == SIGTERM ? ExitStatus::Success : ExitStatus::Interrupted;
}

} // namespace kiln
