// The base class of the subword models, their factory, and the WordLevel model.
#include "runtime/io/tokenizer/SubwordModel.h"

#include "runtime/io/tokenizer/Unicode.h"

#include <algorithm>

namespace kiln {

void TokenList::countSpaces(std::string_view tokenText) {
  auto isSpaceAt = [&](size_t position) {
    char byte = tokenText[position];
    if (isPrintableAscii(byte))
      return byte == ' ';
    // The byte-level character for a space counts too.
    return tokenText.substr(position).starts_with("Ġ") ||
           isWhitespace(readCodePoint(tokenText, position));
  };
  Token &token = tokens.back();
  for (size_t at = 0; at < tokenText.size() && isSpaceAt(at); at = skipCodePoint(tokenText, at))
    ++token.leadingSpaces;
  for (size_t at = tokenText.size();
       at > 0 && isSpaceAt(at = skipCodePointBackwards(tokenText, at));)
    ++token.trailingSpaces;
}

int32_t SubwordModel::requireUnknownId() const {
  if (!unknownId)
    throw badInput("{}: the vocabulary cannot encode this text, and has no unknown token", source);
  return *unknownId;
}

void SubwordModel::enableByteFallback() {
  for (int byte = 0; byte < 256; ++byte)
    byteIds.push_back(vocabulary.find(fmt::format("<0x{:02X}>", byte)).value_or(-1));
}

bool SubwordModel::hasByteTokens(std::string_view bytes) const {
  return !byteIds.empty() &&
         std::ranges::all_of(bytes, [&](char byte) { return idOfByte(byte) >= 0; });
}

namespace {

/// Each word is one token.
class WordLevel final : public SubwordModel {
public:
  WordLevel(const Step &settings, Vocabulary tokens) : SubwordModel(settings, std::move(tokens)) {
    unknownId = vocabulary.find(settings.getString("unk_token"));
  }

  void tokenize(const SplitText &text, TokenList &list) const override {
    for (ByteRange word : text.words) {
      std::optional<int32_t> id = vocabulary.find(text.view(word));
      list.add(id ? *id : requireUnknownId(), text, word);
      ++list.words;
    }
  }
};

} // namespace

std::unique_ptr<SubwordModel> SubwordModel::create(const Step &settings, Pieces pieces,
                                                   const MergeList &merges) {
  std::string type = settings.type();
  if (type == "WordPiece")
    return std::make_unique<WordPiece>(settings, std::move(pieces.vocabulary));
  if (type == "BPE")
    return std::make_unique<BpeModel>(settings, std::move(pieces.vocabulary), merges);
  if (type == "Unigram")
    return std::make_unique<Unigram>(settings, std::move(pieces));
  if (type == "WordLevel")
    return std::make_unique<WordLevel>(settings, std::move(pieces.vocabulary));
  throw unimplemented(settings);
}

} // namespace kiln
