#include "solvers/io/density_plots.h"

#include "solvers/analysis/switches.h"
#include "solvers/formula/evaluator.h"
#include "solvers/io/vtk_series.h"

#include <format>
#include <numeric>

namespace rhoflow {
namespace {

constexpr std::size_t most_shown_particles = 250;

std::string time_label(double time) {
  return std::format("t = {:g}", time);
}

/// The dynamics at a time. Those that use t have no interfaces to draw at `inf`.
std::vector<Formula> dynamics_at(const Scene &scene, double time) {
  std::vector<Formula> arguments(scene.variables.size() + 1, time);
  for (unsigned d = 0; d < scene.variables.size(); ++d)
    arguments[d] = Formula::variable(d);
  std::vector<Formula> formulas;
  for (const Formula &formula : scene.dynamics)
    if (time < infinity || !formula.depends_on(scene.variables.size()))
      formulas.push_back(formula.substitute(arguments));
  return formulas;
}

void add_segment(Series &lines, std::array<double, 2> x, std::array<double, 2> y) {
  lines.x.insert(lines.x.end(), {x[0], x[1], infinity});
  lines.y.insert(lines.y.end(), {y[0], y[1], infinity});
}

/// Adds the zeros of a function of two axes, by marching squares.
void add_zeros(Series &lines, const Formula &function, const Box &box, unsigned first,
               unsigned second) {
  const bool is_linear =
      function.derivative(first).is_constant() && function.derivative(second).is_constant();
  const unsigned n = is_linear ? 2 : 48;
  std::vector<double> x;
  std::vector<double> y;
  for (unsigned i = 0; i < n * n; ++i) {
    const auto place = lattice_place(i, n);
    x.push_back(box[first].at(place[0] / (n - 1.0)));
    y.push_back(box[second].at(place[1] / (n - 1.0)));
  }
  std::vector<Argument> arguments(box.size(), 0.0);
  arguments[first] = x;
  arguments[second] = y;
  const auto values = Evaluator(function)(arguments, x.size());
  for (unsigned corner = 0; corner < n * (n - 1); ++corner) {
    const std::array ring{corner, corner + 1, corner + n + 1, corner + n, corner};
    std::vector<std::array<double, 2>> crossings;
    for (unsigned k = 0; k < 4 && corner % n != n - 1; ++k)
      if (const unsigned a = ring[k], b = ring[k + 1]; (values[a] > 0) != (values[b] > 0)) {
        const double share = values[a] / (values[a] - values[b]);
        crossings.push_back({std::lerp(x[a], x[b], share), std::lerp(y[a], y[b], share)});
      }
    for (std::size_t k = 0; k + 1 < crossings.size(); k += 2)
      add_segment(lines, {crossings[k][0], crossings[k + 1][0]},
                  {crossings[k][1], crossings[k + 1][1]});
  }
}

std::optional<DensityBins> binned(const Frame &frame, unsigned dim) {
  const Team &team = is_piece(frame) ? Team::current() : Team::alone();
  Box box = pictured_box(frame, team);
  if (box.size() != dim)
    return std::nullopt;
  DensityBins bins(frame, box);
  team.reduce(bins.mass, Team::Reduction::sum);
  team.reduce(bins.volume, Team::Reduction::sum);
  return bins;
}

Series histogram_bars(const std::vector<double> &weights, Interval range, double mass) {
  const std::size_t n_bins = weights.size() - 1;
  const double total = std::reduce(weights.begin(), weights.end());
  Series bars{"", {}, {}, Series::Style::bars};
  for (std::size_t i = 0; i < n_bins; ++i) {
    bars.x.push_back(range.at((i + 0.5) / n_bins));
    bars.y.push_back(mass * weights[i] / total * n_bins / range.width());
  }
  return bars;
}

} // namespace

void DensityPlots::add(std::string_view series, const Frame &frame) {
  if (series == "solution" && picker.takes(frame.time))
    if (auto bins = binned(frame, scene.variables.size()))
      moments.push_back({frame.time, std::move(*bins)});
  const auto moment = std::ranges::find(moments, frame.time, &Moment::time);
  const auto *cloud = std::get_if<PointCloud>(&frame.geometry);
  if (series != "particles" || !cloud || moment == moments.end() || !moment->histograms.empty())
    return;
  moment->some_particles = cloud->points;
  for (unsigned axis = 0; axis < cloud->points.size(); ++axis) {
    moment->histograms.push_back(weights_in_bins(frame, axis, moment->density.grid.box[axis], 40));
    moment->some_particles[axis].resize(std::min(cloud->points[axis].size(), most_shown_particles));
  }
}

Plot DensityPlots::curves(unsigned axis, const Results &particles) const {
  const bool is_whole = scene.variables.size() == 1;
  const std::string &variable = scene.variables[axis];
  Plot plot{is_whole ? "density" : "marginal_" + variable,
            is_whole ? "The density" : "The marginal density of " + variable,
            {variable},
            {"density"}};
  Interval range = Interval::empty();
  double peak = 0;
  for (const Moment &moment : moments) {
    const Interval side = moment.density.grid.box[axis];
    range.include(side.lower);
    range.include(side.upper);
    plot.series.push_back({time_label(moment.time), moment.density.coordinates(axis),
                           moment.density.marginal({axis})});
    for (const double value : plot.series.back().y)
      peak = std::fmax(peak, value);
    const Estimate *const mass = particles.find("mass", moment.time);
    if (!moment.histograms.empty())
      plot.series.push_back(histogram_bars(moment.histograms[axis], side, mass ? mass->value : 1));
  }
  if (plot.series.size() > moments.size())
    plot.title += ", with the particles' histograms";
  // Interfaces that move would stand at other places for each curve, so they are left out.
  Series interfaces{"interfaces", {}, {}, Series::Style::guide};
  for (const Formula &formula : scene.dynamics)
    for (const double x : switch_positions(formula, axis, range))
      add_segment(interfaces, {x, x}, {0, peak});
  plot.series.push_back(std::move(interfaces));
  return plot;
}

Plot DensityPlots::heat_map(const Moment &moment, unsigned first, unsigned second) const {
  const auto &names = scene.variables;
  const bool is_whole = names.size() == 2;
  const DensityBins &bins = moment.density;
  Plot plot{
      std::format("density_{}_{}_{:g}", names[first], names[second], moment.time),
      std::format("The {}density at {}", is_whole ? "" : "marginal ", time_label(moment.time)),
      {names[first]},
      {names[second]}};
  HeatMap &map =
      plot.background.emplace(HeatMap{"density", bins.coordinates(first), bins.coordinates(second),
                                      bins.marginal({first, second})});
  if (scene.is_phase_space) {
    const double least = 1e-4 * std::ranges::max(map.values);
    map.label = "log10 of the density";
    for (double &value : map.values)
      value = std::log10(std::max(value, least));
  }
  Series interfaces{"", {}, {}, Series::Style::guide};
  for (const Formula &formula : dynamics_at(scene, moment.time))
    for (const Switch &one : switching_functions(formula))
      if (std::ranges::all_of(one.function.variables(),
                              [&](unsigned d) { return d == first || d == second; }))
        add_zeros(interfaces, one.level_set(), bins.grid.box, first, second);
  plot.series.push_back(std::move(interfaces));
  if (const Columns &points = moment.some_particles; !points.empty())
    plot.series.push_back({scene.is_phase_space ? "units of a network" : "some particles",
                           points[first], points[second], Series::Style::points});
  return plot;
}

std::vector<Plot> DensityPlots::plots(const Results &particles) const {
  std::vector<Plot> all;
  const unsigned dim = moments.empty() ? 0 : scene.variables.size();
  for (const Moment &moment : moments)
    for (unsigned second = 1; second < dim; ++second)
      for (unsigned first = 0; first < second; ++first)
        if (second == 1 || &moment == &moments.back())
          all.push_back(heat_map(moment, first, second));
  for (unsigned axis = 0; axis < dim; ++axis)
    all.push_back(curves(axis, particles));
  return all;
}

} // namespace rhoflow
