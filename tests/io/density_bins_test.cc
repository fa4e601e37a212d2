#include "solvers/io/density_bins.h"
#include "solvers/io/text_table.h"

#include <gtest/gtest.h>

#include <numbers>

namespace rhoflow {
namespace {

double normal_density(double x) {
  return std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
}

/// The standard normal density on these rows of a sheared mesh of 12 by 12 cells.
Frame sheared_normal(unsigned first_row, unsigned end_row) {
  constexpr unsigned degree = 5;
  LagrangeCells cells{Columns(2), degree};
  std::vector<double> density;
  for (unsigned cell = 12 * first_row; cell < 12 * end_row; ++cell)
    for (unsigned i = 0; i < (degree + 1) * (degree + 1); ++i) {
      const auto corner = lattice_place(cell, 12);
      const auto place = lattice_place(i, degree + 1);
      const double y = cells.points[1].emplace_back(corner[1] - 6.0 + 1.0 * place[1] / degree);
      const double x =
          cells.points[0].emplace_back(corner[0] - 6.0 + 1.0 * place[0] / degree + 0.3 * y);
      density.push_back(normal_density(x) * normal_density(y));
    }
  return {0, cells, {{"density", {density}}}};
}

TEST(DensityBins, PiecesOfAShearedMeshAddUpToTheMarginal) {
  const Box box = pictured_box(sheared_normal(0, 12), Team::alone());
  DensityBins bins(sheared_normal(0, 5), box);
  const DensityBins rest(sheared_normal(5, 12), box);
  for (std::size_t i = 0; i < bins.mass.size(); ++i) {
    bins.mass[i] += rest.mass[i];
    bins.volume[i] += rest.volume[i];
  }
  for (const unsigned axis : {0, 1}) {
    const auto x = bins.coordinates(axis);
    const auto marginal = bins.marginal({axis});
    for (std::size_t i = 0; i < x.size(); ++i)
      EXPECT_NEAR(marginal[i], normal_density(x[i]), 2e-3) << x[i];
  }
}

TEST(TextTable, TextStaysText) {
  EXPECT_EQ(csv_cell("-1e-3"), "-1e-3");
  EXPECT_EQ(csv_cell("-max(x, \"y\")"), "\"'-max(x, \"\"y\"\")\"");
  const std::string latex = latex_tabular({{"a_b", "\\input{x}%"}, {"1.50e-07", "inf"}});
  EXPECT_NE(latex.find("a\\_b & \\texttt{\\symbol{92}}input\\{x\\}\\% \\\\"), std::string::npos)
      << latex;
  EXPECT_NE(latex.find("$1.50 \\cdot 10^{-7}$ & inf"), std::string::npos) << latex;
}

} // namespace
} // namespace rhoflow
