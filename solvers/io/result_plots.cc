#include "solvers/io/result_plots.h"

#include "solvers/formula/interval.h"

#include <algorithm>
#include <map>

namespace rhoflow {
namespace {

constexpr std::size_t max_history_plots = 16;
constexpr std::size_t max_curves = 7;

/// Quantities with the same units share a plot, and so do all others that have few points.
std::string family_of(const std::string &quantity, std::size_t n_times) {
  for (const std::string family : {"density", "output", "velocity", "exit_rate", "exit"})
    if (quantity.starts_with(family + '_'))
      return family;
  return n_times < 5 && quantity != "loss" ? "results" : quantity;
}

bool has_history(const std::vector<Comparison> &rows) {
  const std::string &name = rows.front().solver.quantity;
  // The covariance solver plots its own.
  if (name.starts_with("variance_") || name.starts_with("sgd_variance_") ||
      name.starts_with("covariance_"))
    return false;
  return rows.size() > 1 && rows[1].solver.time < infinity &&
         std::ranges::any_of(
             rows,
             [&](const Comparison &row) {
               return std::abs(row.solver.value - rows[0].solver.value) >
                      row.solver.error + rows[0].solver.error + 1e-12 * std::abs(row.solver.value);
             });
}

Plot agreement_plot(const std::vector<Comparison> &rows) {
  Series points{"", {}, {}, Series::Style::points};
  for (std::size_t i = 0; i < rows.size(); ++i)
    if (const auto &[solver, particles] = rows[i]; particles) {
      points.x.push_back(i + 1);
      points.y.push_back((particles->value - solver.value) /
                         (particles->error + std::max(solver.error, solver.allowed.value_or(0))));
    }
  const double end = rows.size() + 1;
  return {"agreement",
          "The particles less the solver",
          {"row of the results"},
          {"difference, in errors"},
          {points,
           {"two errors", {0, end, infinity, 0, end}, {2, 2, 0, -2, -2}, Series::Style::guide}}};
}

} // namespace

std::vector<std::vector<Comparison>> by_quantity(const std::vector<Comparison> &rows) {
  std::map<std::string, std::size_t> places;
  std::vector<std::vector<Comparison>> groups;
  for (const Comparison &row : rows) {
    const std::size_t place = places.try_emplace(row.solver.quantity, places.size()).first->second;
    groups.resize(places.size());
    groups[place].push_back(row);
  }
  return groups;
}

void add_comparisons(Plot &plot, const std::string &label, const std::vector<double> &x,
                     const std::vector<Comparison> &rows) {
  Series line{
      label, x, {}, rows.size() > 25 ? Series::Style::line : Series::Style::line_and_points};
  Series points{"", {}, {}, Series::Style::points};
  const auto add = [](Series &series, const Estimate &estimate) {
    series.y.push_back(estimate.value);
    series.error.push_back(estimate.error);
  };
  for (std::size_t i = 0; i < rows.size(); ++i) {
    add(line, rows[i].solver);
    if (rows[i].particles && i % (1 + rows.size() / 50) == 0) {
      points.x.push_back(x[i]);
      add(points, *rows[i].particles);
    }
  }
  constexpr std::string_view remark = " (rings: particles)";
  if (!points.x.empty() && !plot.title.ends_with(remark))
    plot.title += remark;
  plot.series.insert(plot.series.end(), {std::move(line), std::move(points)});
}

std::vector<Plot> result_plots(const std::vector<Comparison> &rows) {
  std::vector<Plot> plots;
  std::map<std::string, std::size_t> n_curves;
  for (const auto &history : by_quantity(rows)) {
    const std::string &name = history.front().solver.quantity;
    const std::string family = family_of(name, history.size());
    if (!has_history(history))
      continue;
    const std::size_t page = n_curves[family]++ / max_curves;
    if (page > 1)
      continue;
    const std::string file = "history_" + family + (page > 0 ? "-2" : "");
    auto plot = std::ranges::find(plots, file, &Plot::name);
    if (plot == plots.end())
      plot = plots.insert(plot, {file, family + " over time", {"time"}, {family}});
    std::vector<double> times(history.size());
    std::ranges::transform(history, times.begin(),
                           [](const Comparison &row) { return row.solver.time; });
    const double end = times.back() < infinity ? times.back() : times.end()[-2];
    plot->x.is_logarithmic = times[0] > 0 && times[1] - times[0] < 0.1 * end / times.size();
    add_comparisons(*plot, family == name ? "" : name, times, history);
    if (const double limit = history.back().solver.value;
        times.back() == infinity && family == name)
      plot->series.push_back({"at t = inf", {times[0], end}, {limit, limit}, Series::Style::guide});
  }
  plots.resize(std::min(plots.size(), max_history_plots));
  plots.push_back(agreement_plot(rows));
  return plots;
}

} // namespace rhoflow
