// Registers the graph dialect and holds the code that TableGen writes for it.
#include "dialects/graph/Graph.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialects/graph/Dialect.cpp.inc"
#include "dialects/graph/Enums.cpp.inc"
#include "dialects/graph/Interfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/graph/Attributes.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/graph/Ops.cpp.inc"

using namespace mlir;

namespace kiln::graph {
namespace {

/// Prints a row space as `#tokens`.
struct RowsAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &os) const override {
    auto rows = dyn_cast<RowsAttr>(attribute);
    if (!rows)
      return AliasResult::NoAlias;
    os << rows.getName() << (rows.isWindow() ? "_window" : "");
    return AliasResult::FinalAlias;
  }
};

} // namespace

void GraphDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/graph/Attributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/graph/Ops.cpp.inc"
      >();
  addInterfaces<RowsAliases>();
}

} // namespace kiln::graph
