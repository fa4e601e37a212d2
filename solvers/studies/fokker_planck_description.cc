#include "solvers/studies/fokker_planck_description.h"

#include "solvers/formula/phrases.h"
#include "solvers/io/mesh_exits.h"

#include <format>

namespace rhoflow {
namespace {

using Texts = std::vector<std::string>;

std::string listed(Texts items, std::string_view separator = "; ") {
  constexpr std::size_t max_items = 24;
  if (const std::size_t n = items.size(); n > max_items) {
    items.resize(max_items);
    items.push_back(std::format("and {} more", n - max_items));
  }
  return items.empty() ? "none" : joined(items, separator);
}

std::string formulas_text(const std::vector<Formula> &formulas, const Texts &names) {
  Texts texts;
  for (const Formula &formula : formulas)
    texts.push_back(formula.text(names));
  return listed(texts);
}

std::string point_text(std::span<const double> point) {
  return std::format("({:n:.6g})", point);
}

std::string wall_text(const Wall &wall, const Texts &names) {
  const std::string position = wall.position.text(names);
  return wall.kind == WallKind::absorbing ? position + " (absorbing)" : position;
}

std::string domain_text(const FokkerPlanckProblem &problem, const Texts &names) {
  Texts parts;
  if (const auto &mesh = problem.mesh) {
    parts.push_back(std::format("a mesh of {} cells", mesh->cells.size()));
    parts.append_range(wall_texts(*mesh));
    return listed(parts);
  }
  for (unsigned d = 0; d < problem.dimension(); ++d) {
    const auto &[lower, upper] = problem.walls[d];
    if (lower.kind == WallKind::none && upper.kind == WallKind::none)
      parts.push_back(names[d] + " unbounded");
    else
      parts.push_back(std::format("{} from {} to {}{}", names[d], wall_text(lower, names),
                                  wall_text(upper, names),
                                  lower.kind == WallKind::periodic ? ", periodic" : ""));
  }
  return listed(parts);
}

/// Scaled so that the largest factor is 1.
std::string plane_text(const Plane &plane, const Texts &names) {
  const double largest = std::ranges::max(plane.normal, {}, [](double x) { return std::abs(x); });
  std::string text;
  for (unsigned d = 0; d < 3; ++d)
    if (const double factor = plane.normal[d] / largest; factor != 0) {
      text += text.empty() ? (factor < 0 ? "-" : "") : (factor < 0 ? " - " : " + ");
      text +=
          std::abs(factor) == 1 ? names[d] : std::format("{:.6g}*{}", std::abs(factor), names[d]);
    }
  return std::format("{} = {:.6g}", text, plane.offset / largest + 0.0);
}

std::string interfaces_text(const FokkerPlanckSurvey &survey, const Texts &names) {
  Texts texts;
  for (const Plane &plane : survey.interfaces.planes)
    texts.push_back(plane_text(plane, names));
  for (const LevelSet &curve : survey.interfaces.curves)
    texts.push_back(curve.formula().text(names) + " = 0 (curved)");
  for (const Vec &tip : survey.interfaces.tips)
    texts.push_back("a cone at " + point_text(std::span(tip).first(survey.box.size())));
  for (const Formula &function : survey.moving_interfaces)
    texts.push_back(function.text(names) + " = 0 (moving)");
  return listed(texts);
}

std::string times_text(const std::vector<double> &times) {
  Texts texts;
  for (const double time : times)
    texts.push_back(std::format("{:.6g}", time));
  return listed(texts, ", ");
}

} // namespace

Description describe_fokker_planck(const FokkerPlanckProblem &problem,
                                   const FokkerPlanckSurvey &survey) {
  Texts names = problem.variables;
  names.emplace_back("t");
  Description lines{
      {"Equation", "Fokker-Planck, for dX = (force - grad potential) dt + sqrt(2 D) dB"},
      {"Domain", domain_text(problem, names)}};
  if (!problem.potential.equals(0))
    lines.emplace_back("Potential", problem.potential.text(names));
  if (!std::ranges::all_of(problem.force, [](const Formula &part) { return part.equals(0); }))
    lines.emplace_back("Force", formulas_text(problem.force, names));
  if (problem.temperature)
    lines.emplace_back("Temperature", std::format("{:g}", *problem.temperature));
  else
    lines.emplace_back("Diffusion", formulas_text(problem.diffusion, names));
  const auto *point = std::get_if<Point>(&problem.start);
  lines.emplace_back("Start", point ? "the point " + point_text(*point)
                                    : std::get<Formula>(problem.start).text(names));
  lines.emplace_back("Interfaces", interfaces_text(survey, names));
  if (problem.period)
    lines.emplace_back("Period", std::format("{:g}", *problem.period));
  if (!survey.switch_times.empty())
    lines.emplace_back("Switches at", "t = " + times_text(survey.switch_times));
  if (problem.scheme != FokkerPlanckScheme::conforming)
    lines.emplace_back("Scheme", problem.scheme == FokkerPlanckScheme::jko
                                     ? "JKO steps, LI (16)"
                                     : "interface control, LI (10)");
  lines.emplace_back("Output times", times_text(problem.output_times));
  lines.emplace_back("Tolerance", std::format("{:g}", problem.tolerance.value));
  return lines;
}

} // namespace rhoflow
