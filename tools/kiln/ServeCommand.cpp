// `kiln serve`: converts its flags into the server's options.
#include "runtime/base/ByteSize.h"
#include "tools/flags/CommandLine.h"
#include "tools/kiln/Commands.h"
#include "tools/serve/Serve.h"

#include <cstdlib>

namespace kiln {

ExitStatus serveCommand(const CommandLine &line) {
  ServeOptions options;
  line.read("host", options.host);
  line.read("port", options.port);
  line.read("max_queue", options.maxQueue);
  line.read("media_dir", options.mediaDir);
  if (auto size = line.get<std::string>("max_body_size"))
    options.maxBodySize = *parseByteSize(*size);
  const char *key = std::getenv("KILN_API_KEY");
  options.apiKey = line.get<std::string>("api_key").value_or(key ? key : "");
  if (key && options.apiKey.empty())
    throw badInput("KILN_API_KEY is empty; set it to a key, or unset it to disable authentication");
  RunOptions run = runOptionsFrom(line);
  run.artifact = artifactPath(line);
  return serve(run, std::move(options));
}

} // namespace kiln
