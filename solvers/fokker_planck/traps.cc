#include "solvers/fokker_planck/traps.h"

#include "solvers/analysis/search.h"

#include <numeric>

namespace rhoflow::conforming {
namespace {

class TrapSearch {
public:
  TrapSearch(const Model &model, const Triad &axes, const Vec &centre, Box box, double time)
      : model(model), axes(axes), centre(centre), box(std::move(box)), time(time),
        formulas(velocity_and_diffusion(model.problem)), evaluator(formulas),
        velocity(std::span(formulas).first(model.dim)) {
    // The extent of the box along each variable.
    const Triad ways = axes.dual();
    for (unsigned d = 0; d < model.dim; ++d)
      for (unsigned e = 0; e < model.dim; ++e)
        widths[d] += std::abs(ways[e][d]) * this->box[e].width();
  }

  /// The places that the box must hold.
  std::vector<Vec> run(double depth) {
    constexpr double farthest = 1e6;
    Box region;
    for (unsigned d = 0; d < model.dim; ++d)
      region.push_back({std::max(centre[d] - farthest * widths[d], model.domain[d].lower),
                        std::min(centre[d] + farthest * widths[d], model.domain[d].upper)});
    std::vector<unsigned> variables(model.dim);
    std::ranges::iota(variables, 0);
    const bool is_complete = find_rest_points(region, variables);

    // A straight path tells the height of a trap only in detailed balance, and its depth roughly.
    const bool knows_heights = model.dim == 1 && !model.periodic[0] && !model.depends_on_time &&
                               model.is_closed() && model.problem.n_eigenvalues == 0;
    std::vector<Vec> traps;
    for (const Vec &place : rest_points) {
      const Profile profile = profile_to(place);
      // Of endlessly many, only those count that would not show at the box's side.
      const bool is_trap = !(profile.peak - profile.end < (is_complete ? 1 : depth / 2));
      if (is_trap && !((knows_heights || !is_complete) && profile.end - profile.least > depth))
        traps.push_back(place);
    }
    // The way between two traps leads over a saddle.
    if (is_complete && model.dim > 1 && !traps.empty())
      traps = rest_points;
    // A cycle around the centre has no point of rest, but the flow along each ray turns there.
    for (unsigned d = 0; d < model.dim && model.dim > 1 && !model.is_gradient_flow; ++d) {
      Box line;
      for (unsigned e = 0; e < model.dim; ++e)
        line.push_back(e == d ? region[e] : Interval{centre[e], centre[e]});
      find_rest_points(line, std::array{d});
      for (const Vec &place : rest_points)
        if (const Profile profile = profile_to(place);
            profile.peak - std::max(profile.end, 0.0) > depth / 2 && profile.end < depth)
          traps.push_back(place);
    }
    return traps;
  }

private:
  const Model &model;
  Triad axes;
  Vec centre;
  Box box;
  double time;
  std::vector<Formula> formulas;
  Evaluator evaluator;
  Tape velocity;
  Vec widths;
  std::vector<Vec> rest_points;

  static std::vector<Formula> velocity_and_diffusion(const FokkerPlanckProblem &problem) {
    std::vector<Formula> all = velocity_formulas(problem, problem.potential);
    all.append_range(problem.diffusion);
    return all;
  }

  bool is_in_box(const Box &part) const {
    for (unsigned e = 0; e < model.dim; ++e)
      for (unsigned corner = 0; corner < 1U << model.dim; ++corner) {
        double coordinate = 0;
        for (unsigned d = 0; d < model.dim; ++d)
          coordinate += axes[e][d] * ((corner >> d & 1) == 0 ? part[d].lower : part[d].upper);
        if (!box[e].contains(coordinate))
          return false;
      }
    return true;
  }

  /// Where the flow along `variables` stops. False if there may be more such places.
  bool find_rest_points(const Box &region, std::span<const unsigned> variables) {
    const std::size_t max_boxes = 1000 * variables.size() * variables.size();
    rest_points.clear();
    return search(region, variables, max_boxes,
                  [&](const Box &part) { return examine(part, variables); }) == Truth::no;
  }

  Examination examine(const Box &part, std::span<const unsigned> variables) {
    // In widths of the box, which are a dozen of the density's own.
    constexpr double resolution = 1.0 / 64;
    if (is_in_box(part))
      return {Truth::no};
    // With a rim, a change of sign on a face shows.
    Box rimmed;
    for (unsigned d = 0; d < model.dim; ++d)
      rimmed.push_back({std::max(part[d].at(-0.01), model.domain[d].lower),
                        std::min(part[d].at(1.01), model.domain[d].upper)});
    rimmed.push_back({time, time});
    const auto ranges = step_bounds(velocity, rimmed);
    bool turns = false;
    double size = 0;
    double distance = 0;
    Vec middle = centre;
    for (const unsigned d : variables) {
      Interval speed = ranges[velocity.results[d]];
      // A reflecting wall pushes back.
      const auto &[lower, upper] = model.problem.walls[d];
      if (lower.kind == WallKind::reflecting && part[d].lower == model.domain[d].lower)
        speed.upper = infinity;
      if (upper.kind == WallKind::reflecting && part[d].upper == model.domain[d].upper)
        speed.lower = -infinity;
      if (!speed.contains(0))
        return {Truth::no};
      turns = turns || (speed.lower < 0 && speed.upper > 0);
      middle[d] = part[d].centre();
      size = std::max(size, part[d].width() / widths[d]);
      distance = std::max(distance, std::abs(middle[d] - centre[d]) / widths[d]);
    }
    if (turns && size > resolution)
      return {Truth::unknown, size / 2 - distance};
    if (turns)
      rest_points.push_back(middle);
    return {Truth::no};
  }

  /// Of -∫ v / D along a straight path from the centre. NaN where nothing diffuses along it.
  struct Profile {
    double least = 0;
    double peak = 0;
    double end = 0;
  };

  Profile profile_to(const Vec &place) const {
    constexpr std::size_t n_steps = 512;
    const unsigned dim = model.dim;
    const Vec step = 1.0 / n_steps * (place - centre);
    Columns points(dim, std::vector<double>(n_steps));
    for (unsigned d = 0; d < dim; ++d)
      for (std::size_t k = 0; k < n_steps; ++k)
        points[d][k] = centre[d] + (k + 0.5) * step[d];
    std::vector<Argument> arguments(points.begin(), points.end());
    arguments.emplace_back(time);
    Columns values(formulas.size(), std::vector<double>(n_steps));
    std::vector<double *> results;
    for (auto &column : values)
      results.push_back(column.data());
    evaluator(arguments, n_steps, results);
    Profile profile;
    for (std::size_t k = 0; k < n_steps; ++k) {
      double push = 0;
      double spread = 0;
      for (unsigned i = 0; i < dim; ++i) {
        push += values[i][k] * step[i];
        for (unsigned j = 0; j < dim; ++j)
          spread += step[i] * values[dim + i * dim + j][k] * step[j];
        if (values[dim + i * dim + i][k] == 0)
          spread = std::nan("");
      }
      profile.end -= push * dot(step, step) / spread;
      profile.least = std::min(profile.least, profile.end);
      profile.peak = std::max(profile.peak, profile.end);
    }
    return profile;
  }
};

std::vector<double> frozen_times(const Model &model) {
  constexpr int n_times = 5;
  std::vector<double> times{0};
  const double span = model.problem.period.value_or(model.last_finite_time());
  for (int k = 1; k < n_times && model.depends_on_time; ++k)
    times.push_back(span * k / n_times);
  if (const auto settled = model.problem.period ? std::nullopt : model.settling_time(); settled > 0)
    times.push_back(2 * *settled);
  return times;
}

} // namespace

bool may_need_traps(const Model &model, double watch_time) {
  // A barrier that hides a trap takes more attempts than this.
  constexpr double fewest_attempts = 1e5;
  return model.problem.n_eigenvalues > 0 ||
         (!model.is_gradient_flow &&
          (model.wants_limit() || model.last_finite_time() > fewest_attempts * watch_time));
}

void include_traps(const Model &model, const Triad &axes, const Vec &centre, double depth,
                   Box &box) {
  const Box first = box;
  for (const double time : frozen_times(model))
    for (const Vec &place : TrapSearch(model, axes, centre, first, time).run(depth))
      for (unsigned d = 0; d < model.dim; ++d)
        // A trap is taken to be as wide as the first. The solver widens the box if it is wider.
        for (const double margin : {-0.4 * first[d].width(), 0.4 * first[d].width()})
          box[d].include(std::clamp(dot(axes[d], place) + margin, model.domain[d].lower,
                                    model.domain[d].upper));
}

} // namespace rhoflow::conforming
