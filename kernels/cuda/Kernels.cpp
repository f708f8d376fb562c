// The hand-written kernels, as one library.
#include "kernels/cuda/AttentionBackward.h"
#include "kernels/cuda/AttentionForward.h"
#include "kernels/cuda/GeneralAttention.h"
#include "kernels/cuda/PlainAttention.h"
#include "kernels/cuda/Scatter.h"
