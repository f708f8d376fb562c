// The rules of the ops on a share of a vocabulary.
#include "dialects/graph/Backward.h"

using namespace mlir;

namespace kiln::graph {

MutableArrayRef<OpOperand> GatherShardOp::getNarrowableOperands() { return getTableMutable(); }

void GatherShardOp::differentiate(Backward &b) {
  Value indices = ShardIndicesOp::create(b, getIndices(), getRank(),
                                         getTable().getType().getDimSize(0), getPaddingRowAttr());
  b.addRows(getTable(), indices, b.getGradient(), b.getI64IntegerAttr(-1));
}

void MergeClassesOp::differentiate(Backward &b) {
  assert(!getGreatest() && "no loss depends on the best class");
  b.add(getLogits(), MergeClassesGradOp::create(b, b.getGradient(), getResult(), getLogits(),
                                                getLabels(), getRank(), getClasses()));
}

} // namespace kiln::graph
