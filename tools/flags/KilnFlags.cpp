// Every flag that Kiln supports, in the order used by the help and by an artifact's recorded flags.
#include "tools/flags/Flag.h"

namespace kiln {
namespace {

constexpr FlagType onOff{FlagType::Switch};
constexpr FlagType aName{FlagType::Text, "NAME"};
constexpr FlagType aFile{FlagType::Text, "FILE"};
constexpr FlagType aDirectory{FlagType::Text, "DIR"};
constexpr FlagType aFraction{FlagType::Real, "R", 0, 1};
constexpr FlagType aNumber{FlagType::Real, "X", 0, 1e9};
constexpr FlagType aStrategy{FlagType::Choice, "no|steps|epoch"};

constexpr FlagType integerFrom(double minimum, double maximum = 1e9) {
  return {FlagType::Integer, "N", minimum, maximum};
}

constexpr unsigned inBoth = InCompile | InRun;
constexpr unsigned compiledIn = InCompile | FixedByCompile;
constexpr unsigned inAllLoading = inBoth | InVerify | InTokenize | InServe | InProfile;
constexpr unsigned inReading = inBoth | InProfile | InTokenize;
constexpr unsigned inMeasuring = InProfile | InTune;

// clang-format off
constexpr Flag kilnFlagTable[] = {
    {"p", aFile, InRun | InServe | InProfile | InInspect | InVerify, "The artifact, if the model is compiled already"},
    {"inference", onOff, compiledIn, "The artifact is for inference, not training"},

    {"model_name_or_path", aName, inBoth | InServe | InProfile | InVerify, "The checkpoint: a directory or a hub name"},
    {"config_name", aName, compiledIn, "A model config; weights are randomly initialized from --seed"},
    {"exported_program", aFile, compiledIn | InVerify, "A .pt2 file of torch.export.save, which gives the graph and the weights"},
    {"trust_remote_code", onOff, InCompile | InVerify, "Let the exporter run the model's own Python code"},
    {"config_overrides", {FlagType::Text, "K=V,..."}, compiledIn, "Changes to the model's config"},
    {"tokenizer_name", aName, inBoth | InServe | InProfile | InTokenize, "The tokenizer, if not the model's"},
    {"revision,model_revision", aName, inAllLoading, "A branch, tag or commit on the hub"},
    {"subfolder", aDirectory, inAllLoading, "The model's directory inside its repository or local path"},
    {"cache_dir", aDirectory, inAllLoading, "The hub cache, in place of HF_HUB_CACHE"},
    {"token", {FlagType::Text, "TOKEN"}, inAllLoading | HubAccess,
     "For the hub: a token, True for the stored one, or False for none"},
    {"local_files_only", onOff, inAllLoading | HubAccess, "Use the hub cache and make no request"},
    {"task_name",
     {FlagType::Choice, "squad|question-answering=squad|squad_v2|text-classification|zero-shot-classification|"
                        "token-classification|fill-mask|mlm=fill-mask|causal-lm|clm=causal-lm|"
                        "feature-extraction|sparse-embedding|multi-vector|"
                        "image-classification|image-feature-extraction|"
                        "automatic-speech-recognition|ner=token-classification|pos|chunk|"
                        "cola|sst2|mrpc|stsb|qqp|mnli|qnli|rte|wnli"},
     inBoth | InProfile, "Such as squad, text-classification or mrpc; default: the checkpoint's"},
    {"max_seq_length", integerFrom(1, 1 << 20), inBoth | InServe | InProfile, "The maximum number of tokens in a sequence"},
    {"do_lower_case", onOff, inBoth | InTokenize | InProfile, "Reject a cased tokenizer"},
    {"ignore_mismatched_sizes", onOff, inBoth | InProfile, "Randomly initialize weights whose shapes differ from the checkpoint's"},
    {"num_labels", integerFrom(1, 1 << 20), compiledIn, "The number of classifier outputs; 1 is regression"},
    {"pooling", {FlagType::Choice, "mean|cls|max|lasttoken|none"}, compiledIn,
     "For embeddings: how tokens become one vector; default: the model's, else mean"},
    {"normalize", onOff, compiledIn, "L2-normalize embeddings; default: the model's setting"},
    {"seed", integerFrom(0, 0xffffffff), inBoth | InVerify | InProfile, "The random seed; default 42"},
    {"b,batch_size", integerFrom(1), InCompile | InTraining | InProfile, "The training and evaluation batch size; default 8"},
    {"per_device_train_batch_size", integerFrom(1), InCompile | InTraining | InProfile, "Overrides -b"},
    {"per_device_eval_batch_size", integerFrom(1), InCompile | InProfile, "Overrides -b"},

    {"use_peft", onOff, compiledIn, "Train a LoRA adapter, or go on training the one that the model is"},
    {"lora_r", integerFrom(1, 1 << 14), compiledIn, "The adapter's rank; default 8"},
    {"lora_alpha", aNumber, compiledIn, "The update is scaled by this over the rank; default 8"},
    {"lora_dropout", {FlagType::Real, "R", 0, 0.999}, compiledIn, "On the adapter's input; default 0"},
    {"lora_target_modules", {FlagType::List, "NAME"}, compiledIn,
     "The layers to adapt, or all-linear; default: the query and the value"},
    {"loss", {FlagType::Choice, "mnrl|cosent|cosine|mse"}, InCompile | InTraining | InProfile,
     "Train an embedder or a reranker with mnrl, cosent, cosine or mse"},
    {"label_smoothing_factor", aFraction, compiledIn, "The share of a label that goes to all classes; default 0"},

    {"precision", {FlagType::Choice, "fp32|bf16|fp16|tf32|int16|int8|auto"}, compiledIn,
     "fp32 (default), bf16, fp16, tf32 (GPUs), int16 (CPUs), int8 (inference on CPUs) or auto"},
    {"calibration_file", aFile, InCompile, "Sample inputs for calibrating and checking int8"},
    {"bf16", onOff, compiledIn, "The same as --precision bf16"},
    {"fp16", onOff, compiledIn, "The same as --precision fp16"},
    {"target", aName, compiledIn, "host (default), x86-64, an LLVM CPU, a list A,B, cuda:sm_80"},
    {"O", integerFrom(0, 3), compiledIn, "The optimisation level, 0 to 3; default 2"},
    {"decisions,mac_human_decision", {FlagType::Repeated, "FILE"}, compiledIn,
     "A decision file, or the name of a bundled one; may repeat"},
    {"ckpt_ratio", aFraction, InCompile, "In training, recompute this fraction of the layers"},
    {"gradient_checkpointing", onOff, InCompile, "In training, recompute all layers"},
    {"memory_budget", {FlagType::Bytes, "SIZE"}, compiledIn, "A limit on memory, such as 8GiB"},
    {"tensor_parallel,n_chips", integerFrom(1, 1 << 16), compiledIn, "Shard each layer across N ranks"},
    {"data_parallel", onOff, compiledIn, "Split each batch across -ws replicas of those ranks"},
    {"world_size,ws", integerFrom(1, 1 << 16), compiledIn, "The number of replicas"},
    {"shard_optimizer", onOff, compiledIn, "Shard the optimizer state across the replicas"},
    {"no_weights", onOff, InCompile, "Leave the weights out; `run` then loads them from a checkpoint"},
    {"tile_model", aFile, InCompile, ""},
    {"autograd", onOff, InCompile, ""},

    {"o", aFile, InCompile | OutputPath | InTune, "The file to write"},
    {"pef,pef_name", aName, inBoth | OutputPath, "The artifact is DIR/NAME/NAME.pef"},
    {"output_folder", aDirectory, inBoth | OutputPath, "The DIR of --pef; default: this directory"},
    {"artifact_cache", aDirectory, InCompile | OutputPath, ""},
    {"scratch_dir", aDirectory, InCompile | OutputPath, ""},
    {"dump_ir", aDirectory, InCompile | OutputPath, "Write the IR after each stage"},

    {"threads", integerFrom(1, 4096), InRun | InServe | inMeasuring | InVerify, "Default: one for each core"},
    {"device", integerFrom(0, 4095), InRun | InServe | inMeasuring | InVerify, "The GPU, or a mesh's first one; default: 0"},
    {"input", aFile, InRun | InTokenize | inMeasuring, "The rows to read; - is standard input"},
    {"output", aFile, InRun | InTokenize, "The output file, JSON Lines or .npy; default: standard output"},
    {"resume", onOff, InRun, "Continue the --output of an interrupted run"},
    {"top_k", integerFrom(1), InRun | InServe, "Add this many ranked alternatives to each line"},
    {"num_beams", integerFrom(1, 64), InRun | InServe, "For Whisper; 1 is greedy; default: the model's, else 1"},
    {"chunk_length_s", aNumber, InRun | InServe, "For Wav2Vec2, split audio into chunks of this many seconds"},
    {"aggregation_strategy", {FlagType::Choice, "none|simple|first|average|max"}, InRun | InServe,
     "How tokens become entities: none, simple (default), first, average or max"},
    {"prompt", {FlagType::Text, "TEXT"}, InRun | InServe | inMeasuring, "Put this before each text of an embedder or a reranker"},
    {"prompt_name", aName, InRun | InServe | inMeasuring, "Use this one of the model's own prompts, such as query"},
    {"dimensions", integerFrom(1), InRun | InServe, "Keep this many leading dimensions of each embedding"},
    {"pool", onOff, InRun | InServe, "Give one embedding for each image, from the model's pooler"},
    {"input_tensors", aFile, InRun | inMeasuring, "The model's inputs, as safetensors"},
    {"output_tensors", aFile, InRun, "The model's outputs, as safetensors"},
    {"do_eval", onOff, InRun, "Evaluate on the validation set"},
    {"do_predict", onOff, InRun, "Predict on the test set"},
    {"data_dir", aDirectory, InRun | inMeasuring, "The directory of SQuAD's files"},
    {"dataset_name", aName, inBoth | InProfile | TrainingData, "A dataset with splits: a hub name or a directory"},
    {"dataset_config_name", aName, inBoth | InProfile | TrainingData, "One of that dataset's configs"},
    {"train_file", aFile, inBoth | InProfile | TrainingData, "The training set, which gives a classifier its labels"},
    {"validation_file", aFile, InRun, "The validation set"},
    {"test_file", aFile, InRun, "The test set"},
    {"train_dir", aDirectory, inBoth | InProfile, "Images to train on, with a directory for each class"},
    {"validation_dir", aDirectory, InRun, "The same, to validate on"},
    {"train_val_split", aFraction, InRun, "--validation_split_percentage as a fraction; 0.15 with --train_dir"},
    {"text_column_names,text_column_name,image_column_name", {FlagType::Text, "A[,B]"}, inReading | TrainingData,
     "A table's column of texts, or two for a pair"},
    {"label_column_name", aName, inBoth | InProfile | TrainingData, "A table's column of labels"},
    {"encoding", aName, inReading | TrainingData, "The encoding of text files without a byte-order mark; default UTF-8"},
    {"delimiter", {FlagType::Text, "CHAR"}, inReading | TrainingData, "A table's column delimiter, such as ';' or tab"},
    {"header", onOff, inReading | TrainingData, "true or false: whether a table's first row names its columns"},
    {"output_dir", aDirectory, InRun, "Receives the metrics, predictions and trained model"},
    {"skip_bad_examples", onOff, inBoth | InProfile | TrainingData, "Drop and count bad examples instead of stopping"},
    {"max_eval_samples", integerFrom(1), InRun, "Evaluate only on the first N examples"},
    {"max_predict_samples", integerFrom(1), InRun, "Predict only on the first N examples"},
    {"validation_split_percentage", integerFrom(0, 100), InRun | inMeasuring,
     "Without a validation set, hold out this percentage of the training set"},
    {"mlm_probability", aFraction, InRun | inMeasuring, "The fraction of tokens to mask; default 0.15"},
    {"line_by_line", onOff, InRun | inMeasuring, "Each line of a text is an example"},
    {"block_size", integerFrom(1, 1 << 20), InRun | inMeasuring, "The number of tokens in a block of text"},
    {"doc_stride", integerFrom(0), InRun | InServe | inMeasuring, "The overlap between windows, in tokens; default 128"},
    {"n_best_size", integerFrom(1), InRun | InServe, "The candidate answers to keep; default 20"},
    {"max_answer_length", integerFrom(1), InRun | InServe, "In tokens; default 30"},
    {"version_2_with_negative", onOff, InRun | InServe, "Allow \"no answer\", as in SQuAD 2.0"},
    {"null_score_diff_threshold", {FlagType::Real, "X", -1e9, 1e9}, InRun | InServe,
     "The margin by which \"no answer\" must win; default 0"},

    {"json", onOff, InInspect, "Print JSON"},
    {"explain", onOff, InInspect, "Print each module's settings and what chose them"},
    {"dump_decisions", aFile, InInspect, "Write decisions that reproduce it; - is standard output"},

    {"steps", integerFrom(0, 10000), InProfile, "Time this many steps; 0 only predicts"},
    {"baseline", aFile, InProfile, "Another artifact, to compare with module by module"},
    {"overhead", onOff, InProfile, "Also run untimed steps, to show what the timing costs"},
    {"json", aFile, InProfile, "Write the profile as JSON; - is standard output"},
    {"html", aFile, InProfile, "Write the report, as one page that works offline"},
    {"trace", aFile, InProfile, "Write a step's launches in Chrome's trace format"},
    {"predict_batch", {FlagType::Text, "N[xTOKENS],..."}, InProfile, "Predict these batches"},
    {"predict_device", {FlagType::Text, "NAME,..."}, InProfile,
     "Predict for host, all, or GPUs such as T4 and A100"},
    {"predict_devices", {FlagType::Text, "N,..."}, InProfile, "Predict for these numbers of replicas"},
    {"predict_samples", integerFrom(1, 1e15), InProfile, "Predict the time and price of N samples"},
    {"predict_instance", {FlagType::Text, "NAME,..."}, InProfile,
     "The cloud instances for --predict_samples; default: all"},
    {"device_table", aFile, InProfile, "Devices and prices, in place of the built-in ones"},
    {"time_budget", {FlagType::Text, "TIME"}, InTune, "Such as 90s, 5m or 1h; default 5m"},
    {"allow_precision", {FlagType::Text, "NAME,..."}, InTune,
     "Precisions that may be tried, such as bf16; default: none"},

    {"do_train", onOff, InRun | InVerify, "Fine-tune the model; without -p, also what to verify or profile"},
    {"max_train_samples", integerFrom(1), InTraining | inMeasuring, "Train only on the first N examples"},
    {"overwrite_output_dir", onOff, InTraining, "Replace the run that --output_dir holds"},
    {"num_train_epochs", aNumber, InTraining, "Default 3; may be a fraction"},
    {"max_steps", integerFrom(-1), InTraining, "Overrides --num_train_epochs"},
    {"gradient_accumulation_steps", integerFrom(1), InTraining, "Batches per optimizer step; default 1"},
    {"train_sampling_strategy", {FlagType::Choice, "random|sequential"}, InTraining,
     "random (default), or sequential for the file's order"},
    {"class_weights", {FlagType::Text, "W,..."}, InTraining, "balanced, or a weight for each class"},
    {"matryoshka_dims", {FlagType::List, "N"}, InTraining, "Also train these leading parts of an embedding"},
    {"merge_adapter", onOff, InTraining, "Save the model with the adapter merged in"},
    {"learning_rate", aNumber, InTraining, "AdamW's peak learning rate; default 5e-5"},
    {"lr_scheduler_type", {FlagType::Choice, "linear|cosine|constant|constant_with_warmup"},
     InTraining, "linear (default), cosine, constant or constant_with_warmup"},
    {"warmup_steps", aNumber, InTraining, "Steps, or a fraction of them; default 0"},
    {"warmup_ratio", aFraction, InTraining, "The warm-up as a fraction of the steps"},
    {"adam_beta1", aFraction, InTraining, "Default 0.9"},
    {"adam_beta2", aFraction, InTraining, "Default 0.999"},
    {"adam_epsilon", aNumber, InTraining, "Default 1e-8"},
    {"weight_decay", aNumber, InTraining, "Not on biases or norms; default 0"},
    {"max_grad_norm", aNumber, InTraining, "Clip to this global norm, unless 0; default 1"},
    {"logging_strategy", aStrategy, InTraining, "no, steps (default) or epoch"},
    {"logging_steps", aNumber, InTraining, "Steps, or a fraction of them; default 500"},
    {"logging_first_step", onOff, InTraining, "Log the first step too"},
    {"report_to", {FlagType::List, "NAME"}, InTraining, "tensorboard, or none (default)"},
    {"eval_strategy,evaluation_strategy", aStrategy, InTraining, "no (default), steps or epoch"},
    {"eval_steps", aNumber, InTraining, "Implies `steps`; default --logging_steps"},
    {"save_strategy", aStrategy, InTraining, "no, steps (default) or epoch"},
    {"save_steps", aNumber, InTraining, "Steps, or a fraction of them; default 500"},
    {"save_total_limit", integerFrom(0), InTraining, "Remove the oldest checkpoints beyond N"},
    {"load_best_model_at_end", onOff, InTraining, "End with the best checkpoint's weights"},
    {"metric_for_best_model", aName, InTraining, "Default: loss, or else f1, ndcg@10, spearmanr or mse"},
    {"greater_is_better", onOff, InTraining, "Default: True, except for loss, mse and perplexity"},
    {"early_stopping_patience", integerFrom(1), InTraining, "Stop after N evaluations that did not improve"},
    {"resume_from_checkpoint", aDirectory, InTraining, "A checkpoint, or True for the latest"},

    {"host", aName, InServe, "The address to listen on; default 127.0.0.1"},
    {"port", integerFrom(0, 65535), InServe, "Default 8000; 0 picks a free port"},
    {"api_key", {FlagType::Text, "KEY"}, InServe, "The bearer token; default: KILN_API_KEY"},
    {"served_model_name", {FlagType::Repeated, "NAME"}, InServe, "What requests call the model; give one for each -p"},
    {"auto_truncate", onOff, InServe, "False refuses a text that is too long, unless its request says `truncate`"},
    {"max_body_size", {FlagType::Bytes, "SIZE"}, InServe, "A larger body gets 413; default 4MiB"},
    {"max_queue", integerFrom(1), InServe, "With more rows waiting a request gets 429; default 2048"},
    {"max_queue_tokens", integerFrom(1), InServe, "The same for their tokens; default 2000000"},
    {"max_queue_size", {FlagType::Bytes, "SIZE"}, InServe, "The same for the memory of bodies and answers; default 256MiB"},
    {"media_dir", aDirectory, InServe, "The directory of the images or audio files that rows may name; default: none"},

    {"max_size", {FlagType::Text, "SIZE"}, InCache, "What `prune` may keep, or 0; default: KILN_CACHE_SIZE, else 20GiB"},

    {"mac_v2", onOff, Compatibility},
    {"module_name", aName, Compatibility},
};
// clang-format on

} // namespace

std::span<const Flag> kilnFlags() { return kilnFlagTable; }

} // namespace kiln
