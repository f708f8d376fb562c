// Every flag that Kiln has, in the order of the help and of an artifact's record.
#include "tools/flags/Flag.h"

namespace kiln {
namespace {

constexpr FlagType onOff{FlagType::Switch};
constexpr FlagType aName{FlagType::Text, "NAME"};
constexpr FlagType aFile{FlagType::Text, "FILE"};
constexpr FlagType aFolder{FlagType::Text, "DIR"};
constexpr FlagType aShare{FlagType::Real, "R", 0, 1};
constexpr FlagType anAmount{FlagType::Real, "X", 0, 1e9};
constexpr FlagType aStrategy{FlagType::Choice, "no|steps|epoch"};

constexpr FlagType wholeFrom(double least, double most = 1e9) {
  return {FlagType::Integer, "N", least, most};
}

constexpr unsigned inBoth = InCompile | InRun;
constexpr unsigned compiledIn = InCompile | FixedByCompile;
constexpr unsigned inAllLoading = inBoth | InVerify | InTokenize;

// clang-format off
constexpr Flag kilnFlagTable[] = {
    {"p", aFile, InRun | InInspect | InVerify, "The artifact"},
    {"inference", onOff, compiledIn, "The artifact is for inference, not training"},

    {"model_name_or_path", aName, inBoth | InVerify, "The checkpoint: a folder or a hub name"},
    {"config_name", aName, compiledIn, "An architecture with fresh weights, drawn from --seed"},
    {"config_overrides", {FlagType::Text, "K=V,..."}, compiledIn, "Changes to the model's config"},
    {"tokenizer_name", aName, inBoth | InTokenize, "The tokenizer, if not the model's"},
    {"revision,model_revision", aName, inAllLoading, "A branch, tag or commit on the hub"},
    {"cache_dir", aFolder, inAllLoading, "The hub cache, in place of HF_HUB_CACHE"},
    {"task_name",
     {FlagType::Choice, "squad|question-answering=squad|squad_v2|text-classification|"
                        "token-classification|fill-mask|mlm=fill-mask|causal-lm|clm=causal-lm|"
                        "feature-extraction|image-classification|automatic-speech-recognition"},
     inBoth, "squad (question-answering) or squad_v2; default: the checkpoint's"},
    {"max_seq_length", wholeFrom(1, 1 << 20), inBoth, "The most tokens in a sequence; default 384"},
    {"do_lower_case", onOff, inBoth | InTokenize, "Refuse a cased tokenizer"},
    {"ignore_mismatched_sizes", onOff, InCompile, "Draw afresh a tensor whose shape differs"},
    {"seed", wholeFrom(0, 0xffffffff), inBoth | InVerify, "Seeds all that is random; default 42"},
    {"b,batch_size", wholeFrom(1), InCompile | InTraining, "Both batch sizes; default 8"},
    {"per_device_train_batch_size", wholeFrom(1), InCompile | InTraining, "Overrides -b"},
    {"per_device_eval_batch_size", wholeFrom(1), InCompile | InTraining, "Overrides -b"},

    {"precision", {FlagType::Choice, "fp32|bf16|fp16|tf32|int8"}, compiledIn,
     "fp32 (default), bf16 or fp16"},
    {"bf16", onOff, compiledIn, "The same as --precision bf16"},
    {"fp16", onOff, compiledIn, "The same as --precision fp16"},
    {"target", aName, compiledIn, "host (default), generic, x86-64-v3 or an LLVM processor name"},
    {"O", wholeFrom(0, 3), compiledIn, "The optimisation level, 0 to 3; default 2"},
    {"decisions,mac_human_decision", {FlagType::Repeated, "FILE"}, compiledIn,
     "A decision file, or a shipped one's name; may repeat"},
    {"ckpt_ratio", aShare, InCompile | InTraining, "In training, recompute this share of layers"},
    {"gradient_checkpointing", onOff, InCompile | InTraining, "In training, recompute all layers"},
    {"memory_budget", {FlagType::Bytes, "SIZE"}, compiledIn, "A limit on memory, such as 8GiB"},
    {"no_weights", onOff, InCompile, "Leave the weights out; `run` then binds a checkpoint"},
    {"tile_model", aFile, InCompile, ""},

    {"o", aFile, InCompile | OutputPath, "The artifact to write"},
    {"pef,pef_name", aName, inBoth | OutputPath, "The artifact is DIR/NAME/NAME.pef"},
    {"output_folder", aFolder, inBoth | OutputPath, "The DIR of --pef; default: this folder"},
    {"dump_ir", aFolder, InCompile | OutputPath, "Write the IR after each stage"},

    {"threads", wholeFrom(1, 4096), InRun | InVerify, "Default: one for each core"},
    {"input", aFile, InRun | InTokenize, "JSON Lines to read; - is standard input"},
    {"output", aFile, InRun | InTokenize, "Where the lines go; default: standard output"},
    {"resume", onOff, InRun, "Continue the --output of a run that was cut short"},
    {"top_k", wholeFrom(1), InRun, "Add this many ranked alternatives to each line"},
    {"input_tensors", aFile, InRun, "The model's inputs, as safetensors"},
    {"output_tensors", aFile, InRun, "Where its outputs go, as safetensors"},
    {"do_eval", onOff, InRun, "Score the validation set"},
    {"do_predict", onOff, InRun, "Predict on the test set"},
    {"data_dir", aFolder, InRun, "The folder of SQuAD's files"},
    {"validation_file", aFile, InRun, "The validation set"},
    {"test_file", aFile, InRun, "The test set"},
    {"output_dir", aFolder, InRun, "Receives the metrics and predictions"},
    {"skip_bad_examples", onOff, InRun, "Drop and count bad examples instead of stopping"},
    {"max_eval_samples", wholeFrom(1), InRun, "Score only the first N examples"},
    {"max_predict_samples", wholeFrom(1), InRun, "Predict only on the first N examples"},
    {"doc_stride", wholeFrom(0), InRun, "The tokens that neighbouring windows share; default 128"},
    {"n_best_size", wholeFrom(1), InRun, "The candidate answers to keep; default 20"},
    {"max_answer_length", wholeFrom(1), InRun, "In tokens; default 30"},
    {"version_2_with_negative", onOff, InRun, "Allow \"no answer\", as in SQuAD 2.0"},
    {"null_score_diff_threshold", {FlagType::Real, "X", -1e9, 1e9}, InRun,
     "The margin by which \"no answer\" must win; default 0"},

    {"json", onOff, InInspect, "Print JSON"},
    {"explain", onOff, InInspect, "Print each module's settings and what chose them"},
    {"dump_decisions", aFile, InInspect, "Write decisions that reproduce it; - is standard output"},

    {"do_train", onOff, InTraining},
    {"train_file", aFile, InTraining},
    {"validation_split_percentage", wholeFrom(0, 100), InTraining},
    {"max_train_samples", wholeFrom(1), InTraining},
    {"overwrite_output_dir", onOff, InTraining},
    {"learning_rate", anAmount, InTraining},
    {"adam_beta1", aShare, InTraining},
    {"adam_beta2", aShare, InTraining},
    {"adam_epsilon", anAmount, InTraining},
    {"weight_decay", anAmount, InTraining},
    {"max_grad_norm", anAmount, InTraining},
    {"lr_scheduler_type", {FlagType::Choice, "linear|cosine|constant|constant_with_warmup"},
     InTraining},
    {"warmup_steps", anAmount, InTraining},
    {"warmup_ratio", aShare, InTraining},
    {"num_train_epochs", anAmount, InTraining},
    {"max_steps", wholeFrom(-1), InTraining},
    {"gradient_accumulation_steps", wholeFrom(1), InTraining},
    {"logging_steps", anAmount, InTraining},
    {"eval_strategy,evaluation_strategy", aStrategy, InTraining},
    {"eval_steps", anAmount, InTraining},
    {"save_strategy", aStrategy, InTraining},
    {"save_steps", anAmount, InTraining},
    {"save_total_limit", wholeFrom(0), InTraining},
    {"load_best_model_at_end", onOff, InTraining},
    {"metric_for_best_model", aName, InTraining},
    {"resume_from_checkpoint", aFolder, InTraining},
    {"mlm_probability", aShare, InTraining},
    {"report_to", {FlagType::List, "NAME"}, InTraining},

    {"mac_v2", onOff, Compatibility},
    {"module_name", aName, Compatibility},
};
// clang-format on

} // namespace

std::span<const Flag> kilnFlags() { return kilnFlagTable; }

} // namespace kiln
