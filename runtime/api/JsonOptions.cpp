// Lists the options of loading, and those of each task.
#include "runtime/api/JsonOptions.h"

#include "runtime/api/FieldReader.h"

namespace kiln {
namespace {

void readResources(FieldReader &reader, Resources &resources) {
  reader.read("threads", resources.threads);
  reader.read("device", resources.gpu);
}

void readQuestionOptions(FieldReader &reader, RunOptions &options) {
  reader.read("doc_stride", options.answers.docStride);
  reader.read("n_best_size", options.answers.nBestSize);
  reader.read("max_answer_length", options.answers.maxAnswerLength);
  reader.read("version_2_with_negative", options.answers.version2WithNegative);
  reader.read("pipeline", options.pipeline.isOn);
  if (options.pipeline.isOn)
    reader.read("align_to_words", options.pipeline.alignToWords);
  else
    reader.read("null_score_diff_threshold", options.answers.nullScoreDiffThreshold);
}

void readEntityOptions(FieldReader &reader, RunOptions &options) {
  reader.read("ignore_labels", options.pipeline.ignoreLabels);
  reader.readChoice("aggregation_strategy", options.aggregationStrategy,
                    {"none", "simple", "first", "average", "max"});
}

void readPositive(FieldReader &reader, const char *key, std::optional<uint32_t> &count) {
  reader.read(key, count);
  if (count == 0U)
    throw badInput("the option '{}' must be at least 1", key);
}

void readEmbeddingOptions(FieldReader &reader, RunOptions &options) {
  readPositive(reader, "dimensions", options.dimensions);
  std::string output;
  reader.readChoice("output_value", output, {"sentence_embedding", "token_embeddings"});
  options.wantsTokenEmbeddings = output == "token_embeddings";
  // The defaults of a server's pooled vectors do not apply to hidden states.
  if (options.wantsTokenEmbeddings && !reader.has("dimensions"))
    options.dimensions.reset();
}

/// An option that chooses the prompt replaces both of the flags that do.
void readPromptOptions(FieldReader &reader, RunOptions &options) {
  if (reader.has("prompt") || reader.has("prompt_name"))
    options.prompt = options.promptName = std::nullopt;
  reader.read("prompt", options.prompt);
  reader.read("prompt_name", options.promptName);
}

void readSpeechOptions(FieldReader &reader, RunOptions &options) {
  reader.read("num_beams", options.speech.numBeams);
  reader.read("chunk_length_s", options.speech.chunkLengthS);
  reader.read("pipeline", options.pipeline.isOn);
}

} // namespace

void readLoadOptions(const Json &object, RunOptions &options) {
  FieldReader reader(object, "option");
  readResources(reader, options.resources);
  reader.read("model_name_or_path", options.modelNameOrPath);
  reader.read("tokenizer_name", options.tokenizerName);
  reader.read("revision", options.hub.revision);
  reader.read("subfolder", options.hub.subfolder);
  reader.read("cache_dir", options.hub.cacheDir);
  reader.read("token", options.hub.token);
  reader.read("local_files_only", options.hub.localFilesOnly);
  reader.read("max_seq_length", options.maxSeqLength);
  reader.read("ignore_mismatched_sizes", options.ignoreMismatchedSizes);
  reader.read("seed", options.seed);
  options.hasSeed = object.contains("seed");
  reader.read("sentence_settings", options.sentenceSettings);
  reader.rejectUnknownKeys("loading");
}

Resources readResourceOptions(const Json &object) {
  FieldReader reader(object, "option");
  Resources resources;
  readResources(reader, resources);
  reader.rejectUnknownKeys("`kiln.optimize`");
  return resources;
}

void readAnswerOptions(const Json &object, std::string_view task, RunOptions &options) {
  FieldReader reader(object, "option");
  if (task == "feature-extraction" || task == "text-classification" || task == "sparse-embedding" ||
      task == "multi-vector")
    readPromptOptions(reader, options);
  if (task == "token-classification")
    readEntityOptions(reader, options);
  else if (task == "automatic-speech-recognition")
    readSpeechOptions(reader, options);
  else if (task == "image-feature-extraction")
    reader.read("pool", options.pool);
  else if (task == "feature-extraction")
    readEmbeddingOptions(reader, options);
  else if (task == "sparse-embedding")
    readPositive(reader, "max_active_dims", options.maxActiveDims);
  else if (task == "multi-vector")
    readPositive(reader, "dimensions", options.dimensions);
  else
    reader.read("top_k", options.topK);
  if (task.starts_with("squad"))
    readQuestionOptions(reader, options);
  if (task == "fill-mask") {
    reader.read("pipeline", options.pipeline.isOn);
    reader.read("targets", options.pipeline.targets);
  }
  reader.rejectUnknownKeys(task);
  if (options.topK == 0U)
    throw badInput("the option 'top_k' must be at least 1");
}

} // namespace kiln
