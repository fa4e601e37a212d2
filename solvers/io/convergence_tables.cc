#include "solvers/io/convergence_tables.h"

#include "solvers/formula/phrases.h"

#include <algorithm>
#include <format>
#include <set>
#include <span>

namespace rhoflow {
namespace {

constexpr std::size_t max_shown_curves = 60;

std::string unless_unknown(std::string_view format, double value) {
  return std::isnan(value) ? "" : std::vformat(format, std::make_format_args(value));
}

/// Those whose errors ever stand out from round-off and from the reference's own, if any do.
std::vector<ErrorCurve> shown_curves(const ConvergenceRecord &record) {
  const auto all = record.worst_over_time();
  const auto above = [&](double n_uncertainties) {
    auto kept = all;
    std::erase_if(kept, [&](const ErrorCurve &curve) {
      return std::ranges::none_of(curve.entries, [&](const auto &entry) {
        return entry.error > std::max(curve.round_off, n_uncertainties * curve.uncertainty);
      });
    });
    return kept;
  };
  auto curves = above(0.1).empty() ? above(0) : above(0.1);
  curves.resize(std::min(curves.size(), max_shown_curves));
  return curves;
}

TextTable level_columns(const ConvergenceRecord &record, bool with_costs) {
  const bool has_unknowns = with_costs && record.levels.back().n_unknowns > 0;
  TextTable cells{{record.parameter}};
  if (has_unknowns)
    cells[0].emplace_back("unknowns");
  if (with_costs)
    cells[0].emplace_back("seconds");
  for (const auto &level : record.levels) {
    auto &row = cells.emplace_back(1, std::format("{:.{}g}", level.value, level.value < 1 ? 4 : 9));
    if (has_unknowns)
      row.push_back(std::to_string(level.n_unknowns));
    if (with_costs)
      row.push_back(std::format("{:.3f}", level.seconds));
  }
  cells.emplace_back(cells[0].size())[0] = "fitted";
  return cells;
}

void add_curve_columns(TextTable &cells, const ConvergenceRecord &record, const ErrorCurve &curve) {
  cells.front().insert(cells.front().end(), {curve.quantity, "order"});
  for (std::size_t level = 0; level < record.levels.size(); ++level)
    cells[level + 1].insert(cells[level + 1].end(),
                            {unless_unknown("{:.2e}", curve.entries[level].error),
                             unless_unknown(is_doubtful(curve, level) ? "({:.2f})" : "{:.2f}",
                                            record.order(curve, level))});
  cells.back().insert(cells.back().end(),
                      {"", unless_unknown("{:.2f}", record.fitted_order(curve))});
}

Series error_series(const ConvergenceRecord &record, const ErrorCurve &curve) {
  Series series{curve.quantity, {}, {}, Series::Style::line_and_points};
  for (std::size_t level = 0; level < record.levels.size(); ++level) {
    series.x.push_back(record.levels[level].value);
    series.y.push_back(curve.entries[level].error);
  }
  return series;
}

/// A line of the given order, a little under the curve's last errors.
Series reference_slope(const ConvergenceRecord &record, const ErrorCurve &curve, double order) {
  std::size_t last = record.levels.size() - 1;
  while (is_doubtful(curve, last))
    --last;
  const double start =
      record.levels[record.is_statistical ? 0 : last - std::min<std::size_t>(last, 2)].value;
  const double end = record.levels[last].value;
  const double error = curve.entries[last].error / (1 + order / 2);
  return {std::format("order {:g}", order),
          {start, end},
          {error * std::exp(order * std::abs(std::log(end / start))), error},
          Series::Style::guide};
}

Plot error_plot(const ConvergenceRecord &record, std::span<const ErrorCurve> curves,
                std::string name, std::string title) {
  // Errors fall exponentially with the degree, so no slope on logarithmic axes describes them.
  const bool is_algebraic = record.parameter != "degree";
  Plot plot{std::move(name), std::move(title), {record.parameter, is_algebraic}, {"error", true}};
  for (const ErrorCurve &curve : curves)
    plot.series.push_back(error_series(record, curve));
  std::set<double> orders;
  for (const ErrorCurve &curve : curves) {
    const double fitted = record.fitted_order(curve);
    const double order = fitted < 1.75 ? std::round(2 * fitted) / 2 : std::round(fitted);
    if (is_algebraic && order > 0 && orders.size() < 3 && orders.insert(order).second)
      plot.series.push_back(reference_slope(record, curve, order));
  }
  return plot;
}

} // namespace

std::string convergence_csv(const ConvergenceRecord &record) {
  std::string heading = record.parameter;
  std::ranges::replace(heading, ' ', '_');
  std::string text = std::format(
      "quantity,time,{},unknowns,seconds,value,reference,error,order,estimate,reference_error\n",
      csv_cell(heading));
  for (const ErrorCurve &curve : record.curves)
    for (std::size_t k = 0; k < record.levels.size(); ++k) {
      const auto &[value, error, estimate] = curve.entries[k];
      const auto &level = record.levels[k];
      if (std::isnan(error))
        continue;
      text += std::format(
          "{},{},{},{},{:.4f}", csv_cell(curve.quantity), decimal(curve.time), decimal(level.value),
          level.n_unknowns > 0 ? std::to_string(level.n_unknowns) : "", level.seconds);
      for (const double number :
           {value, curve.reference, error, record.order(curve, k), estimate, curve.uncertainty})
        text += ',' + (std::isnan(number) ? "" : decimal(number));
      text += '\n';
    }
  return text;
}

std::vector<ReportTable> convergence_tables(const ConvergenceRecord &record) {
  std::vector<ReportTable> tables{{"Errors, the largest over the output times, and their orders",
                                   "An order in brackets rests on an error that round-off or the "
                                   "reference may explain. convergence.csv has each time.",
                                   level_columns(record, true)}};
  for (std::size_t k = 0; const ErrorCurve &curve : shown_curves(record)) {
    if (++k % 4 == 0)
      tables.push_back({"", "", level_columns(record, false)});
    add_curve_columns(tables.back().cells, record, curve);
  }
  return tables;
}

std::string convergence_latex(const std::vector<ReportTable> &tables) {
  std::string text = std::format("% {}.\n% {}\n", tables[0].title, tables[0].caption);
  // Small enough for the text width of the class article.
  text += "\\begin{center}\n\\footnotesize\\setlength{\\tabcolsep}{2.5pt}\n";
  for (const ReportTable &table : tables)
    text += (&table == tables.data() ? "" : "\n\\medskip\n") + latex_tabular(table.cells);
  return text + "\\end{center}\n";
}

std::vector<Plot> convergence_plots(const ConvergenceRecord &record) {
  const auto all = shown_curves(record);
  std::span curves(all);
  const auto take = [&](std::size_t n) {
    const auto taken = curves.first(std::min(n, curves.size()));
    curves = curves.subspan(taken.size());
    return taken;
  };
  const std::size_t n_norms = std::ranges::count_if(all, [](const ErrorCurve &curve) {
    return std::ranges::count(density_norm_names, curve.quantity) > 0;
  });
  std::vector<Plot> plots{
      error_plot(record, take(n_norms), "convergence_density", "The error of the density")};
  while (!curves.empty())
    plots.push_back(error_plot(record, take(5), std::format("convergence_{}", plots.size()),
                               "The errors of the results"));

  Plot cost{"convergence_cost", "Errors against their cost", {"seconds", true}, {"error", true}};
  for (const ErrorCurve &curve : std::span(all).first(std::min<std::size_t>(all.size(), 6))) {
    Series &series = cost.series.emplace_back(error_series(record, curve));
    std::ranges::transform(record.levels, series.x.begin(), &ConvergenceRecord::Level::seconds);
  }
  plots.push_back(std::move(cost));
  return plots;
}

} // namespace rhoflow
