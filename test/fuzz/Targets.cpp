// A fuzz target for each of Kiln's own parsers; KILN_FUZZ_TARGET chooses one. Whatever the bytes, a
// parser must give a result that its users can use, or throw a BadInput. seeds.py writes inputs.
#include "compiler/decisions/DecisionFile.h"
#include "runtime/base/Base64.h"
#include "runtime/base/Error.h"
#include "runtime/base/OutputFile.h"
#include "runtime/engine/Examples.h"
#include "runtime/engine/Forward.h"
#include "runtime/io/checkpoint/Safetensors.h"
#include "runtime/io/checkpoint/TorchFile.h"
#include "runtime/io/data/Corpus.h"
#include "runtime/io/data/Dataset.h"
#include "runtime/io/data/DatasetCard.h"
#include "runtime/io/data/InputRows.h"
#include "runtime/io/data/LabelledExamples.h"
#include "runtime/io/data/Labels.h"
#include "runtime/io/data/Questions.h"
#include "runtime/io/data/TaggedSentences.h"
#include "runtime/io/data/TaskInference.h"
#include "runtime/io/hub/HubCache.h"
#include "runtime/io/media/Audio.h"
#include "runtime/io/model/Binding.h"
#include "runtime/io/model/CheckpointParameters.h"
#include "runtime/io/model/SentenceModules.h"
#include "runtime/io/model/SentenceTransformerFiles.h"
#include "runtime/io/tokenizer/CtcVocabulary.h"
#include "runtime/io/tokenizer/Utf8.h"
#include "runtime/pef/Artifact.h"
#include "runtime/pef/Checksum.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/pef/Format.h"
#include "test/fuzz/Inputs.h"

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>

namespace kiln {
namespace {

/// The input is a header and a program. The checksum is mended and the segments are zeros, so that
/// a change reaches the verifier and what relies on it.
void fuzzArtifact(std::string_view input) {
  std::string bytes(input);
  pef::Header header{};
  if (bytes.size() >= sizeof header) {
    std::memcpy(&header, bytes.data(), sizeof header);
    header.programBytes = bytes.size() - sizeof header;
    header.programChecksum = pef::checksum(std::as_bytes(std::span(bytes)).subspan(sizeof header));
    std::memcpy(bytes.data(), &header, sizeof header);
  }
  MemoryFile file(bytes);
  if (header.fileBytes > bytes.size() && header.fileBytes < 1 << 20)
    std::filesystem::resize_file(file.path(), header.fileBytes);
  Artifact artifact(file.path());
  const pef::ProgramT &program = artifact.program();
  compileCommand(program);
  streamCount(program, 2);
  longestSequence(*program.model);
  tolerateBadInput([&] { Feed(program, pef::EntryRole::Forward).check({.ids = {0, 1}}); });
  tolerateBadInput(
      [&] { LabelledFeed(program, pef::EntryRole::Accumulate).check({{.ids = {0, 1}}, {0, 1}}); });
  tolerateBadInput([&] { artifact.weights(1); });
  artifact.code();
}

void readAll(std::span<const Tensor> tensors) {
  for (const Tensor &tensor : tensors) {
    require(pef::elementCount(tensor.shape) == tensor.elementCount(), "a tensor fills its shape");
    tensor.toVector<float>();
    tolerateBadInput([&] { tensor.toVector<int32_t>(); });
  }
}

void fuzzSafetensors(std::string_view input) {
  MemoryFile file(input);
  readAll(SafetensorsFile(file.path(), "input").tensors());
}

void fuzzPickle(std::string_view input) {
  MemoryFile file(input);
  readAll(TorchFile(file.path()).tensors());
}

void fuzzDecisions(std::string_view input) {
  const std::vector<std::string> paths = {"bert.encoder.layer.11.output.dense", "qa_outputs", ""};
  for (const DecisionRule &rule : DecisionFile::parse(input, "input").rules)
    if (!rule.match.covers(paths.front()))
      rule.match.nearestCovering(paths);
}

std::filesystem::path writeDirectory(std::string_view input) {
  std::filesystem::path home =
      std::filesystem::temp_directory_path() / fmt::format("kiln-fuzz-{}", ::getpid());
  std::filesystem::remove_all(home);
  for (const auto &[name, contents] : splitFiles(input)) {
    if (!isSafeRelativePath(name) || name.find('\0') != name.npos)
      continue;
    std::error_code ignored; // A name that no file can have stands for no file.
    std::filesystem::create_directories((home / name).parent_path(), ignored);
    std::ofstream(home / name, std::ios::binary) << contents;
  }
  std::filesystem::create_directories(home);
  return home;
}

/// The files are a data set's directory, with its card.
void fuzzDataset(std::string_view input) {
  std::filesystem::path home = writeDirectory(input);
  BadExamples bad(/*skip=*/true);
  tolerateBadInput([&] { readCorpus({home / "train"}, bad); });
  for (const char *config : {"", "a"})
    for (Split split : {Split::Train, Split::Validation, Split::Test})
      tolerateBadInput([&] { Dataset({home, config}, {.cacheDir = home}).open(split, {}); });
}

/// The files are a model's directory, which is described and bound as each task would have it.
void fuzzModel(std::string_view input) {
  std::filesystem::path home = writeDirectory(input);
  ModelDirectory directory = ModelDirectory::open(home, {.cacheDir = home, .offline = true});
  for (const char *task : {"feature-extraction", "sparse-embedding", "multi-vector"})
    tolerateBadInput([&] { readEmbedding(directory, task, {}); });

  pef::ProgramT program;
  program.provenance = std::make_unique<pef::ProvenanceT>();
  program.sources = std::make_unique<pef::SourcesT>();
  program.model = std::make_unique<pef::ModelT>();
  program.model->family = program.model->prefix = "bert";
  program.model->labels = {"a", "b"};
  for (const char *task : {"feature-extraction", "text-classification"}) {
    program.model->task = task;
    tolerateBadInput([&] { bindDescription(program, directory); });
  }
  tolerateBadInput([&] { SentenceTransformerFiles::collect(directory, program); });

  pef::ParameterT &weight = *program.parameters.emplace_back(new pef::ParameterT);
  weight.name = "bert.layer.0.query.weight";
  weight.shape = {3, 4};
  std::array<float, 12> elements{};
  ThreadPool pool(1);
  CheckpointParameters(program, directory, {}).read(weight, elements, pool);
}

/// The files are a tokenizer's, and the one named "text" is tokenised.
void fuzzTokenizer(std::string_view input) {
  NamedFiles named = splitFiles(input);
  std::vector<TokenizerFile> files = collectTokenizerFiles([&](std::string_view name) {
    auto found = named.find(name);
    return found == named.end() ? std::nullopt : std::optional(found->second);
  });
  tolerateBadInput([&] { CtcVocabulary(files, "input").decode(std::array{0, 1, 1, 2, 1 << 20}); });

  Tokenizer tokenizer(files, "input");
  std::string text = toValidUtf8(named["text"]);
  std::vector<Token> tokens = tokenizer.tokenize(text);
  std::vector<int32_t> ids;
  size_t length = countCodePoints(text);
  for (const Token &token : tokenizer.encode(tokens, tokens).tokens) {
    require(token.begin <= token.end && token.end <= length, "offsets lie within the text");
    require(token.id >= 0, "ids are not negative");
    ids.push_back(token.id);
  }
  tokenizer.decode(ids);
  tokenizer.tokenizeWords(std::array{text});
}

/// A path with a name of our choice, since readers go by the extension.
class NamedFile {
public:
  NamedFile(std::string_view extension, std::string_view bytes)
      : path(std::filesystem::temp_directory_path() /
             fmt::format("kiln-fuzz-{}{}", ::getpid(), extension)),
        file(bytes) {
    std::filesystem::remove(path);
    std::filesystem::create_symlink(file.path(), path);
  }
  NamedFile(const NamedFile &) = delete;
  NamedFile &operator=(const NamedFile &) = delete;
  ~NamedFile() { ::unlink(path.c_str()); }

  const std::filesystem::path path;

private:
  MemoryFile file;
};

/// The first byte chooses the extension, and its upper bits choose the flags.
void fuzzTables(std::string_view input) {
  constexpr std::array extensions{".csv", ".tsv", ".json", ".jsonl", ".conll", ".txt", "", ".csv"};
  if (input.empty())
    return;
  auto choice = static_cast<unsigned char>(input[0]);
  NamedFile file(extensions[choice % extensions.size()], input.substr(1));
  DataSource source{file.path};
  if (choice & 8)
    source.options.header = (choice & 16) != 0;
  if (choice & 32)
    source.options.delimiter = ';';
  if (choice & 64)
    source.options.textColumns = {"2"};
  if (choice & 128)
    source.options.encoding = "Shift_JIS";
  BadExamples bad(/*skip=*/true);
  tolerateBadInput([&] { inferTaskFromLabels(source); });
  tolerateBadInput([&] {
    LabelledTexts data = readLabelledTexts(source, /*labelled=*/true, bad);
    for (const LabelledText &example : data.examples)
      require(isValidUtf8(example.text), "a text is UTF-8");
    labelsOf(data, "input");
  });
  tolerateBadInput([&] { readLabelledTexts(source, /*labelled=*/false, bad, Modality::Image); });
  tolerateBadInput([&] {
    for (const TaggedSentence &one : readTaggedSentences(source, /*labelled=*/true, bad).examples)
      require(!one.words.empty() && one.words.size() == one.tags.size(), "each word has a tag");
  });
  tolerateBadInput(
      [&] { readQuestions(source, GoldAnswers::PossiblyNone, bad, AnswerOffsets::Checked); });
  tolerateBadInput([&] { readCorpus(source, bad); });
  for (InputKind kind : {InputKind::Texts, InputKind::Questions, InputKind::Audio})
    tolerateBadInput([&] {
      std::unique_ptr<InputRows> rows = InputRows::open(file.path, kind, source.options);
      while (std::optional<InputRow> row = rows->next(/*wait=*/true))
        require(!row->error.empty() || !row->fields.dump().empty(), "a good row can be echoed");
    });
}

/// The rows of a request: the parts of an array must be those that the JSON library finds.
void fuzzRows(std::string_view input) {
  std::optional<std::vector<std::string_view>> parts = splitJson(input);
  Json whole = parseJson(input, "input");
  if (!whole.is_array() || input.find('\0') != input.npos || input.starts_with('\xEF'))
    return;
  require(parts && parts->size() == whole.size(), "each element is one part");
  for (size_t index = 0; index < whole.size(); ++index) {
    require(parseJson((*parts)[index], "part") == whole[index], "a part is its element");
    findClassNames(whole[index]);
    renameToTaskFields(whole[index], static_cast<InputKind>(index % 4));
  }
}

void fuzzJoinedAudio(std::string_view input) {
  for (size_t size = 0; !input.empty(); input.remove_prefix(size)) {
    size = firstAudioFileBytes(input);
    require(size > 0 && size <= input.size(), "each part has some of the bytes");
  }
}

void fuzzBase64(std::string_view input) {
  decodeBase64(input);
  require(decodeBase64(encodeBase64(std::as_bytes(std::span(input)))) == input,
          "decoding undoes encoding");
}

using Target = void (*)(std::string_view);

Target chosenTarget() {
  const std::map<std::string, Target> targets = {
      {"artifact", fuzzArtifact},   {"safetensors", fuzzSafetensors},
      {"pickle", fuzzPickle},       {"decisions", fuzzDecisions},
      {"tokenizer", fuzzTokenizer}, {"tables", fuzzTables},
      {"base64", fuzzBase64},       {"rows", fuzzRows},
      {"audio", fuzzJoinedAudio},   {"dataset", fuzzDataset},
      {"model", fuzzModel}};
  const char *name = std::getenv("KILN_FUZZ_TARGET");
  if (!name || !targets.contains(name))
    throw failure("KILN_FUZZ_TARGET must name a target of " __FILE__);
  return targets.at(name);
}

} // namespace
} // namespace kiln

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const kiln::Target target = kiln::chosenTarget();
  kiln::tolerateBadInput([&] { target({reinterpret_cast<const char *>(data), size}); });
  return 0;
}
