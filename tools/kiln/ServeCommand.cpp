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
  line.read("max_queue_tokens", options.maxQueueTokens);
  line.read("served_model_name", options.servedModelNames);
  line.read("auto_truncate", options.autoTruncate);
  line.read("media_dir", options.mediaDir);
  if (auto size = line.get<std::string>("max_body_size"))
    options.maxBodySize = *parseByteSize(*size);
  if (auto size = line.get<std::string>("max_queue_size"))
    options.maxQueueSize = *parseByteSize(*size);
  const char *key = std::getenv("KILN_API_KEY");
  options.apiKey = line.get<std::string>("api_key").value_or(key ? key : "");
  if (key && options.apiKey.empty())
    throw badInput("KILN_API_KEY is empty; set it to a key, or unset it to disable authentication");

  const std::vector<std::string> &artifacts = line.getArtifacts();
  for (const char *flag : {"model_name_or_path", "tokenizer_name"})
    if (artifacts.size() > 1 && line.find(flag))
      throw badInput("{} is for one model, and -p is given {} times; compile it into its artifact",
                     dashed(flag), artifacts.size());
  std::vector<RunOptions> models(std::max<size_t>(artifacts.size(), 1), runOptionsFrom(line));
  for (size_t i = 0; i < models.size(); ++i)
    models[i].artifact = artifacts.empty() ? artifactPath(line).string() : artifacts[i];
  return serve(models, std::move(options));
}

} // namespace kiln
