#include "solvers/io/result_tables.h"

#include "solvers/formula/phrases.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <map>
#include <ranges>
#include <span>

namespace rhoflow {

std::string rounded(const Estimate &estimate) {
  const double certain = std::log10(std::abs(estimate.value) / estimate.error);
  const int digits = std::isnan(certain) ? 1 : static_cast<int>(std::clamp(certain + 2, 2.0, 12.0));
  return std::format("{:.{}g}", estimate.value, digits);
}

double Comparison::discrepancy() const {
  if (!particles)
    return 0;
  const double round_off = 1e-12 * std::abs(solver.value);
  const double unexplained = std::abs(solver.value - particles->value) - round_off -
                             std::max(solver.error, solver.allowed.value_or(0));
  return unexplained <= 0 ? 0 : unexplained / particles->error;
}

Comparison::Check Comparison::check() const {
  // Paths are followed until a share of 1e-8 is left, so a certain event has nearly this chance.
  constexpr double certain = 1e-7;
  if (!particles)
    return Check::skipped;
  if (particles->error <= 1e-12 * std::abs(particles->value) ||
      std::abs(particles->value - 1) <= std::min(certain, 0.01 * particles->error))
    return Check::by_construction;
  const double slack =
      max_discrepancy * particles->error + std::max(solver.error, solver.allowed.value_or(0));
  return slack < std::abs(solver.value) ? Check::made : Check::too_wide;
}

std::vector<Comparison> side_by_side(const Results &solver, const Results &particles) {
  std::map<std::pair<double, std::string>, Estimate> sampled;
  for (const Estimate &estimate : particles.estimates)
    sampled[{estimate.time, estimate.quantity}] = estimate;
  std::vector<Comparison> rows;
  for (const Estimate &estimate : solver.estimates) {
    const auto match = sampled.find({estimate.time, estimate.quantity});
    rows.push_back(
        {estimate, match == sampled.end() ? std::nullopt : std::optional(match->second)});
  }
  return rows;
}

std::string results_line(const Comparison &row) {
  const auto &[solver, particles] = row;
  return std::format("{},{},{},{},{}", csv_cell(solver.quantity), decimal(solver.time),
                     decimal(solver.value), decimal(solver.error),
                     particles ? decimal(particles->value) + ',' + decimal(particles->error) : ",");
}

std::string results_csv(const std::vector<Comparison> &rows) {
  std::string text = std::format("{}\n", results_header);
  for (const Comparison &row : rows)
    text += results_line(row) + '\n';
  return text;
}

std::string table_csv(const Table &table) {
  std::string text =
      std::format("{}\n", joined(table.columns | std::views::transform(csv_cell), ","));
  for (const auto &row : table.rows)
    text += std::format("{}\n", joined(row | std::views::transform(decimal), ","));
  return text;
}

TextTable readable_cells(const std::vector<Comparison> &rows) {
  TextTable cells{{"quantity", "time", "value", "error"}};
  if (std::ranges::any_of(rows, [](const Comparison &row) { return row.particles.has_value(); }))
    cells[0].insert(cells[0].end(), {"particles", "error"});
  constexpr std::size_t max_rows = 500;
  for (const auto &[solver, particles] : std::span(rows).first(std::min(rows.size(), max_rows))) {
    std::vector row{solver.quantity, std::format("{:.10g}", solver.time), rounded(solver),
                    std::format("{:.1e}", solver.error)};
    if (particles)
      row.insert(row.end(), {rounded(*particles), std::format("{:.1e}", particles->error)});
    row.resize(cells[0].size());
    cells.push_back(std::move(row));
  }
  if (rows.size() > max_rows) {
    cells.push_back({"...", std::format("{} more", rows.size() - max_rows), "in", "results.csv"});
    cells.back().resize(cells[0].size());
  }
  return cells;
}

} // namespace rhoflow
