#include "solvers/liouville/unit.h"

#include "solvers/analysis/switches.h"

namespace rhoflow {
namespace {

std::vector<Formula> with_gradient(const Formula &formula, unsigned n_parameters) {
  std::vector formulas{formula};
  for (unsigned axis = 0; axis < n_parameters; ++axis)
    formulas.push_back(formula.derivative(axis));
  return formulas;
}

/// Vectorises along y, unless there are too few of those.
std::vector<Matrix> tabulate(const Evaluator &formulas, std::size_t n_formulas, const PointsView &y,
                             const PointsView &x) {
  const bool along_y = y.rows() >= std::min<Index>(x.rows(), 64);
  const PointsView &inner = along_y ? y : x;
  const PointsView &outer = along_y ? x : y;
  std::vector<Argument> arguments = arguments_of(inner);
  const Index first_outer = along_y ? y.cols() : 0;
  arguments.insert(arguments.begin() + first_outer, outer.cols(), 0.0);

  std::vector<Matrix> tables(n_formulas);
  for (Matrix &table : tables)
    table.resize(inner.rows(), outer.rows());
  std::vector<double *> results(n_formulas);
  for (Index j = 0; j < outer.rows(); ++j) {
    for (Index axis = 0; axis < outer.cols(); ++axis)
      arguments[first_outer + axis] = outer(j, axis);
    for (std::size_t k = 0; k < n_formulas; ++k)
      results[k] = tables[k].col(j).data();
    formulas(arguments, inner.rows(), results);
  }
  if (!along_y)
    for (Matrix &table : tables)
      table.transposeInPlace();
  return tables;
}

} // namespace

Unit::Unit(const MeanFieldProblem &problem)
    : Unit(problem.periodically_continued(problem.unit), problem.n_unit_parameters()) {
  is_smooth = switching_functions(problem.unit).empty();
}

Unit::Unit(const Formula &formula, unsigned n_parameters)
    : value(formula), value_and_gradient(with_gradient(formula, n_parameters)) {}

Matrix Unit::values(const PointsView &y, const PointsView &x) const {
  return std::move(tabulate(value, 1, y, x).front());
}

std::vector<Matrix> Unit::values_and_gradient(const PointsView &y, const PointsView &x) const {
  return tabulate(value_and_gradient, 1 + y.cols(), y, x);
}

} // namespace rhoflow
