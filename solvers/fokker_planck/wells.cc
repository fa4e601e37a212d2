#include "solvers/fokker_planck/wells.h"

namespace rhoflow::conforming {
namespace {

/// The potential, in temperatures, on equally spaced points of a box.
struct Survey {
  Box box;
  unsigned n;
  std::vector<double> heights;

  double spacing(unsigned axis) const { return box[axis].width() / (n - 1); }
  double coordinate(std::size_t index, unsigned axis) const {
    return box[axis].lower + spacing(axis) * lattice_place(index, n)[axis];
  }

  bool is_pit(std::size_t index) const {
    for (unsigned d = 0, stride = 1; d < box.size(); ++d, stride *= n) {
      const unsigned at = lattice_place(index, n)[d];
      if ((at > 0 && heights[index - stride] <= heights[index]) ||
          (at + 1 < n && heights[index + stride] < heights[index]))
        return false;
    }
    return heights[index] < infinity;
  }
};

class WellSearch {
public:
  WellSearch(const Model &model, const Triad &axes, double depth)
      : model(model), ways(axes.dual()), depth(depth),
        evaluator(model.problem.potential / *model.problem.temperature) {}

  /// Grows the box until its sides are high enough, and returns its part that is not.
  std::optional<Box> enclose(Box box) {
    for (int round = 0; round < 48; ++round) {
      const Survey found = survey(box, points_per_axis());
      Box low(box.size(), Interval::empty());
      for (std::size_t i = 0; i < found.heights.size(); ++i)
        for (unsigned d = 0; d < box.size() && found.heights[i] <= least + depth; ++d)
          low[d].include(found.coordinate(i, d));
      bool has_grown = false;
      for (unsigned d = 0; d < box.size(); ++d) {
        const Interval walls = model.domain[d];
        const double margin = 0.7 * found.spacing(d);
        low[d] = {std::max(low[d].lower - margin, walls.lower),
                  std::min(low[d].upper + margin, walls.upper)};
        const double added = box[d].width() * (round < 3 ? 0.4 : 1);
        const Interval before = box[d];
        if (low[d].lower < box[d].lower)
          box[d].lower = std::max(box[d].lower - added, walls.lower);
        if (low[d].upper > box[d].upper)
          box[d].upper = std::min(box[d].upper + added, walls.upper);
        has_grown = has_grown || box[d].width() > before.width();
      }
      if (!has_grown)
        return low[0].width() > 0 ? low : box;
    }
    return std::nullopt;
  }

  /// Widens `box` to the low places that are found by sliding down from the pits in `region`.
  bool add_far_wells(const Box &region, Box &box) {
    const Survey found = survey(region, points_per_axis());
    std::vector<std::size_t> pits;
    for (std::size_t i = 0; i < found.heights.size(); ++i)
      if (found.is_pit(i) && !holds(box, found, i, 1))
        pits.push_back(i);
    std::ranges::sort(pits, {}, [&](std::size_t i) { return found.heights[i]; });
    bool has_grown = false;
    for (std::size_t index : std::span(pits).first(std::min<std::size_t>(pits.size(), 4))) {
      Survey closer{found.box, found.n, {}};
      for (int zoom = 0; zoom < 12 && !holds(box, closer, index, 0); ++zoom) {
        Box near;
        for (unsigned d = 0; d < box.size(); ++d)
          near.push_back({closer.coordinate(index, d) - closer.spacing(d),
                          closer.coordinate(index, d) + closer.spacing(d)});
        closer = survey(near, 7);
        index = std::ranges::min_element(closer.heights) - closer.heights.begin();
      }
      if (holds(box, closer, index, 0) || closer.heights[index] > least + depth)
        continue;
      for (unsigned d = 0; d < box.size(); ++d)
        box[d].include(closer.coordinate(index, d));
      has_grown = true;
    }
    return has_grown;
  }

private:
  const Model &model;
  Triad ways;
  double depth;
  Evaluator evaluator;
  double least = infinity;

  unsigned points_per_axis() const { return std::array{1025U, 41U, 21U}[model.dim - 1]; }

  static bool holds(const Box &box, const Survey &survey, std::size_t index, double slack) {
    for (unsigned d = 0; d < box.size(); ++d) {
      const double x = survey.coordinate(index, d);
      if (std::max(box[d].lower - x, x - box[d].upper) > slack * survey.spacing(d))
        return false;
    }
    return true;
  }

  Survey survey(Box box, unsigned n) {
    for (unsigned d = 0; d < box.size(); ++d)
      box[d] = {std::max(box[d].lower, model.domain[d].lower),
                std::min(box[d].upper, model.domain[d].upper)};
    Survey found{std::move(box), n, {}};
    const std::size_t size = integer_power(n, model.dim);
    Columns points(model.dim, std::vector<double>(size));
    for (unsigned d = 0, stride = 1; d < model.dim; ++d, stride *= n)
      for (unsigned e = 0; e < model.dim; ++e)
        for (std::size_t first = 0, k = 0; first < size && ways[d][e] != 0; first += stride, ++k) {
          const double part = ways[d][e] * (found.box[d].lower + found.spacing(d) * (k % n));
          for (std::size_t i = first; i < first + stride; ++i)
            points[e][i] += part;
        }
    found.heights = evaluator(std::vector<Argument>(points.begin(), points.end()), size);
    for (double &height : found.heights) {
      height = std::isfinite(height) ? height : infinity;
      least = std::min(least, height);
    }
    return found;
  }
};

} // namespace

std::optional<Box> box_of_wells(const Model &model, const Triad &axes, Box seed, double depth) {
  WellSearch search(model, axes, depth);
  std::optional<Box> box = search.enclose(seed);
  for (int shell = 0; shell < 10 && box; ++shell) {
    bool is_whole_domain = true;
    for (unsigned d = 0; d < model.dim; ++d) {
      is_whole_domain &= seed[d].width() >= 2 * model.domain[d].width();
      seed[d] = {seed[d].at(-1.5), seed[d].at(2.5)};
    }
    if (is_whole_domain)
      break;
    if (search.add_far_wells(seed, *box))
      box = search.enclose(*box);
  }
  return box;
}

} // namespace rhoflow::conforming
