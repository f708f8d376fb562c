// Compares a checkpoint's config.json with the keys that shaped an artifact's code.
#include "runtime/checkpoint/ConfigMatch.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/Json.h"
#include "runtime/pef/CompileCommand.h"

namespace kiln {

void requireMatchingConfig(const pef::ProgramT &program, const ModelFolder &folder) {
  constexpr uint64_t maxConfigBytes = uint64_t{64} << 20;
  std::filesystem::path path = folder.require("config.json");
  Json config = parseJson(readFile(path, "model config", maxConfigBytes), path.string());
  if (!config.is_object())
    throw badInput("model config '{}' is not a JSON object", path.string());

  auto compare = [&](const std::string &key, const Json &compiled, bool mayBeAbsent) {
    auto found = config.find(key);
    if (found == config.end() ? mayBeAbsent : *found == compiled)
      return;
    std::vector<FlagChange> changes = {{"model_name_or_path", folder.name()},
                                       {"config_name", std::nullopt},
                                       {"revision", std::nullopt}};
    throw badInput(
        "the checkpoint '{}' has {}, and the artifact was compiled for {} {}; compile one "
        "for this checkpoint with:\n  {}",
        folder.name(),
        found == config.end() ? "no " + key : fmt::format("{} {:.200}", key, found->dump()), key,
        compiled.dump(), compileCommand(program, changes));
  };
  // The oldest configs name no model_type.
  compare("model_type", program.model->family, /*mayBeAbsent=*/true);
  for (const auto &setting : program.model->config)
    if (!setting->origin.starts_with("--"))
      compare(setting->key, parseJson(setting->value, "the artifact's config"),
              setting->origin == "default");
}

} // namespace kiln
