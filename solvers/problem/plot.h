#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rhoflow {

/// Points that are not finite, or not positive on a logarithmic axis, leave a gap.
struct Series {
  enum class Style {
    line,
    dashed,
    points,
    line_and_points,
    guide, ///< A thin grey line, such as an interface or a reference slope.
    bars   ///< A histogram; `x` holds the centres of equal bins.
  };

  std::string label; ///< Empty for none in the legend.
  std::vector<double> x;
  std::vector<double> y;
  Style style = Style::line;
  std::vector<double> error = {}; ///< Empty, or for each y: bars on points, a band around a line.
};

/// Values shown as colours, at the centres of equal bins. The first axis runs fastest.
struct HeatMap {
  std::string label;
  std::vector<double> x;
  std::vector<double> y;
  std::vector<double> values;
};

/// A figure for the report, also saved as plots/`name`.svg. All its text is shown as it is.
struct Plot {
  struct Axis {
    std::string label;
    bool is_logarithmic = false;
  };

  std::string name;
  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series = {};
  std::optional<HeatMap> background = {};
};

} // namespace rhoflow
