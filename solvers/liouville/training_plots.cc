#include "solvers/liouville/pictures.h"

#include <format>
#include <map>

namespace rhoflow {
namespace {

Series series_of(const std::vector<std::vector<double>> &rows, std::size_t x, std::size_t y,
                 std::string label) {
  Series series{std::move(label), {}, {}};
  for (const auto &row : rows) {
    series.x.push_back(row[x]);
    series.y.push_back(row[y]);
  }
  return series;
}

/// The last column against the second, for up to six of the times in the first.
Plot curves_over_time(const Table &table, std::string title) {
  std::map<double, std::vector<std::vector<double>>> by_time;
  for (const auto &row : table.rows)
    by_time[row[0]].push_back(row);
  Plot plot{table.name, std::move(title), {table.columns[1]}, {table.columns.back()}};
  const std::size_t stride = 1 + (by_time.size() - 1) / 6;
  for (std::size_t n_later = by_time.size(); auto &[time, rows] : by_time)
    if (--n_later % stride == 0) {
      std::ranges::sort(rows);
      plot.series.push_back(
          series_of(rows, 1, table.columns.size() - 1, std::format("t = {:g}", time)));
    }
  return plot;
}

Plot histories(const Table &table, std::string title, std::string label) {
  Plot plot{table.name, std::move(title), {"time"}, {std::move(label), true}};
  for (std::size_t k = 1; k < table.columns.size(); ++k)
    plot.series.push_back(
        series_of(table.rows, 0, k, table.columns.size() > 2 ? std::to_string(k) : ""));
  return plot;
}

Plot output_plot(const MeanFieldProblem &problem, const Table &table) {
  Plot plot = curves_over_time(table, "The network's output beside the target");
  auto first_rows = table.rows;
  std::erase_if(first_rows, [&](const auto &row) { return row[0] != table.rows[0][0]; });
  Series &target = plot.series.emplace_back(series_of(first_rows, 1, 2, "target"));
  target.style =
      std::holds_alternative<DataSet>(problem.task) ? Series::Style::points : Series::Style::dashed;
  return plot;
}

} // namespace

std::vector<Plot> training_plots(const MeanFieldProblem &problem,
                                 const std::vector<Table> &tables) {
  std::vector<Plot> plots;
  for (const Table &table : tables)
    if (table.rows.size() < 2)
      continue;
    else if (table.name == "loss")
      plots.push_back(histories(table, "The loss", "loss"));
    else if (table.name == "kernel_eigenvalues")
      plots.push_back(histories(table, "The leading eigenvalues of the kernel", "eigenvalue"));
    else if (table.name == "output" && problem.inputs.size() == 1)
      plots.push_back(output_plot(problem, table));
    else if (table.name == "signed_density" && problem.dimension() == 2)
      plots.push_back(curves_over_time(table, "The signed density"));
  return plots;
}

} // namespace rhoflow
