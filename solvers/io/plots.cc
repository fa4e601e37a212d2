#include "solvers/io/plots.h"

#include "solvers/formula/interval.h"
#include "solvers/io/text.h"

#include <fmt/core.h>

#include <cstring>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace rhoflow {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view preamble =
    R"(# Run "gnuplot plots.gp" in this folder to draw the figures again.
set encoding utf8
set terminal svg size 640,420 dynamic font "sans-serif,14" background "white"
set border 3 linecolor "#444444"
set tics nomirror out scale 0.6
set grid linetype 1 linecolor "#e6e6e6"
set key below horizontal noenhanced samplen 2 height 1
)";

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                             "#e69f00", "#56b4e9", "#000000"};

/// gnuplot runs what stands between backquotes even inside a string, but only before it reads
/// octal escapes. After a leading zero, it takes three more digits.
std::string quoted_text(std::string_view text) {
  std::string result = "\"";
  for (const unsigned char c : text)
    if (c < ' ')
      result += ' ';
    else if (std::strchr("\"\\`@$'#", c))
      result += fmt::format("\\{:04o}", c);
    else
      result += static_cast<char>(c);
  return result + '"';
}

std::string file_name(const Plot &plot) {
  std::string name = plot.name;
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < 128 && !std::isalnum(c) && c != '-'; }, '_');
  return name + ".svg";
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
  for (std::size_t i = 0; i < series.x.size(); i += 1 + series.x.size() / max_points) {
    if (!can_show(plot, series, i)) {
      rows += rows.ends_with("\n\n") ? "" : "\n";
      continue;
    }
    const double y = series.y[i];
    const double error =
        series.error.empty() || !std::isfinite(series.error[i]) ? 0 : series.error[i];
    const double low = plot.y.is_logarithmic ? std::max(y - error, y / 10) : y - error;
    rows += fmt::format("{:.9g} {:.9g} {:.9g} {:.9g}\n", series.x[i], y, low, y + error);
    x_range.include(series.x[i]);
    y_range.include(low);
    y_range.include(y + error);
    if (series.style == Series::Style::bars && !plot.y.is_logarithmic)
      y_range.include(0);
  }
  return rows;
}

std::string axis_settings(char name, const Plot::Axis &axis, Interval range) {
  // gnuplot warns of a range that is empty, and cannot mark one that is nearly so.
  const bool is_flat = range.width() <= 1e-7 * std::abs(range.centre());
  const double margin = range.centre() == 0 ? 1 : std::abs(range.centre()) / 2;
  const bool shows_powers = axis.is_logarithmic && range.upper > 100 * range.lower;
  return fmt::format(
      "set {0}label {1} noenhanced\n{2} logscale {0}\nset format {0} \"{3}\"\nset {0}range {4}\n",
      name, quoted_text(axis.label), axis.is_logarithmic ? "set" : "unset",
      shows_powers ? "10^{%L}" : "%g",
      is_flat ? fmt::format("[{:e}:{:e}]", range.centre() - margin, range.centre() + margin)
              : "[*:*]");
}

std::string plot_clause(const Series &series, std::size_t index) {
  const std::string colour = fmt::format("linecolor \"{}\"", colours[index % colours.size()]);
  const std::string title = series.label.empty() ? "notitle" : "title " + quoted_text(series.label);
  const auto clause = [&](std::string_view columns, std::string_view style, std::string_view key) {
    return fmt::format("$series{} using {} with {} {} {}", index, columns, style, colour, key);
  };
  if (series.style == Series::Style::bars)
    return clause("1:2", "boxes fillstyle transparent solid 0.45 noborder", title);
  if (series.style == Series::Style::points)
    return series.error.empty() ? clause("1:2", "points pointtype 7 pointsize 0.5", title)
                                : clause("1:2:3:4", "yerrorbars pointtype 7 pointsize 0.5", title);
  const std::string band =
      clause("1:3:4", "filledcurves fillstyle transparent solid 0.2 noborder", "notitle") + ", ";
  return (series.error.empty() ? "" : band) + clause("1:2",
                                                     series.style == Series::Style::dashed
                                                         ? "lines linewidth 1.5 dashtype 2"
                                                         : "lines linewidth 2",
                                                     title);
}

std::string plot_script(const Plot &plot) {
  std::string script = fmt::format("\nset output {}\nset title {} noenhanced\n",
                                   quoted_text(file_name(plot)), quoted_text(plot.title));
  std::string command;
  Interval x_range = Interval::empty();
  Interval y_range = Interval::empty();
  for (std::size_t k = 0; k < plot.series.size(); ++k) {
    script += fmt::format("$series{} << END\n{}END\n", k,
                          data_rows(plot, plot.series[k], x_range, y_range));
    command += (k == 0 ? "plot " : ", \\\n  ") + plot_clause(plot.series[k], k);
  }
  return script + axis_settings('x', plot.x, x_range) + axis_settings('y', plot.y, y_range) +
         command + '\n';
}

void run_gnuplot(const fs::path &script) {
  std::array<std::string, 3> words{"gnuplot", "--default-settings", script.filename().string()};
  const std::array<char *, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, script.parent_path().c_str());
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw std::runtime_error(fmt::format("cannot run gnuplot: {}", std::strerror(error)));
  int status = 0;
  if (waitpid(child, &status, 0) < 0 || status != 0)
    throw std::runtime_error("gnuplot failed on plots/plots.gp");
}

} // namespace

std::vector<Figure> draw_plots(std::vector<Plot> plots, OutputFolder &folder) {
  for (Plot &plot : plots)
    std::erase_if(plot.series, [&](const Series &series) { return is_blank(plot, series); });
  std::erase_if(plots, [](const Plot &plot) { return plot.series.empty(); });
  if (plots.empty())
    return {};

  std::string script(preamble);
  for (const Plot &plot : plots)
    script += plot_script(plot);
  const fs::path script_file = folder.file("plots/plots.gp");
  write_text_file(script_file, script);
  run_gnuplot(script_file);

  std::vector<Figure> figures(plots.size());
  std::ranges::transform(plots, figures.begin(), [&](const Plot &plot) {
    return Figure{plot.title, read_text_file(folder.file("plots/" + file_name(plot)))};
  });
  return figures;
}

} // namespace rhoflow
