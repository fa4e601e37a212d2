#include "solvers/io/sweep_tables.h"

#include "solvers/formula/parser.h"
#include "solvers/formula/phrases.h"
#include "solvers/io/result_plots.h"

#include <format>
#include <numeric>
#include <set>

namespace rhoflow {
namespace {

constexpr std::size_t max_swept_quantities = 40;

std::vector<std::string> swept_quantities(const SweepRecord &sweep) {
  std::vector<std::string> names;
  for (const SweptRun &run : sweep.runs)
    for (const Comparison &row : run.rows)
      if (names.size() < max_swept_quantities &&
          std::ranges::count(names, row.solver.quantity) == 0)
        names.push_back(row.solver.quantity);
  return names;
}

/// The last few rows of a quantity.
std::vector<Comparison> last_rows(const SweptRun &run, const std::string &quantity, std::size_t n) {
  std::vector<Comparison> rows;
  for (auto row = run.rows.rbegin(); row != run.rows.rend() && rows.size() < n; ++row)
    if (row->solver.quantity == quantity)
      rows.insert(rows.begin(), *row);
  return rows;
}

/// The first varied value of each run, if all that did not fail are finite numbers.
std::optional<std::vector<double>> swept_numbers(const SweepRecord &sweep) {
  std::vector<double> numbers;
  numbers.reserve(sweep.runs.size());
  try {
    for (const SweptRun &run : sweep.runs)
      if (!std::isfinite(numbers.emplace_back(
              run.has_failed ? 0 : parse_formula(run.values[0]).constant_value())))
        return std::nullopt;
  } catch (const FormulaError &) {
    return std::nullopt;
  }
  return numbers;
}

/// The distinct values of a plot along one axis.
std::set<double> values_along(const Plot &plot, std::vector<double> Series::*axis) {
  std::set<double> values;
  for (const Series &series : plot.series)
    values.insert((series.*axis).begin(), (series.*axis).end());
  return values;
}

bool spans_a_ratio(const std::set<double> &values, double ratio) {
  return values.size() > 1 && *values.begin() > 0 && *values.rbegin() > ratio * *values.begin();
}

Plot sweep_plot(const SweepRecord &sweep, const std::string &quantity, const Plot::Axis &axis,
                const std::vector<double> &x) {
  struct Curve {
    std::string label;
    std::vector<double> x = {};
    std::vector<Comparison> rows = {};
  };
  std::vector<Curve> curves;
  std::vector<std::size_t> order(x.size());
  std::ranges::iota(order, 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(x[i], i); });
  // Where the lists were taken together, no first value comes twice, and one curve holds all runs.
  const bool has_families =
      std::ranges::count(sweep.runs, sweep.runs[0].values[0],
                         [](const SweptRun &run) { return run.values[0]; }) > 1;
  const bool only_last =
      sweep.counts_steps || has_families || std::ranges::count(sweep.names, "Output times") > 0;
  for (const std::size_t i : order)
    for (const Comparison &row : last_rows(sweep.runs[i], quantity, only_last ? 1 : 4)) {
      std::vector<std::string> parts;
      for (std::size_t k = 1; k < sweep.names.size() && has_families; ++k)
        parts.push_back(std::format("{} = {:.30}",
                                    sweep.names[k].substr(sweep.names[k].rfind('/') + 1),
                                    sweep.runs[i].values[k]));
      if (!only_last)
        parts.push_back(std::format("t = {:g}", row.solver.time));
      const std::string label = joined(parts, ", ");
      auto curve = std::ranges::find(curves, label, &Curve::label);
      if (curve == curves.end())
        curve = curves.insert(curve, {label});
      curve->x.push_back(x[i]);
      curve->rows.push_back(row);
    }

  Plot plot{"sweep_" + quantity,
            quantity + (only_last && !sweep.counts_steps ? " at the last time" : ""),
            axis,
            {quantity}};
  for (const Curve &curve : std::span(curves).first(std::min<std::size_t>(curves.size(), 14)))
    add_comparisons(plot, curve.label, curve.x, curve.rows);
  // Values that were chosen to grow by factors get a logarithmic axis.
  const auto swept = values_along(plot, &Series::x);
  plot.x.is_logarithmic =
      spans_a_ratio(swept, 10) && *std::next(swept.rbegin()) < 0.6 * *swept.rbegin();
  plot.y.is_logarithmic = spans_a_ratio(values_along(plot, &Series::y), 100);
  return plot;
}

} // namespace

std::string sweep_csv(const SweepRecord &sweep) {
  const auto cells = [](std::vector<std::string> texts) {
    std::ranges::transform(texts, texts.begin(), csv_cell);
    return joined(texts, ",");
  };
  std::string text = std::format("run,{},{},status\n", cells(sweep.names), results_header);
  for (std::size_t number = 1; const SweptRun &run : sweep.runs) {
    const std::string start = std::format("{},{}", number++, cells(run.values));
    const std::string_view status =
        run.has_failed ? "failed" : (run.verdict.trusted ? "ok" : "doubtful");
    if (run.rows.empty())
      text += std::format("{},,,,,,,{}\n", start, status);
    for (const Comparison &row : run.rows)
      text += std::format("{},{},{}\n", start, results_line(row), status);
  }
  return text;
}

std::vector<ReportTable> sweep_tables(const SweepRecord &sweep) {
  ReportTable blank{"", "", {{"run"}}};
  blank.cells[0].insert(blank.cells[0].end(), sweep.names.begin(), sweep.names.end());
  for (const SweptRun &run : sweep.runs) {
    auto &row = blank.cells.emplace_back(1, std::to_string(blank.links.size() + 1));
    row.append_range(run.values);
    blank.flagged.push_back(!run.verdict.trusted);
    blank.links.push_back(run.has_failed ? "" : run.folder + "/report.html");
  }

  std::vector<ReportTable> tables{blank};
  tables[0].title = "Runs";
  tables[0].cells[0].emplace_back("verdict");
  for (std::size_t i = 0; i < sweep.runs.size(); ++i)
    tables[0].cells[i + 1].push_back(sweep.runs[i].verdict.line);
  for (std::size_t k = 0; const std::string &quantity : swept_quantities(sweep)) {
    if (k++ % 4 == 0)
      tables.push_back(blank);
    TextTable &cells = tables.back().cells;
    std::set<double> times;
    for (std::size_t i = 0; i < sweep.runs.size(); ++i) {
      const auto rows = last_rows(sweep.runs[i], quantity, 1);
      cells[i + 1].push_back(
          rows.empty() ? ""
                       : std::format("{} ± {:.0e}", rounded(rows[0].solver), rows[0].solver.error));
      for (const Comparison &row : rows)
        times.insert(row.solver.time);
    }
    cells[0].push_back(times.size() == 1 && !sweep.counts_steps
                           ? std::format("{}({:g})", quantity, *times.begin())
                           : quantity);
  }
  if (tables.size() > 1) {
    tables[1].title = "Each quantity at its last time";
    tables[1].caption =
        "That time is in brackets. sweep.csv has all times, and the particles' estimates.";
  }
  return tables;
}

std::vector<Plot> sweep_plots(const SweepRecord &sweep) {
  const auto numbers = swept_numbers(sweep);
  std::vector<double> places;
  std::vector<std::string> seen;
  for (const SweptRun &run : sweep.runs) {
    places.push_back(std::ranges::find(seen, run.values[0]) - seen.begin() + 1);
    if (places.back() > seen.size())
      seen.push_back(run.values[0]);
  }
  const Plot::Axis axis{sweep.names[0] + (numbers ? "" : ", by its place in the list")};
  std::vector<Plot> plots;
  for (const std::string &quantity : swept_quantities(sweep))
    plots.push_back(sweep_plot(sweep, quantity, axis, numbers.value_or(places)));
  // A conserved mass is no news.
  std::erase_if(plots, [](const Plot &plot) {
    const auto values = values_along(plot, &Series::y);
    return plot.y.label == "mass" && *values.rbegin() - *values.begin() < 1e-9;
  });
  return plots;
}

} // namespace rhoflow
