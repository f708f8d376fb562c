/* Kiln's C interface: load an artifact, answer rows, run tensors and take training steps.
 *
 * Threads. Any number of threads may call any function on one model at once, except kilnRelease.
 * Calls take effect one after another, and the rows of kilnAnswer calls with equal options share
 * micro-batches. A model does not survive `fork`: in the child its calls fail.
 *
 * Errors. No function throws, exits or handles a signal. One that fails leaves its outputs null,
 * and its message in kilnLastError. Warnings go to standard error.
 *
 * Text is UTF-8. `options` is a JSON object, or null for none; docs/c-api.md lists the keys. */
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-use-using) */

typedef enum KilnStatus {
  KilnOk = 0,
  /* A fault of the machine or the network. */
  KilnFailure = 1,
  /* A fault in the caller's arguments or files. */
  KilnBadInput = 2,
  /* The caller asked kilnAnswerUntil to stop. */
  KilnInterrupted = 130
} KilnStatus;

/* The release, such as "0.1.0". */
const char *kilnVersion(void);

/* The message of this thread's last failure. It lasts until the next. */
const char *kilnLastError(void);

/* Models */

typedef struct KilnModel KilnModel;

/* The model has its own copy of the file, which may then be replaced or removed. */
KilnStatus kilnLoad(const char *path, const char *options, KilnModel **model);

/* No other call on the model may be in progress. Accepts null. */
void kilnRelease(KilnModel *model);

/* A JSON object with the model's task, labels and limits. It lasts as long as the model. */
const char *kilnDescribe(const KilnModel *model);

/* Rows */

/* Answers JSON as `kiln run --input` answers a line. An object gets an object, and a bad one is
 * KilnBadInput. An array gets an array, with {"line": N, "error": ...} for each bad row. */
KilnStatus kilnAnswer(KilnModel *model, const char *rows, const char *options, char **answers);

/* The same, but while it waits it calls `shouldStop(context)` on the calling thread, several times
 * a second. If that is not zero, the rows that have not started are dropped and it returns at once.
 */
KilnStatus kilnAnswerUntil(KilnModel *model, const char *rows, const char *options,
                           int (*shouldStop)(void *context), void *context, char **answers);

/* Accepts null. */
void kilnFreeAnswers(char *answers);

/* Tensors */

typedef enum KilnType {
  KilnF64,
  KilnF32,
  KilnF16,
  KilnBF16,
  KilnI64,
  KilnI32,
  KilnI16,
  KilnI8,
  KilnU64,
  KilnU32,
  KilnU16,
  KilnU8,
  KilnBool
} KilnType;

/* A view of dense row-major elements in the host's memory. Kiln keeps no input after a call. */
typedef struct KilnTensor {
  const char *name;
  KilnType type;
  size_t rank;
  const int64_t *shape;
  const void *data;
} KilnTensor;

/* A list of KilnF32 tensors, which owns their names, shapes and elements. */
typedef struct KilnOutputs KilnOutputs;

/* Runs padded tensors, named and shaped as the model's `forward` in `transformers` has them. */
KilnStatus kilnRun(KilnModel *model, const KilnTensor *inputs, size_t count, KilnOutputs **outputs);

size_t kilnOutputCount(const KilnOutputs *outputs);

/* These two return null if there is no such tensor. */
const KilnTensor *kilnOutputAt(const KilnOutputs *outputs, size_t index);
const KilnTensor *kilnOutputNamed(const KilnOutputs *outputs, const char *name);

/* Accepts null. */
void kilnFreeOutputs(KilnOutputs *outputs);

/* Training. These need an artifact that was compiled without --inference. */

typedef struct KilnAdamW {
  double learningRate, beta1, beta2, epsilon, weightDecay;
  /* Zero turns clipping off. */
  double maxGradNorm;
} KilnAdamW;

/* The Trainer's defaults. */
KilnAdamW kilnDefaultAdamW(void);

typedef struct KilnStepResult {
  /* The steps so far, with this one. */
  uint64_t number;
  double loss;
  /* Before clipping. It is not finite if the step overflowed fp16, and so changed no weight. */
  double gradNorm;
} KilnStepResult;

/* One optimizer step on a batch of any size, whose tensors hold labels. `step` may be null. After
 * KilnBadInput the weights are unchanged. */
KilnStatus kilnStep(KilnModel *model, const KilnTensor *batch, size_t count, const KilnAdamW *adam,
                    KilnStepResult *step);

/* Returns `loss` and `grad.<parameter name>` for such a batch, and updates nothing. */
KilnStatus kilnDifferentiate(KilnModel *model, const KilnTensor *batch, size_t count,
                             KilnOutputs **outputs);

/* Writes the weights, the config and the tokenizer as a Hugging Face directory. */
KilnStatus kilnSaveModel(KilnModel *model, const char *directory);

/* Writes those and the optimizer's state as `directory`/checkpoint-N, atomically. `steps`,
 * which may be null, receives N. */
KilnStatus kilnSaveCheckpoint(KilnModel *model, const char *directory, uint64_t *steps);

/* Resumes from such a checkpoint-N, bit for bit as if training had not stopped. After a
 * failure the model may hold a part of the checkpoint. */
KilnStatus kilnResume(KilnModel *model, const char *checkpoint, uint64_t *steps);

/* NOLINTEND(modernize-use-using) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
