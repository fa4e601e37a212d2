#include "meshes/grid.h"

#include <numeric>

namespace rhoflow {
namespace {

/// The piecewise-linear function through the points (from, to), where `from` increases.
double interpolate(const std::vector<double> &from, const std::vector<double> &to, double x) {
  const std::size_t after = std::upper_bound(from.begin() + 1, from.end() - 1, x) - from.begin();
  const double fraction = (x - from[after - 1]) / (from[after] - from[after - 1]);
  return std::lerp(to[after - 1], to[after], fraction);
}

} // namespace

Box Grid::box() const {
  Box box;
  for (unsigned d = 0; d < dim; ++d)
    box.push_back({lines[d].front(), lines[d].back()});
  return box;
}

std::array<unsigned, 3> Grid::place(unsigned cell) const {
  std::array<unsigned, 3> place{};
  for (unsigned d = 0; d < dim; ++d) {
    place[d] = cell % (lines[d].size() - 1);
    cell /= lines[d].size() - 1;
  }
  return place;
}

Mesh Grid::mesh() const {
  Mesh mesh{dim, {}, {}, 1};
  unsigned n_cells = 1;
  for (unsigned d = 0; d < dim; ++d) {
    n_cells *= lines[d].size() - 1;
    mesh.n_vertices *= lines[d].size();
  }
  const Triad edges = axes.dual();
  if (axes != Triad())
    mesh.fuzz = 1e-13;
  for (unsigned c = 0; c < n_cells; ++c) {
    const auto at = place(c);
    Cell &cell = mesh.cells.emplace_back();
    Patch &patch = mesh.patches.emplace_back();
    cell.patch = c;
    for (unsigned corner = 0; corner < 1U << dim; ++corner)
      for (unsigned d = dim; d-- > 0;) {
        const unsigned upper = corner >> d & 1;
        const unsigned line = at[d] + upper;
        patch.corners[corner] += lines[d][line] * edges[d];
        cell.vertices[corner] = cell.vertices[corner] * lines[d].size() + line;
        if (line == 0 || line + 1 == lines[d].size())
          cell.walls[2 * d + upper] = walls[2 * d + upper];
      }
  }
  return mesh;
}

CellDemand demand_for_size(Interval range, const std::function<double(double)> &size) {
  constexpr double step = 0.125;
  CellDemand demand{{range.lower}, {}};
  while (demand.ends.back() < range.upper) {
    const double start = demand.ends.back();
    const double local = std::max(size(start), 1e-12 * std::abs(start));
    demand.ends.push_back(std::min(start + step * local, range.upper));
    demand.n_cells.push_back((demand.ends.back() - start) / local);
  }
  return demand;
}

std::vector<double> place_lines(const CellDemand &demand, std::vector<double> anchors,
                                const std::vector<double> &wishes) {
  std::vector<double> count(demand.ends.size());
  std::partial_sum(demand.n_cells.begin(), demand.n_cells.end(), count.begin() + 1);
  const auto count_at = [&](double x) { return interpolate(demand.ends, count, x); };
  const double first = demand.ends.front();
  const double last = demand.ends.back();
  const auto coincide = [&](double a, double b) {
    return b - a <= 1e-13 * std::max(std::abs(a), std::abs(b)) ||
           count_at(b) - count_at(a) <= 1e-14;
  };
  std::erase_if(anchors, [&](double x) { return coincide(first, x) || coincide(x, last); });
  anchors.insert(anchors.end(), {first, last});
  for (const double wish : wishes) {
    const auto is_near = [&](double x) { return std::abs(count_at(x) - count_at(wish)) < 0.45; };
    if (first < wish && wish < last && std::ranges::none_of(anchors, is_near))
      anchors.push_back(wish);
  }
  std::ranges::sort(anchors);
  anchors.erase(std::unique(anchors.begin(), anchors.end(), coincide), anchors.end());

  std::vector<double> lines{first};
  for (const double anchor : std::span(anchors).subspan(1)) {
    const double from = count_at(lines.back());
    const double to = count_at(anchor);
    // Rounding every stretch up would waste half a cell on each.
    const int n = static_cast<int>(std::ceil(to - from - 0.1));
    for (int i = 1; i < n; ++i)
      lines.push_back(interpolate(count, demand.ends, from + (to - from) * i / n));
    lines.push_back(anchor);
  }
  return lines;
}

} // namespace rhoflow
