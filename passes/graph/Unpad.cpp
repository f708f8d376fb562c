// Stops computing padding. Only attention looks at other rows, and it hides padded keys with a
// mask, so the real rows keep their values when the padded ones cease to exist.
#include "passes/DeadOps.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_UNPAD
#include "passes/Passes.h.inc"

namespace {

/// The mask operand of every attention in an entry point.
SmallVector<MutableOperandRange> getMasks(graph::EntryOp entry) {
  SmallVector<MutableOperandRange> masks;
  entry.walk([&](graph::ScoresOp op) { masks.push_back(op.getMaskMutable()); });
  entry.walk([&](graph::AttentionOp op) { masks.push_back(op.getMaskMutable()); });
  return masks;
}

bool hidesPadding(const MutableOperandRange &mask) {
  auto input = mask.empty() ? nullptr : mask[0].get().getDefiningOp<graph::InputOp>();
  return input && input.getPort() == "attention_mask";
}

void unpad(graph::EntryOp entry) {
  SmallVector<MutableOperandRange> masks = getMasks(entry);
  if (!llvm::all_of(masks, hidesPadding))
    return;
  for (MutableOperandRange &mask : masks)
    mask.clear();

  AttrTypeReplacer replacer;
  replacer.addReplacement([](graph::RowsAttr rows) {
    return rows.getName() == "positions"
               ? graph::RowsAttr::get(rows.getContext(), "tokens", rows.getBound())
               : rows;
  });
  replacer.recursivelyReplaceElementsIn(entry, /*replaceAttrs=*/false, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

struct Unpad : impl::UnpadBase<Unpad> {
  void runOnOperation() override {
    getOperation().walk(unpad);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace kiln
