#include "solvers/io/plots.h"

#include "solvers/formula/interval.h"
#include "solvers/io/text.h"

#include <boost/algorithm/string/replace.hpp>

#include <cstring>
#include <format>
#include <set>

namespace rhoflow {
namespace {

const std::string script_name = "plots/plots.gp";

constexpr std::string_view preamble =
    R"(# In this folder, "gnuplot -c plots.gp pdf" draws the figures as PDF files; or png, or svg.
ending = ARGC > 0 ? ARG1 : "svg"
set encoding utf8
if (ending eq "pdf") {
  set terminal pdfcairo size 12.8cm,8.4cm font "sans-serif,11"
} else { if (ending eq "png") {
  set terminal pngcairo size 640,420 font "sans-serif,11"
} else {
  set terminal svg size 640,420 dynamic font "sans-serif,14" background "white"
} }
set palette defined (0 "#fffdf2", 1 "#fed98e", 2 "#f8765c", 3 "#b5367a", 4 "#51127c", 5 "#120d31")
set border 3 linecolor "#444444"
set tics nomirror out scale 0.6
set grid linetype 1 linecolor "#e6e6e6"
set key below horizontal Left reverse noenhanced samplen 2 height 1
set title offset 0,-0.5
set xlabel offset 0,0.7
set ylabel offset 1,0
set xtics offset 0,0.3
set format cb "%.3g"
set clip two
)";

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                             "#e69f00", "#56b4e9", "#000000"};

/// gnuplot runs what stands between backquotes even inside a string, but only before it reads
/// octal escapes. After a leading zero, it takes three more digits.
std::string quoted_text(std::string text) {
  // It also copies these into SVG as they are, so an invisible word joiner breaks them up.
  boost::replace_all(text, "&#", "&\u2060#");
  boost::replace_all(text, "]]>", "]]\u2060>");
  std::string result = "\"";
  for (const unsigned char c : text)
    if (c < ' ')
      result += ' ';
    else if (std::strchr("\"\\`@$'#", c))
      result += std::format("\\{:04o}", c);
    else
      result += static_cast<char>(c);
  return result + '"';
}

/// Makes the plots' names fit for files, and keeps them apart, also where letter case is ignored.
void name_files(std::vector<Plot> &plots) {
  constexpr std::size_t max_bytes = 200;
  std::set<std::string> taken;
  for (Plot &plot : plots) {
    std::string stem = printable(std::string_view(plot.name).substr(0, max_bytes));
    std::ranges::replace_if(
        stem, [](unsigned char c) { return c < 128 && !std::isalnum(c) && c != '-'; }, '_');
    plot.name = stem;
    for (unsigned n = 2; !taken.insert(folded(plot.name)).second; ++n)
      plot.name = std::format("{}-{}", stem, n);
  }
}

bool can_show(const Plot::Axis &axis, double value) {
  return std::isfinite(value) && (value > 0 || !axis.is_logarithmic);
}

bool can_show(const Plot &plot, const Series &series, std::size_t i) {
  return can_show(plot.x, series.x[i]) && can_show(plot.y, series.y[i]);
}

bool is_blank(const Plot &plot, const Series &series) {
  for (std::size_t i = 0; i < series.x.size(); ++i)
    if (can_show(plot, series, i))
      return false;
  return true;
}

/// Rows of x, y and the ends of its error. A picture resolves no more than `max_points`.
std::string data_rows(const Plot &plot, const Series &series, Interval &x_range,
                      Interval &y_range) {
  constexpr std::size_t max_points = 2000;
  std::string rows;
  const bool is_guide = series.style == Series::Style::guide;
  for (std::size_t i = 0; i < series.x.size();
       i += is_guide ? 1 : 1 + series.x.size() / max_points) {
    if (!can_show(plot, series, i)) {
      rows += rows.ends_with("\n\n") ? "" : "\n";
      continue;
    }
    const double y = series.y[i];
    const double error =
        series.error.empty() || !std::isfinite(series.error[i]) ? 0 : series.error[i];
    const double low = plot.y.is_logarithmic ? std::max(y - error, y / 10) : y - error;
    rows += series.error.empty()
                ? std::format("{:.9g} {:.9g}\n", series.x[i], y)
                : std::format("{:.9g} {:.9g} {:.9g} {:.9g}\n", series.x[i], y, low, y + error);
    x_range.include(series.x[i]);
    y_range.include(low);
    y_range.include(y + error);
    if (series.style == Series::Style::bars && !plot.y.is_logarithmic)
      y_range.include(0);
  }
  return rows;
}

/// `extent` is that of the data. With `is_tight` the axis ends there, and not at a round number.
std::string axis_settings(char name, const Plot::Axis &axis, Interval extent, bool is_tight) {
  // gnuplot warns of a range that is empty, and cannot mark one that is nearly so.
  const bool is_flat = extent.width() <= 1e-7 * std::abs(extent.centre());
  const double margin = !is_flat ? 0 : (extent.centre() == 0 ? 1 : std::abs(extent.centre()) / 2);
  const bool shows_powers = axis.is_logarithmic && extent.upper > 100 * extent.lower;
  return std::format("set {0}label {1} noenhanced\n{2} logscale {0}\nset {0}tics autofreq\n"
                     "set format {0} \"{3}\"\nset {0}range {4}\n",
                     name, quoted_text(axis.label), axis.is_logarithmic ? "set" : "unset",
                     shows_powers ? "10^{%L}" : "%g",
                     is_flat || is_tight ? std::format("[{:.12e}:{:.12e}]", extent.lower - margin,
                                                       extent.upper + margin)
                                         : "[*:*]");
}

/// A logarithmic axis with a few values, as in a study, is marked at those.
std::string marks_at_values(const Plot &plot) {
  constexpr std::size_t max_marks = 9;
  std::set<double> values;
  for (const Series &series : plot.series)
    for (std::size_t i = 0; i < series.x.size() && values.size() <= max_marks; ++i)
      if (series.style != Series::Style::guide && can_show(plot.x, series.x[i]))
        values.insert(series.x[i]);
  if (!plot.x.is_logarithmic || values.size() > max_marks || values.size() < 2)
    return "";
  const double margin = std::pow(*values.rbegin() / *values.begin(), 0.04);
  const auto crowd = [&](double a, double b) { return b < a * margin * margin; };
  if (std::ranges::adjacent_find(values, crowd) != values.end())
    return "";
  std::string marks;
  for (const double value : values)
    marks += std::format("{}\"{:.{}g}\" {:.9e}", marks.empty() ? "" : ", ", value,
                         value >= 1000 && value < 1e5 ? 5 : 3, value);
  return std::format("set xtics ({})\nset xrange [{:e}:{:e}]\n", marks, *values.begin() / margin,
                     *values.rbegin() * margin);
}

std::string plot_clause(const Series &series, std::size_t index, std::string_view colour) {
  const std::string title = series.label.empty() ? "notitle" : "title " + quoted_text(series.label);
  const auto clause = [&](std::string_view columns, std::string_view style, std::string_view key) {
    return std::format("$series{} using {} with {} linecolor \"{}\" {}", index, columns, style,
                       colour, key);
  };
  const bool has_errors = !series.error.empty();
  const auto with_band = [&](std::string_view style) {
    constexpr std::string_view band = "filledcurves fillstyle transparent solid 0.2 noborder";
    return (has_errors ? clause("1:3:4", band, "notitle") + ", " : "") +
           clause("1:2", style, title);
  };
  switch (series.style) {
  case Series::Style::bars:
    return clause("1:2", "boxes fillstyle transparent solid 0.3 noborder", title);
  case Series::Style::points:
    if (has_errors)
      return clause("1:2:3:4", "yerrorbars pointtype 6 pointsize 0.8", title);
    return clause("1:2",
                  series.x.size() > 150 ? "points pointtype 7 pointsize 0.25"
                                        : "points pointtype 7 pointsize 0.5",
                  title);
  case Series::Style::guide:
    return clause("1:2",
                  series.label.empty() ? "lines"
                                       : std::format("lines linewidth 1.4 dashtype {}",
                                                     std::array{2, 4, 5}[index % 3]),
                  title);
  case Series::Style::dashed:
    return with_band("lines linewidth 1.5 dashtype 2");
  case Series::Style::line_and_points:
    return with_band("linespoints linewidth 2 pointtype 7 pointsize 0.55");
  default:
    return with_band("lines linewidth 2");
  }
}

/// From zero, unless values are negative.
Interval range_of(const HeatMap &map) {
  Interval range = Interval::empty();
  for (const double value : map.values)
    if (std::isfinite(static_cast<float>(value)))
      range.include(value);
  return {std::min(range.lower, 0.0), range.upper};
}

bool is_blank(const HeatMap &map) {
  return map.x.size() < 2 || map.y.size() < 2 || !(range_of(map).width() > 1e-30);
}

/// The values go to a file of single-precision numbers, which gnuplot reads far faster than text.
std::string heat_map_clause(const Plot &plot, OutputFolder &folder) {
  const HeatMap &map = *plot.background;
  const std::string name = plot.name + ".float32";
  const std::vector<float> values(map.values.begin(), map.values.end());
  write_text_file(folder.file("plots/" + name),
                  {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(float)});
  return std::format("{} binary array=({},{}) dx={:.12e} dy={:.12e} origin=({:.12e},{:.12e}) "
                     "format=\"%float32\" with image notitle",
                     quoted_text(name), map.x.size(), map.y.size(), map.x[1] - map.x[0],
                     map.y[1] - map.y[0], map.x[0], map.y[0]);
}

std::string plot_script(const Plot &plot, OutputFolder &folder) {
  std::string script = std::format("\nset output {}.ending\nset title {} noenhanced\n",
                                   quoted_text(plot.name + '.'), quoted_text(plot.title));
  std::string command = plot.background ? heat_map_clause(plot, folder) : "";
  Interval x_range = Interval::empty();
  Interval y_range = Interval::empty();
  std::size_t n_colours = 0;
  for (std::size_t k = 0; k < plot.series.size(); ++k) {
    const Series &series = plot.series[k];
    const bool is_guide = series.style == Series::Style::guide;
    n_colours += !is_guide && (n_colours == 0 || !series.label.empty());
    script +=
        std::format("$series{} << END\n{}END\n", k, data_rows(plot, series, x_range, y_range));
    command +=
        (command.empty() ? "" : ", \\\n  ") +
        plot_clause(series, k, is_guide ? "#777777" : colours[(n_colours - 1) % colours.size()]);
  }
  const auto &map = plot.background;
  if (map) {
    x_range = {map->x.front(), map->x.back()};
    y_range = {map->y.front(), map->y.back()};
    const Interval range = range_of(*map);
    script += std::format("set cblabel {} noenhanced\nset cbrange [{:e}:{:e}]\n",
                          quoted_text(map->label), range.lower, range.upper);
  }
  // Two variables of like range are drawn to one scale.
  const bool keeps_shape = map && std::abs(std::log(x_range.width() / y_range.width() / 1.4)) < 0.8;
  script += keeps_shape ? "set size ratio -1\n" : "set size noratio\n";
  return script + axis_settings('x', plot.x, x_range, map.has_value()) +
         axis_settings('y', plot.y, y_range, map.has_value()) + marks_at_values(plot) + "plot " +
         command + '\n';
}

} // namespace

Plotter::Plotter(OutputFolder &folder) : folder(folder), gnuplot(folder.file(script_name)) {}

std::vector<Figure> Plotter::draw(std::vector<Plot> plots) {
  for (Plot &plot : plots) {
    std::erase_if(plot.series, [&](const Series &series) { return is_blank(plot, series); });
    if (plot.background && is_blank(*plot.background))
      plot.background.reset();
  }
  std::erase_if(plots, [](const Plot &plot) {
    return !plot.background && std::ranges::all_of(plot.series, [](const Series &series) {
      return series.style == Series::Style::guide;
    });
  });

  name_files(plots);

  std::string script(preamble);
  for (const Plot &plot : plots)
    script += plot_script(plot, folder);
  write_text_file(folder.file(script_name), script);
  gnuplot.run();

  std::vector<Figure> figures(plots.size());
  std::ranges::transform(plots, figures.begin(), [&](const Plot &plot) {
    const std::string file = "plots/" + plot.name + ".svg";
    return Figure{plot.title, file, read_text_file(folder.file(file))};
  });
  return figures;
}

} // namespace rhoflow
