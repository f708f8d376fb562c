// Each decoder of `tokenizers` rewrites the list of tokens, which is joined at the end.
#include "runtime/io/tokenizer/Detokenizer.h"

#include "runtime/io/tokenizer/ByteLevel.h"
#include "runtime/io/tokenizer/PreTokenizer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <numeric>

namespace kiln {

using TokenTexts = Detokenizer::TokenTexts;

/// `old` must not be empty.
static void replaceAll(std::string &text, std::string_view old, std::string_view replacement) {
  for (size_t at = text.find(old); at != std::string::npos;
       at = text.find(old, at + replacement.size()))
    text.replace(at, old.size(), replacement);
}

std::string cleanUpSpaces(std::string text) {
  for (std::string_view spaced :
       {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"})
    replaceAll(text, spaced, spaced.substr(1, spaced.find_last_not_of(' ')));
  return text;
}

/// The `cleanup` option of the decoders has one more rule than the clean-up in `transformers`.
static void cleanUpToken(std::string &token) {
  token = cleanUpSpaces(std::move(token));
  replaceAll(token, " do not", " don't");
}

static void fuseTokens(TokenTexts &tokens) { tokens = {fmt::to_string(fmt::join(tokens, ""))}; }

static void decodeByteLevel(TokenTexts &tokens) {
  std::string bytes;
  for (const std::string &token : tokens)
    bytes += decodeByteLevelToken(token).value_or(token);
  tokens = {toValidUtf8(bytes)};
}

/// A run of tokens such as "<0x41>" becomes its text, or a U+FFFD for each if it is not UTF-8.
static void decodeByteFallback(TokenTexts &tokens) {
  TokenTexts decoded;
  std::string bytes;
  auto endRun = [&] {
    if (!isValidUtf8(bytes))
      decoded.insert(decoded.end(), bytes.size(), "\uFFFD");
    else if (!bytes.empty())
      decoded.push_back(bytes);
    bytes.clear();
  };
  for (std::string &token : tokens) {
    uint8_t byte = 0;
    if (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
        std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5]) {
      bytes += static_cast<char>(byte);
    } else {
      endRun();
      decoded.push_back(std::move(token));
    }
  }
  endRun();
  tokens = std::move(decoded);
}

static auto decodeWordPiece(const Step &step) {
  return
      [prefix = step.getString("prefix"), cleans = step.get("cleanup", true)](TokenTexts &tokens) {
        for (std::string &token : tokens) {
          bool isFirst = &token == tokens.data();
          if (!isFirst && token.starts_with(prefix))
            token.erase(0, prefix.size());
          else if (!isFirst)
            token.insert(0, " ");
          if (cleans)
            cleanUpToken(token);
        }
      };
}

static auto decodeMetaspace(const Step &step) {
  return [mark = EncodedCharacter(step.getCharacter("replacement")),
          wasPrepended = readPrependScheme(step) != PrependScheme::Never](TokenTexts &tokens) {
    for (std::string &token : tokens)
      replaceAll(token, mark.view(), &token == tokens.data() && wasPrepended ? "" : " ");
  };
}

static auto decodeSuffixes(const Step &step) {
  return [suffix = step.getNonEmptyString("suffix")](TokenTexts &tokens) {
    for (std::string &token : tokens)
      replaceAll(token, suffix, &token == &tokens.back() ? "" : " ");
  };
}

static auto decodeCtc(const Step &step) {
  return [blank = step.getNonEmptyString("pad_token"),
          delimiter = step.getNonEmptyString("word_delimiter_token"),
          cleans = step.get("cleanup", true)](TokenTexts &tokens) {
    tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
    for (std::string &token : tokens) {
      replaceAll(token, blank, "");
      if (cleans) {
        cleanUpToken(token);
        replaceAll(token, delimiter, " ");
      }
    }
    std::erase(tokens, "");
  };
}

static auto stripTokens(const Step &step) {
  return [stripped = EncodedCharacter(step.getCharacter("content")),
          start = step.get<uint32_t>("start", 0),
          stop = step.get<uint32_t>("stop", 0)](TokenTexts &tokens) {
    std::string_view character = stripped.view();
    for (std::string &token : tokens) {
      std::string_view rest = token;
      for (uint32_t count = 0; count < start && rest.starts_with(character); ++count)
        rest.remove_prefix(character.size());
      for (uint32_t count = 0; count < stop && rest.ends_with(character); ++count)
        rest.remove_suffix(character.size());
      token = std::string(rest);
    }
  };
}

static auto replaceInTokens(const Step &step) {
  return [pattern = step.getPattern(), content = step.getString("content")](TokenTexts &tokens) {
    for (std::string &token : tokens) {
      AlignedText text(toValidUtf8(token), 0);
      TextRewriter rewriter(text);
      for (ByteRange match : pattern.findAll(text.text)) {
        rewriter.erase(match);
        rewriter.insert(content, 0);
      }
      rewriter.commit();
      token = std::move(text.text);
    }
  };
}

Detokenizer::Detokenizer(std::span<const Step> steps, bool hasDecoder)
    : separator(hasDecoder ? "" : " ") {
  for (const Step &step : steps) {
    std::string type = step.type();
    if (type == "WordPiece")
      passes.emplace_back(decodeWordPiece(step));
    else if (type == "ByteLevel")
      passes.emplace_back(decodeByteLevel);
    else if (type == "Metaspace")
      passes.emplace_back(decodeMetaspace(step));
    else if (type == "BPEDecoder")
      passes.emplace_back(decodeSuffixes(step));
    else if (type == "ByteFallback")
      passes.emplace_back(decodeByteFallback);
    else if (type == "CTC")
      passes.emplace_back(decodeCtc(step));
    else if (type == "Fuse")
      passes.emplace_back(fuseTokens);
    else if (type == "Strip")
      passes.emplace_back(stripTokens(step));
    else if (type == "Replace")
      passes.emplace_back(replaceInTokens(step));
    else
      throw unimplemented(step);
  }
}

std::string Detokenizer::join(TokenTexts tokens) const {
  auto sizeOf = [&] {
    return std::transform_reduce(tokens.begin(), tokens.end(), size_t{0}, std::plus(),
                                 [](const std::string &token) { return token.size(); });
  };
  size_t originalSize = sizeOf();
  for (const auto &pass : passes) {
    pass(tokens);
    checkGrowth(originalSize, sizeOf());
  }
  return fmt::to_string(fmt::join(tokens, separator));
}

} // namespace kiln
