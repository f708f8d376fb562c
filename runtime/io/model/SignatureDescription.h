// Describes the inputs and the outputs of an imported model, for people and as JSON.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/pef/Signature.h"

namespace kiln {

/// For example, "[batch, length, 768]".
std::string formatShape(const pef::OperandT &operand);

/// For example, "input_ids: integer [batch, length], scale: float []".
std::string formatOperands(const pef::Tables<pef::OperandT> &operands);

/// Whether the model's padding is computed, and why.
std::string formatPadding(const pef::ModelT &model);

/// docs/c-api.md lists the keys.
Json describeSignature(const pef::SignatureT &signature);

} // namespace kiln
