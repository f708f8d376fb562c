// Removes the padding from a program. Every op that reads other rows already masks out the padded
// ones, so dropping those rows does not change the real ones.
#include "passes/DeadOps.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_UNPAD
#include "passes/Passes.h.inc"

namespace {

bool hidesPadding(const MutableOperandRange &mask) {
  auto input = mask.empty() ? nullptr : mask[0].get().getDefiningOp<graph::InputOp>();
  return input && input.getPort() == "attention_mask";
}

void unpad(graph::EntryOp entry) {
  SmallVector<MutableOperandRange> masks;
  entry.walk([&](graph::Masked op) {
    if (op.readsOtherRows())
      masks.push_back(op.getMaskMutable());
  });
  if (!llvm::all_of(masks, hidesPadding))
    return;
  for (MutableOperandRange &mask : masks)
    mask.clear();

  AttrTypeReplacer replacer;
  replacer.addReplacement([](graph::RowsAttr rows) {
    return rows.getName() == "positions"
               ? graph::RowsAttr::get(rows.getContext(), "tokens", rows.getBound(), rows.getFirst(),
                                      /*fixed=*/false)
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
