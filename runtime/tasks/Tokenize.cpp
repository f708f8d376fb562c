// Prints the encoding of each line.
#include "runtime/tasks/Tokenize.h"

#include "runtime/base/Interrupts.h"
#include "runtime/base/Json.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/data/RowTracker.h"
#include "runtime/io/model/ModelDirectory.h"

namespace kiln {

static Encoding encodeRow(const Tokenizer &tokenizer, const Json &row) {
  std::vector<Token> text = tokenizer.tokenize(textOf(row, "text"));
  if (!row.contains("text_pair") || row["text_pair"].is_null())
    return tokenizer.encode(text);
  return tokenizer.encode(text, tokenizer.tokenize(textOf(row, "text_pair")));
}

static std::string fieldsOfEncoding(const Encoding &encoding) {
  std::string ids, types, offsets;
  for (size_t i = 0; i < encoding.tokens.size(); ++i) {
    const Token &token = encoding.tokens[i];
    std::string_view separator = i > 0 ? ", " : "";
    ids.append(separator).append(std::to_string(token.id));
    types.append(separator).append(std::to_string(encoding.types[i]));
    offsets += fmt::format("{}[{}, {}]", separator, token.begin, token.end);
  }
  return fmt::format(R"("input_ids": [{}], "token_type_ids": [{}], "offsets": [{}])", ids, types,
                     offsets);
}

ExitStatus runTokenize(const TokenizeOptions &options) {
  handleSignals();
  if (options.tokenizerName.empty() || options.input.empty())
    throw badInput("`kiln tokenize` needs --tokenizer_name and --input");
  ModelDirectory directory =
      ModelDirectory::open(options.tokenizerName, HubOptions::fromEnvironment(options.hub));
  Tokenizer tokenizer(directory.readTokenizerFiles(), directory.name());
  if (options.doLowerCase && !tokenizer.lowerCases())
    throw badInput("--do_lower_case is given, but the tokenizer of '{}' is cased; drop the flag",
                   directory.name());

  RowTracker tracker(options.input, InputKind::Texts, options.data);
  ReplyWriter lines(tracker, {options.output});
  std::string fields;
  auto encode = [&](const Json &row, std::string_view) {
    fields = fieldsOfEncoding(encodeRow(tokenizer, row));
  };
  while (std::optional<PendingRow> pendingRow = tracker.next(/*wait=*/true, encode))
    lines.reply(*pendingRow, fields);
  lines.finish();
  return ExitStatus::Success;
}

} // namespace kiln
