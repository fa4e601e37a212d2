// Times a whole Runge-Kutta stage of the tuned DG kernel beside deal.II's MatrixFree, on one core.

#include "solvers/liouville/dg_design.h"
#include "solvers/liouville/dg_flow.h"
#include "solvers/numerics/parallel.h"
#include "tests/benchmarks/timing.h"
#include "tests/support/mean_field.h"
#include "tests/support/plain_advection.h"

#include <print>

namespace {

void compare() {
  using namespace rhoflow;
  using testing::best_seconds;
  const MeanFieldModel model(testing::mean_field_problem("sine_bumps_early"));
  const Survey survey(model);
  const DgDesign design(survey);
  const auto modes = survey.modes(survey.first_accuracy());
  std::print("Degree 4 in two variables; million unknowns a second\n"
             "{:>10} {:>11} {:>8} {:>6} {:>12}\n",
             "unknowns", "MatrixFree", "rhoflow", "ratio", "all threads");
  for (const unsigned n_cells : {64U, 200U}) {
    const DgSpace space(design.mesh({4, {n_cells, n_cells}}), 4);
    const DgOperator advection(space, *modes);
    const auto start = dg_start(model, space);
    DgFlow flow(advection, start);
    const double step = advection.stable_step(flow.residual());
    const auto plain = testing::plain_advection(space, *modes);
    plain->set_density(start);

    const double millions = 1e-6 * space.n_unknowns();
    const auto tuned_rate = [&](unsigned n_threads) {
      set_n_threads(n_threads);
      return millions * DgFlow::n_stages / best_seconds(20, [&] { flow.step(step); });
    };
    const double threaded = tuned_rate(0);
    const double tuned = tuned_rate(1);
    const double shipped =
        millions / best_seconds(20, [&] { plain->stage(flow.residual(), 1e-3 * step); });
    std::print("{:>10} {:>11.0f} {:>8.0f} {:>6.1f} {:>12.0f}\n", space.n_unknowns(), shipped, tuned,
               tuned / shipped, threaded);
  }
}

} // namespace

int main() {
  return rhoflow::testing::run_benchmark(compare);
}
