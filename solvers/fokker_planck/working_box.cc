#include "solvers/fokker_planck/working_box.h"

#include "solvers/analysis/overflow.h"

namespace rhoflow::conforming {

Formula along_axes(const Formula &formula, const Triad &axes, unsigned dim) {
  if (axes == Triad())
    return formula;
  const Triad ways = axes.dual();
  std::vector<Formula> variables(dim);
  for (unsigned e = 0; e < dim; ++e)
    for (unsigned d = 0; d < dim; ++d)
      variables[e] = variables[e] + ways[d][e] * Formula::variable(d);
  return formula.substitute(variables);
}

Box projected_box(const Box &box, const Triad &axes) {
  Box hull(box.size(), Interval{0, 0});
  for (unsigned d = 0; d < box.size(); ++d)
    for (unsigned e = 0; e < box.size(); ++e) {
      hull[d].lower += std::min(axes[d][e] * box[e].lower, axes[d][e] * box[e].upper);
      hull[d].upper += std::max(axes[d][e] * box[e].lower, axes[d][e] * box[e].upper);
    }
  return hull;
}

void include_box(Box &box, const Box &other) {
  for (unsigned d = 0; d < box.size(); ++d)
    box[d] = {std::min(box[d].lower, other[d].lower), std::max(box[d].upper, other[d].upper)};
}

Box where_finite(const Model &model, const Triad &axes, Box inner, Box outer) {
  std::vector<Formula> formulas = model.dynamics();
  formulas.append_range(formulas_of(model.problem.observables.averages));
  for (unsigned d = 0; d < model.dim; ++d)
    formulas.push_back(model.problem.potential.derivative(d));
  for (Formula &formula : formulas)
    formula = along_axes(formula, axes, model.dim);
  for (Box *const box : {&inner, &outer})
    box->push_back({0, model.problem.period.value_or(model.last_finite_time())});
  Box finite = short_of_overflow(formulas, inner, outer);
  finite.pop_back();
  return finite;
}

} // namespace rhoflow::conforming
