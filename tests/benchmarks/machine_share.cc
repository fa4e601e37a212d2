// Measures one core's arithmetic and memory bandwidth, and the share of them that the DG stage and
// the Fokker-Planck operator reach. Operations and bytes are counted from the kernels' loops.

#include "meshes/fitted_mesh.h"
#include "solvers/fokker_planck/generator.h"
#include "solvers/formula/simd.h"
#include "solvers/io/read_fokker_planck.h"
#include "solvers/liouville/dg_design.h"
#include "solvers/liouville/dg_flow.h"
#include "tests/benchmarks/timing.h"
#include "tests/support/files.h"
#include "tests/support/mean_field.h"

#include <print>

namespace rhoflow::testing {
namespace {

/// Independent chains of fused multiply-adds.
double peak_operations() {
  constexpr int n_chains = 12;
  constexpr int n_rounds = 2'000'000;
  volatile double kept = 0.5;
  const double seconds = best_seconds(10, [&] {
    simd::dispatch([&](auto lanes) {
      std::array<simd::Pack<lanes>, n_chains> chains{};
      for (int k = 0; k < n_chains; ++k)
        chains[k] += k * kept;
      const double factor = kept;
      for (int round = 0; round < n_rounds; ++round)
        for (auto &chain : chains)
          chain = chain * factor + factor;
      for (const auto &chain : chains)
        kept = kept + 1e-30 * simd::sum(chain);
    });
  });
  return 2.0 * simd::n_lanes() * n_chains * n_rounds / seconds;
}

/// The STREAM triad, on arrays far beyond the caches.
double peak_bytes() {
  const Index n = 20'000'000;
  Vector a = Vector::Zero(n);
  const Vector b = Vector::Ones(n);
  const Vector c = Vector::Ones(n);
  return 24.0 * n / best_seconds(5, [&] { a = b + 0.5 * c; });
}

void report(std::string_view name, double n_unknowns, double seconds, double amount, double peak,
            bool is_cached) {
  std::print("| {} | {:.0f} | {:.2f} | {:.1f} {} | {:.0f}% |\n", name, n_unknowns,
             1e9 * seconds / n_unknowns, 1e-9 * amount / seconds, is_cached ? "GFLOP/s" : "GB/s",
             100 * amount / seconds / peak);
}

void measure_dg(double operations, double bytes) {
  const MeanFieldModel model(mean_field_problem("sine_bumps_early"));
  const Survey survey(model);
  const DgDesign design(survey);
  const auto modes = survey.modes(survey.first_accuracy());
  for (const unsigned n_cells : {24U, 800U}) {
    const DgSpace space(design.mesh({4, {n_cells, n_cells}}), 4);
    const DgOperator advection(space, *modes);
    DgFlow flow(advection, dg_start(model, space));
    const double step = advection.stable_step(flow.residual());
    const bool is_cached = n_cells < 100;
    const double seconds =
        best_seconds(is_cached ? 500 : 3, [&] { flow.step(step); }) / DgFlow::n_stages;
    // A line of five nodes takes 76 operations along y and 101 along c. A stage reads two arrays
    // and writes two.
    const double tables = 2.0 * (advection.field_table.size() + advection.moment_table.size());
    report("DG stage, degree 4", space.n_unknowns(), seconds,
           is_cached ? 177 / 5.0 * space.n_unknowns() + tables : 32.0 * space.n_unknowns(),
           is_cached ? operations : bytes, is_cached);
  }
}

void measure_fokker_planck(double operations, double bytes) {
  using namespace conforming;
  const FokkerPlanckProblem problem =
      read_fokker_planck(ParameterFile(source_path("parameters/lasso_3d.prm")));
  const Model model(problem);
  for (const double n_cells : {2, 24}) {
    Budget budget(infinity);
    const FittedMesh mesh(
        {}, BoxPlan{model.domain, {}, {}, std::vector(3, CellDemand{{-5, 6}, {n_cells}})});
    const Level level(model, mesh.mesh(), 7, budget);
    const Generator generator(level, 0, Form::symmetric);
    Eigen::VectorXd result;
    const bool is_cached = n_cells < 10;
    const double seconds =
        best_seconds(is_cached ? 2000 : 5, [&] { generator.apply(generator.ground, result); });
    // A line of eight nodes takes 200 operations. A point has a drift, a node number, and a slot
    // that is written and read; a node has a value, a result, a mass and a slot number.
    const double n_points = level.space->n_points();
    report("Fokker–Planck operator, degree 7 in 3D", generator.n_nodes(), seconds,
           is_cached ? 3 * 200 / 8.0 * n_points : 44 * n_points + 28.0 * generator.n_nodes(),
           is_cached ? operations : bytes, is_cached);
  }
}

void measure() {
  set_n_threads(1);
  const double operations = peak_operations();
  const double bytes = peak_bytes();
  std::print("\nOne core reaches {:.1f} GFLOP/s and {:.1f} GB/s.\n\n"
             "| Kernel | Unknowns | ns each | Rate | Share of the limit |\n|---|---|---|---|---|\n",
             1e-9 * operations, 1e-9 * bytes);
  measure_dg(operations, bytes);
  measure_fokker_planck(operations, bytes);
}

} // namespace
} // namespace rhoflow::testing

int main() {
  return rhoflow::testing::run_benchmark(rhoflow::testing::measure);
}
