#pragma once

#include "solvers/formula/formula.h"

namespace rhoflow {

/// One variable's values at a run of points: an array, or one value for all.
struct Argument {
  Argument(const double *values) : values(values) {}
  Argument(const std::vector<double> &values) : values(values.data()) {}
  Argument(double shared) : shared(shared) {}

  const double *values = nullptr;
  double shared = 0;
};

/// Evaluates formulas at many points with vector instructions, sharing their common parts.
/// Any number of threads may use one evaluator. A point's value does not depend on its neighbours.
class Evaluator {
public:
  explicit Evaluator(std::span<const Formula> formulas);
  explicit Evaluator(const Formula &formula) : Evaluator(std::span(&formula, 1)) {}

  /// `arguments` has an entry for each variable, and `results` an array for each formula.
  /// A result may overwrite an argument.
  void operator()(std::span<const Argument> arguments, std::size_t n_points,
                  std::span<double *const> results) const;
  /// The values of the only formula.
  std::vector<double> operator()(std::span<const Argument> arguments, std::size_t n_points) const;

  /// Roughly the work for one point, counted in additions.
  double cost() const;

private:
  struct Instruction {
    Operation operation;
    unsigned result;
    std::array<unsigned, 3> operands;
  };

  // Registers hold a block of points: first the constants, then variables and intermediate values.
  std::vector<double> constant_registers;
  unsigned n_constants = 0;
  unsigned n_registers = 0;
  std::vector<std::pair<unsigned, unsigned>> variable_registers; ///< (variable, register)
  std::vector<Instruction> instructions;
  std::vector<unsigned> result_registers;
};

} // namespace rhoflow
