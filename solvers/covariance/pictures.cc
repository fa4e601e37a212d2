#include "solvers/covariance/pictures.h"

#include "solvers/covariance/omega_fields.h"

#include <Eigen/Eigenvalues>

#include <format>

namespace rhoflow {
namespace {

constexpr std::size_t max_frames = 4;
constexpr Index n_shown_modes = 3;
constexpr Index n_omega_points = 24'576;
/// Modelled work of the forward solve: the usual, the most for a finer one, and the most of all.
constexpr double max_picture_work = 2e7;
constexpr double max_finer_picture_work = 1e8;
constexpr double max_coarsest_picture_work = 4e8;
/// Above this negative mass of the density, the mesh's fields ring visibly.
constexpr double max_smooth_negative_mass = 5e-4;

/// Inputs spread over mu, in increasing order of the first, and the share of mu around each.
WeightedPoints shown_inputs(const MeanFieldModel &model, const InputRule &rule) {
  constexpr Index n = 41;
  Matrix inputs(n, rule.inputs.cols());
  if (inputs.cols() > 1) {
    for (Index i = 0, row = 0; i < n; ++i) {
      row = (row + 1 + rule.weights.size() * 618 / 1000) % rule.weights.size();
      inputs.row(i) = rule.inputs.row(row);
    }
    return equally_weighted(inputs);
  }
  const Interval range =
      model.input_density ? Interval{model.input_density->marginal(0).quantile(1e-3).position,
                                     model.input_density->marginal(0).quantile(1 - 1e-3).position}
                          : model.input_box[0];
  WeightedPoints shown{Vector::LinSpaced(n, range.lower, range.upper), Vector::Zero(n)};
  for (Index row = 0; row < rule.weights.size(); ++row) {
    const double place =
        range.width() > 0
            ? std::clamp((rule.inputs(row, 0) - range.lower) / range.width(), 0.0, 1.0) * (n - 1)
            : 0;
    const Index below = std::min<Index>(place, n - 2);
    shown.weights.segment<2>(below) +=
        rule.weights[row] * Eigen::Vector2d(below + 1 - place, place - below);
  }
  return shown;
}

/// The frames to draw: evenly spread among those that the survey reached, and ending at its last.
std::vector<std::size_t> chosen_frames(std::size_t n_frames) {
  const std::size_t n = std::min(n_frames, max_frames);
  std::vector<std::size_t> frames(n);
  for (std::size_t i = 0; i < n; ++i)
    frames[i] = (i + 1) * n_frames / n - 1;
  return frames;
}

std::vector<double> to_list(const VectorView &values) {
  return {values.begin(), values.end()};
}

class Painter {
public:
  Painter(LinearizedRun &run, const MeanFieldModel &model, std::span<const double> times)
      : run(run), model(model), shown(shown_inputs(model, *run.trajectory.modes->rule)),
        observed(model, (Matrix(model.probes.rows() + shown.points.rows(), shown.points.cols())
                             << model.probes,
                         shown.points)
                            .finished()),
        pullback(solve_backward(run, run.functions(observed, times.back()), times,
                                {1e-3 * std::sqrt(observed.size() * times.size() / 4.0),
                                 BackwardSettings::Keeps::everything})),
        covariances(covariances_on_mesh(run, pullback)) {
    if (model.problem.fluctuations.from_start && model.problem.noise.temperature == 0) {
      const auto sharper = covariances_along_paths(run, observed, pullback, 8192);
      for (std::size_t leg = 0; leg < sharper.size(); ++leg)
        covariances[leg].start = sharper[leg].start;
    }
  }

  /// Draws one source at the end of one leg. The frame gets no fields if they would ring.
  void paint(std::size_t leg, bool of_sgd, const UnitMeasure &units, const PictureGrid &grid,
             bool is_resolved, Frame &frame, Results &results) {
    const Index n = shown.points.rows();
    const Matrix covariance =
        (of_sgd ? covariances[leg].sgd : covariances[leg].start).bottomRightCorner(n, n);
    const Vector roots = shown.weights.cwiseSqrt();
    const Eigen::SelfAdjointEigenSolver<Matrix> spectrum(roots.asDiagonal() * covariance *
                                                         roots.asDiagonal());
    // These sums of outputs have variance 1, and a field's covariance with one is that mode of it.
    const Vector deviations = spectrum.eigenvalues()
                                  .tail(n_shown_modes)
                                  .reverse()
                                  .cwiseMax(1e-12 * covariance.trace() + 1e-300)
                                  .cwiseSqrt();
    const Matrix amplitudes = roots.asDiagonal() *
                              spectrum.eigenvectors().rightCols(n_shown_modes).rowwise().reverse() *
                              deviations.cwiseInverse().asDiagonal();

    const Index n_own = observed.size() - n;
    Matrix combinations = Matrix::Identity(observed.size(), n_own + n_shown_modes);
    combinations.bottomRightCorner(n, n_shown_modes) = amplitudes;
    std::optional<Matrix> fields;
    if (is_resolved || model.problem.noise.temperature == 0) {
      const OmegaFields omega(run, observed, pullback, leg, combinations, of_sgd);
      fields = is_resolved ? omega.sampled(grid) : omega.deposited(grid, n_omega_points);
    }
    const auto names = model.problem.quantities();
    const std::string prefix = of_sgd ? "sgd_" : "";
    for (Index k = 0; fields && k < fields->cols(); ++k)
      frame.fields.push_back({k < n_own ? prefix + "omega_" + names[2 + k]
                                        : std::format("{}mode_{}", prefix, k - n_own + 1),
                              to_columns(fields->col(k))});

    const Vector output = model.outputs(units.y, units.moments.col(1), shown.points);
    tabulate(prefix, frame.time, output, covariance, covariance * amplitudes, results);
    if (leg + 1 == pullback.legs.size() && shown.points.cols() == 1)
      plot(of_sgd, frame.time, output, covariance, covariance * amplitudes, results);
  }

private:
  static Table &table_named(Results &results, const std::string &name,
                            std::vector<std::string> columns) {
    const auto known = std::ranges::find(results.tables, name, &Table::name);
    return known != results.tables.end()
               ? *known
               : results.tables.emplace_back(Table{name, std::move(columns)});
  }

  void tabulate(const std::string &prefix, double time, const Vector &output,
                const Matrix &covariance, const Matrix &modes, Results &results) const {
    std::vector<std::string> columns{"time"};
    columns.append_range(model.problem.inputs);
    std::vector<std::string> pair_columns = columns;
    for (const std::string &input : model.problem.inputs)
      pair_columns.push_back(input + "'");
    pair_columns.emplace_back("covariance");
    columns.insert(columns.end(), {"output", "variance", "mode_1", "mode_2", "mode_3"});

    for (Index i = 0; i < output.size(); ++i) {
      Vector row(columns.size());
      row << time, shown.points.row(i).transpose(), output[i], covariance(i, i),
          modes.row(i).transpose();
      table_named(results, prefix + "output_variance", columns).rows.push_back(to_list(row));
      row.resize(pair_columns.size());
      for (Index j = 0; j < output.size(); ++j) {
        row << time, shown.points.row(i).transpose(), shown.points.row(j).transpose(),
            covariance(i, j);
        table_named(results, prefix + "output_covariance", pair_columns)
            .rows.push_back(to_list(row));
      }
    }
  }

  void plot(bool of_sgd, double time, const Vector &output, const Matrix &covariance,
            const Matrix &modes, Results &results) const {
    const std::vector<double> x = to_list(shown.points.col(0));
    const std::string &input = model.problem.inputs[0];
    const std::string prefix = of_sgd ? "sgd_" : "";
    const std::string source = std::format("from {}, t = {:g}", of_sgd ? "SGD" : "the start", time);
    if (const auto width = model.problem.fluctuations.pictured_width; !of_sgd)
      results.plots.push_back(
          {"output_band",
           std::format("Two standard deviations at width {}, t = {:g}", width, time),
           {input},
           {"output"},
           {{"", x, to_list(output), Series::Style::line,
             to_list(2 * (covariance.diagonal().cwiseMax(0) / width).cwiseSqrt())}}});
    Plot slices{prefix + "output_covariance",
                "Covariance of the output " + source,
                {input},
                {"covariance"}};
    for (Index j = 4; j < output.size(); j += 8)
      slices.series.push_back({std::format("with {:.2g}", x[j]), x, to_list(covariance.col(j))});
    Plot shapes{prefix + "output_modes", "Leading modes " + source, {input}, {"mode"}};
    for (Index k = 0; k < modes.cols(); ++k)
      shapes.series.push_back({std::to_string(k + 1), x, to_list(modes.col(k))});
    results.plots.insert(results.plots.end(), {slices, shapes});
  }

  LinearizedRun &run;
  const MeanFieldModel &model;
  WeightedPoints shown;
  Observed observed;
  Pullback pullback;
  std::vector<Covariances> covariances;
};

Plot variance_history(const Results &results, const std::string &prefix, std::size_t n_probes) {
  Plot plot{prefix + "history",
            "The variance at the probes",
            {"time"},
            {prefix == "variance_" ? "n Var f" : "Var f / theta"}};
  for (std::size_t k = 1; k <= n_probes; k += 1 + n_probes / 7) {
    Series &series = plot.series.emplace_back(Series{std::format("probe {}", k), {}, {}});
    const std::string name = prefix + std::to_string(k);
    for (const Estimate &estimate : results.estimates)
      if (estimate.quantity == name) {
        series.x.push_back(estimate.time);
        series.y.push_back(estimate.value);
      }
  }
  return plot;
}

/// A coarse solve. With a temperature there are no characteristics to draw with, so its mesh is
/// refined until it resolves the density. None if even the coarsest takes too long.
std::optional<DgSolution> solve_for_pictures(const DgDesign &design) {
  const Survey &survey = design.survey;
  int level = 2;
  while (level > (survey.model.problem.dimension() == 2 ? 0 : -1) &&
         design.work(design.resolution(4, level)) > max_picture_work)
    --level;
  const auto n_resolved = [](const DgSolution &solution) {
    return std::ranges::count_if(solution.negative_mass,
                                 [](double mass) { return mass <= max_smooth_negative_mass; });
  };
  std::optional<DgSolution> best;
  for (;; ++level) {
    DgResolution resolution = design.resolution(4, level);
    resolution.is_linearized = true;
    resolution.is_shared = false;
    if (design.work(resolution) > (best ? max_finer_picture_work : max_coarsest_picture_work))
      return best;
    DgSolution solution =
        solve_dg(design, resolution, survey.modes(1e-4), infinity, survey.n_times(), [](double) {});
    if (!best || n_resolved(solution) > n_resolved(*best))
      best = std::move(solution);
    if (survey.model.problem.noise.temperature == 0 ||
        n_resolved(*best) == std::ssize(best->negative_mass))
      return best;
  }
}

} // namespace

void draw_covariance(const DgDesign &design, const MeanFieldModel &model, Results &results,
                     Observer &observer) {
  const Survey &survey = design.survey;
  const MeanFieldProblem &problem = survey.model.problem;
  for (const bool of_sgd : sources_of(problem.fluctuations))
    if (survey.model.probes.rows() > 0 && survey.n_times() > 1)
      results.plots.push_back(variance_history(results, of_sgd ? "sgd_variance_" : "variance_",
                                               survey.model.probes.rows()));

  const auto solution = solve_for_pictures(design);
  if (!solution)
    return observer.note("The covariance is not pictured, as that would take too long.");
  const auto frames = chosen_frames(solution->trajectory.frames.size());
  if (frames.empty())
    return;
  std::vector<double> times(frames.size());
  std::ranges::transform(frames, times.begin(),
                         [&](std::size_t i) { return problem.frame_times()[i]; });

  // A negative level loosens the paths and the quadrature to what a picture needs.
  LinearizedRun run(design, *solution,
                    std::lround(std::log(0.02 / problem.fluctuations.tolerance) / std::log(0.7)));
  Painter painter(run, model, times);
  const auto grids = PictureGrid::for_frames(survey);
  for (std::size_t leg = 0; leg < frames.size(); ++leg) {
    const PictureGrid &grid = grids[frames[leg]];
    const auto n_outputs =
        std::ranges::upper_bound(problem.output_times, times[leg]) - problem.output_times.begin();
    // A temperature smooths out what the mesh got wrong earlier; nothing else does.
    const auto negative_masses = std::span(solution->negative_mass)
                                     .first(n_outputs)
                                     .last(problem.noise.temperature > 0 ? 1 : n_outputs);
    const bool is_resolved = std::ranges::max(negative_masses) <= max_smooth_negative_mass;
    observer.detail(std::format("covariance at t = {:g}: the mesh has a negative mass of {:.1e}",
                                times[leg], negative_masses.back()));
    Frame frame{times[leg], grid.grid};
    for (const bool of_sgd : sources_of(problem.fluctuations))
      painter.paint(leg, of_sgd, solution->trajectory.frames[frames[leg]], grid, is_resolved, frame,
                    results);
    if (frame.fields.empty())
      observer.note(std::format("The covariance fields at t = {:g} are left out, as resolving them "
                                "would take too long.",
                                times[leg]));
    else
      observer.frame("covariance", frame);
  }
}

} // namespace rhoflow
