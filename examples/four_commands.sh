#!/usr/bin/env bash
# Fine-tunes a checkpoint on SQuAD and evaluates it: compile, train, compile for inference, run.
#
#   examples/four_commands.sh bert-large-uncased ~/data/squad --max_steps 3 --max_eval_samples 64
#
# The directory holds train-v1.1.json and dev-v1.1.json. Further flags go to all four commands, and
# override the ones here. KILN names the program (default: this tree's, else the one on the PATH),
# and OUT the directory for everything that is written (default: out).
set -euo pipefail

if (($# < 2)) || [[ $1 == -* || $2 == -* ]]; then
  echo "usage: $0 MODEL DATA_DIR [FLAG...]" >&2
  exit 2
fi
model=$1 data=$2 extra=("${@:3}")
root=$(cd "$(dirname "$0")/.." && pwd)
kiln=${KILN:-$(PATH=$root/build/bin:$PATH command -v kiln || echo kiln)}
out=${OUT:-out}

common=(--tokenizer_name "$model" --do_eval --do_lower_case --data_dir "$data" --max_seq_length 384
  --per_device_eval_batch_size 32 -b 32 --overwrite_output_dir --seed 1206287 --task_name squad
  --module_name squad --cache_dir "$out/cache")
decisions=(--mac-human-decision "$root/human_decisions/compiler_configs/faster_compile.json" --mac-v2)

step() {
  echo "\$ kiln$(printf ' %q' "$@" "${extra[@]}")" >&2
  "$kiln" "$@" "${extra[@]}"
}

step compile "${common[@]}" --model_name_or_path "$model" --per_device_train_batch_size 32 \
  --output_dir="$out/c1" "${decisions[@]}" --pef hook --output-folder="$out"

step run "${common[@]}" --model_name_or_path "$model" -p "$out/hook/hook.pef" --do_train \
  --per_device_train_batch_size 32 --learning_rate 3e-05 --eval_steps 1000 --num_train_epochs 0.2 \
  --output_dir="$out/trained"

step compile --inference "${common[@]}" --model_name_or_path "$model" \
  --output_dir="$out/c2" "${decisions[@]}" --pef hook_inf --output-folder="$out"

# The fine-tuned weights are bound to an artifact that was compiled from the untuned ones.
step run --inference "${common[@]}" --model_name_or_path "$out/trained" \
  -p "$out/hook_inf/hook_inf.pef" --learning_rate 3e-05 --eval_steps 6000 \
  --per_device_train_batch_size 32 --output_dir="$out/eval"
