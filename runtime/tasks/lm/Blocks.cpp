// Groups tokens into blocks, and samples their masks.
#include "runtime/tasks/lm/Blocks.h"

#include "runtime/base/SplitMix.h"
#include "runtime/io/tokenizer/Tokenizer.h"

namespace kiln {

void Blocks::append(const Encoding &encoding) {
  for (const Token &token : encoding.tokens) {
    ids.push_back(token.id);
    special.push_back(token.word < 0);
  }
}

void Blocks::dropRemainder() {
  ids.resize(starts.back());
  special.resize(starts.back());
}

Blocks Blocks::concatenate(std::span<const std::string> texts, const Tokenizer &tokenizer,
                           size_t length, uint64_t limit) {
  // The batch size of `Dataset.map`, which the scripts group within.
  constexpr size_t textsPerGroup = 1000;
  Blocks blocks;
  for (size_t i = 0; i < texts.size() && blocks.size() < limit; ++i) {
    if (i % textsPerGroup == 0)
      blocks.dropRemainder();
    blocks.append(tokenizer.encode(tokenizer.tokenize(texts[i])));
    while (blocks.starts.back() + length <= blocks.ids.size() && blocks.size() < limit)
      blocks.starts.push_back(blocks.starts.back() + length);
  }
  blocks.dropRemainder();
  return blocks;
}

Blocks Blocks::lineByLine(std::span<const std::string> texts, const Tokenizer &tokenizer,
                          size_t length, uint64_t limit) {
  size_t room = length - tokenizer.numSpecialTokensSingle();
  Blocks blocks;
  for (size_t i = 0; i < texts.size() && blocks.size() < limit; ++i) {
    std::vector<Token> tokens = tokenizer.tokenize(texts[i]);
    if (tokens.empty())
      continue;
    blocks.append(tokenizer.encode(tokenizer.truncate(tokens, room)));
    blocks.starts.push_back(blocks.ids.size());
  }
  return blocks;
}

Sequence Blocks::sequence(size_t block) const {
  std::span own(ids.data() + starts[block], ids.data() + starts[block + 1]);
  return {{own.begin(), own.end()}};
}

Example LabelledBlocks::example(size_t index, uint64_t epoch, uint64_t seed) const {
  Example example{blocks.sequence(index)};
  std::vector<int32_t> &ids = example.sequence.ids;
  example.labels.assign(ids.size(), ignoredLabel);
  if (!masking) {
    std::copy(ids.begin() + 1, ids.end(), example.labels.begin());
    return example;
  }

  uint64_t blockKey = splitMix(splitMix(splitMix(seed, 'm'), epoch), index);
  for (size_t token = 0; token < ids.size(); ++token) {
    uint64_t key = splitMix(blockKey, token);
    double uniform = static_cast<double>(key >> 11) * 0x1p-53;
    if (blocks.isSpecial(index, token) || uniform >= masking->probability)
      continue;
    example.labels[token] = ids[token];
    uint64_t tenth = splitMix(key, 0) % 10;
    if (tenth < 8)
      ids[token] = masking->maskId;
    else if (tenth == 8)
      ids[token] = static_cast<int32_t>(splitMix(key, 1) % masking->vocabularySize);
  }
  return example;
}

} // namespace kiln
