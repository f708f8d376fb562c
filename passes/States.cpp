// A state is named after its parameter and its role.
#include "passes/States.h"

using namespace mlir;

namespace kiln {

static std::string getStateName(graph::ParameterOp parameter, graph::Role role) {
  return (parameter.getSymName() + "." + stringifyRole(role)).str();
}

graph::StateOp declareState(SymbolTable &symbols, graph::ParameterOp parameter, graph::Role role,
                            RankedTensorType type) {
  OpBuilder detached(parameter.getContext());
  auto state = graph::StateOp::create(detached, parameter.getLoc(), getStateName(parameter, role),
                                      type ? type : parameter.getType(),
                                      graph::RoleAttr::get(parameter.getContext(), role),
                                      parameter.getParts());
  symbols.insert(state, std::next(parameter->getIterator()));
  return state;
}

graph::StateOp findState(SymbolTable &symbols, graph::ParameterOp parameter, graph::Role role) {
  return symbols.lookup<graph::StateOp>(getStateName(parameter, role));
}

} // namespace kiln
