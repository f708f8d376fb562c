// The flags that scripts written for `transformers` 4 and 5 may pass and that Kiln does not
// support, grouped by whether ignoring them would change results.
#include "tools/flags/Flag.h"

namespace kiln {
namespace {

constexpr std::string_view harmlessSwitches =
    "batch_eval_metrics dataloader_in_order dataloader_persistent_workers "
    "dataloader_pin_memory ddp_broadcast_buffers ddp_find_unused_parameters ddp_static_graph "
    "disable_tqdm enable_jit_checkpoint eval_do_concat_batches eval_on_start "
    "eval_use_gather_object full_determinism hub_always_push hub_private_repo "
    "include_inputs_for_metrics include_num_input_tokens_seen include_tokens_per_second "
    "jit_mode_eval log_on_each_node logging_nan_inf_filter low_cpu_mem_usage "
    "no_cuda no_dataloader_in_order no_dataloader_pin_memory no_eval_do_concat_batches "
    "no_log_on_each_node no_logging_nan_inf_filter no_pad_to_max_length no_remove_unused_columns "
    "no_skip_memory_metrics no_use_fast_tokenizer overwrite_cache pad_to_max_length "
    "prediction_loss_only push_to_hub remove_unused_columns "
    "restore_callback_states_from_checkpoint save_on_each_node save_only_model save_safetensors "
    "skip_memory_metrics torch_compile use_cache use_cpu use_fast_tokenizer use_ipex "
    "use_liger_kernel use_mps_device";

constexpr std::string_view harmlessValues =
    "accelerator_config activation_checkpointing_kwargs attn_implementation "
    "dataloader_multiprocessing_context dataloader_num_workers dataloader_prefetch_factor "
    "ddp_backend ddp_bucket_cap_mb ddp_timeout eval_accumulation_steps eval_delay fp16_backend "
    "fp16_opt_level gradient_checkpointing_kwargs half_precision_backend hub_model_id "
    "hub_revision hub_strategy hub_token length_column_name liger_kernel_config local_rank "
    "log_level log_level_replica logging_dir preprocessing_num_workers project "
    "push_to_hub_model_id "
    "run_name torch_compile_backend torch_compile_mode torch_empty_cache_steps "
    "trackio_bucket_id trackio_space_id trackio_static_space_id";

constexpr std::string_view harmlessLists = "debug include_for_metrics";

/// These change nothing when they are false.
constexpr std::string_view essentialSwitches =
    "activation_checkpointing adafactor auto_find_batch_size bf16_full_eval dataloader_drop_last "
    "fp16_full_eval group_by_length ignore_data_skip label_all_tokens "
    "no_average_tokens_across_devices return_entity_level_metrics streaming tf32";

constexpr std::string_view essentialValues =
    "data_seed deepspeed "
    "fsdp_config lr_scheduler_kwargs max_query_length neftune_noise_alpha "
    "optim_args optim_target_modules parallelism_config";

constexpr std::string_view essentialLists = "fsdp label_names";

} // namespace

std::span<const Flag> unsupportedFlags() {
  static const std::vector<Flag> table = [] {
    std::vector<Flag> flags{
        {"average_tokens_across_devices", {FlagType::Switch}, UnsupportedEssential, "", "True"},
        {"optim", {FlagType::Text}, UnsupportedEssential, "", "adamw_torch|adamw_torch_fused"},
    };
    auto add = [&](std::string_view names, FlagType::Kind kind, FlagRole role,
                   std::string_view noOpValues = "") {
      for (std::string_view name : splitAt(names, ' '))
        flags.push_back({name, {kind}, role, "", noOpValues});
    };
    add(harmlessSwitches, FlagType::Switch, UnsupportedHarmless);
    add(harmlessValues, FlagType::Text, UnsupportedHarmless);
    add(harmlessLists, FlagType::List, UnsupportedHarmless);
    add(essentialSwitches, FlagType::Switch, UnsupportedEssential, "False");
    add(essentialValues, FlagType::Text, UnsupportedEssential);
    add(essentialLists, FlagType::List, UnsupportedEssential);
    return flags;
  }();
  return table;
}

} // namespace kiln
