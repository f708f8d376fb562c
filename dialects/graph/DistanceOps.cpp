// The rules of the ops that bias attention by distance.
#include "dialects/graph/Backward.h"

using namespace mlir;

namespace kiln::graph {

LogicalResult BucketBiasOp::verify() {
  RankedTensorType buckets = getBuckets().getType();
  return verifyRows(*this, "a result", getResult(), getRows(buckets),
                    {getTable().getType().getDimSize(1), buckets.getDimSize(1)});
}

void BucketBiasOp::differentiate(Backward &b) {
  b.add(getTable(),
        BucketBiasGradOp::create(b, getTable().getType(), b.getGradient(), getBuckets()));
}

} // namespace kiln::graph
