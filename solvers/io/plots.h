#pragma once

#include "solvers/io/gnuplot.h"
#include "solvers/io/output_folder.h"
#include "solvers/problem/plot.h"

namespace rhoflow {

struct Figure {
  std::string title;
  std::string file; ///< Within the output folder.
  std::string svg;
};

/// Draws into plots/, beside the script that does it. Make it early, to hide gnuplot's start-up.
class Plotter {
public:
  explicit Plotter(OutputFolder &folder);

  /// May be called once. Plots with nothing to show are left out, and a series without a label has
  /// the colour of the one before. Throws a `std::runtime_error` if gnuplot fails.
  std::vector<Figure> draw(std::vector<Plot> plots);

private:
  OutputFolder &folder;
  Gnuplot gnuplot;
};

} // namespace rhoflow
