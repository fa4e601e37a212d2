#pragma once

#include "solvers/io/output_folder.h"
#include "solvers/problem/plot.h"

namespace rhoflow {

struct Figure {
  std::string title;
  std::string svg;
};

/// Draws all plots with one call of gnuplot, into plots/ with the script that made them.
/// Plots with nothing to show are left out. Throws a `std::runtime_error` if gnuplot fails.
std::vector<Figure> draw_plots(std::vector<Plot> plots, OutputFolder &folder);

} // namespace rhoflow
