#include "solvers/liouville/pictures.h"

#include <Eigen/Eigenvalues>

namespace rhoflow {
namespace {

Table loss_table(const Trajectory &trajectory) {
  constexpr std::size_t max_rows = 2000;
  const History &history = trajectory.history;
  const std::size_t n = std::min(history.times.size(), max_rows);
  Table table{"loss", {"time", "loss"}};
  for (std::size_t row = 0; row < n; ++row) {
    const std::size_t i = n > 1 ? row * (history.times.size() - 1) / (n - 1) : 0;
    table.rows.push_back({history.times[i], trajectory.modes->loss(history.residuals[i])});
  }
  return table;
}

/// The inputs at which to show the output, with the target in a last column.
Matrix shown_inputs(const MeanFieldModel &model, const InputRule &rule) {
  const Index n_inputs = rule.inputs.cols();
  Matrix shown;
  if (const auto *task = std::get_if<TargetFunction>(&model.problem.task); task && n_inputs <= 2) {
    std::vector<Vector> lines;
    for (Index axis = 0; axis < n_inputs; ++axis) {
      const LineLaw &law = model.input_density->marginal(axis);
      lines.emplace_back(Vector::LinSpaced(n_inputs == 1 ? 101 : 21, law.quantile(1e-4).position,
                                           law.quantile(1 - 1e-4).position));
    }
    const Matrix inputs = tensor_points(lines);
    shown.resize(inputs.rows(), n_inputs + 1);
    shown << inputs, evaluate(Evaluator(task->target), inputs);
    return shown;
  }
  const auto some = Eigen::seq(0, Eigen::last, 1 + rule.weights.size() / 501);
  shown.resize(rule.targets(some).size(), n_inputs + 1);
  shown << rule.inputs(some, Eigen::all), rule.targets(some);
  return shown;
}

Table output_table(const MeanFieldModel &model, const Trajectory &trajectory) {
  Table table{"output", {"time"}};
  table.columns.append_range(model.problem.inputs);
  table.columns.insert(table.columns.end(), {"target", "output"});
  const Matrix shown = shown_inputs(model, *trajectory.modes->rule);
  const auto times = model.problem.frame_times();
  for (std::size_t frame = 0; frame < trajectory.frames.size(); ++frame) {
    const UnitMeasure &units = trajectory.frames[frame];
    const Vector outputs =
        model.outputs(units.y, units.moments.col(1), shown.leftCols(shown.cols() - 1));
    for (Index i = 0; i < shown.rows(); ++i) {
      auto &row = table.rows.emplace_back(1, times[frame]);
      row.append_range(shown.row(i));
      row.push_back(outputs[i]);
    }
  }
  return table;
}

Table eigenvalue_table(const MeanFieldModel &model, const Trajectory &trajectory) {
  // The modes come in order of importance, so the first few dozen hold the leading eigenfunctions.
  const Index n_modes = std::min<Index>(trajectory.modes->size(), 64);
  const Index n_shown = std::min<Index>(n_modes, 8);
  Table table{"kernel_eigenvalues", {"time"}};
  for (Index k = 1; k <= n_shown; ++k)
    table.columns.push_back("eigenvalue_" + std::to_string(k));
  const auto times = model.problem.frame_times();
  for (std::size_t frame = 0; frame < trajectory.frames.size(); ++frame) {
    const Eigen::SelfAdjointEigenSolver<Matrix> spectrum(
        trajectory.frames[frame].kernel(*trajectory.modes, n_modes), Eigen::EigenvaluesOnly);
    const Vector leading = spectrum.eigenvalues().tail(n_shown).reverse().cwiseMax(0);
    auto &row = table.rows.emplace_back(1, times[frame]);
    row.append_range(leading);
  }
  return table;
}

} // namespace

std::vector<Table> training_tables(const MeanFieldModel &model, const Trajectory &trajectory) {
  return {loss_table(trajectory), output_table(model, trajectory),
          eigenvalue_table(model, trajectory)};
}

} // namespace rhoflow
