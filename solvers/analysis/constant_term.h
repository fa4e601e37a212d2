#pragma once

#include "solvers/formula/formula.h"

namespace rhoflow {

/// A formula as constant + rest. The rest keeps all its digits, however large the constant is.
struct ConstantTerm {
  double constant = 0;
  Formula rest;
};

/// Looks through sums, and through products and quotients with numbers.
ConstantTerm split_off_constant(const Formula &formula);

} // namespace rhoflow
