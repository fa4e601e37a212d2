#include "meshes/bisection.h"

#include <numeric>
#include <unordered_map>

namespace rhoflow {
namespace {

void divide(Bisector &bisector, std::span<unsigned> cells, std::span<std::vector<unsigned>> parts) {
  if (parts.size() == 1) {
    parts[0].assign(cells.begin(), cells.end());
    std::ranges::sort(parts[0]);
    return;
  }
  const std::size_t n_first = parts.size() / 2;
  const double share = 1.0 * n_first / parts.size();
  const std::size_t cut = bisector.split(cells, {share * 0.99, share * 1.01});
  divide(bisector, cells.first(cut), parts.first(n_first));
  divide(bisector, cells.subspan(cut), parts.subspan(n_first));
}

} // namespace

Bisector::Bisector(const Mesh &mesh) : neighbours(mesh.cells.size()), side(mesh.cells.size()) {
  std::unordered_map<EntityKey, unsigned, EntityHash> first_cell;
  for (unsigned c = 0; c < mesh.cells.size(); ++c) {
    centres.push_back(mesh.map(mesh.cells[c], {0.5, 0.5, 0.5}).position);
    for (unsigned face = 0; face < 2 * mesh.dim; ++face) {
      const auto key = face_key(mesh.dim, mesh.cells[c], face);
      if (const unsigned other = first_cell.try_emplace(key, c).first->second; other != c) {
        neighbours[c].push_back(other);
        neighbours[other].push_back(c);
      }
    }
  }
  const Triad grid_axes = mesh.map(mesh.cells[0], {0.5, 0.5, 0.5}).tangents.dual();
  for (unsigned d = 0; d < mesh.dim; ++d) {
    directions.push_back(grid_axes[d]);
    if (std::ranges::count(grid_axes[d], 0.0) < 2)
      directions.push_back(Vec::unit(d));
  }
}

std::size_t Bisector::split(std::span<unsigned> cells, Interval shares) {
  std::pair<double, std::size_t> best{infinity, 1};
  std::vector<unsigned> order(cells.begin(), cells.end());
  for (const Vec &direction : directions) {
    std::ranges::stable_sort(order, {}, [&](unsigned c) { return dot(direction, centres[c]); });
    if (const auto cut = cheapest_cut(order, shares); cut.first < best.first) {
      best = cut;
      std::ranges::copy(order, cells.begin());
    }
  }
  return best.second;
}

std::pair<double, std::size_t> Bisector::cheapest_cut(const std::vector<unsigned> &order,
                                                      Interval shares) {
  for (const unsigned c : order)
    side[c] = -1;
  const Interval sizes{std::round(shares.lower * order.size()),
                       std::round(shares.upper * order.size())};
  std::pair<double, std::size_t> best{infinity, 1};
  int n_cut = 0;
  for (std::size_t n = 1; n < order.size(); ++n) {
    for (const unsigned other : neighbours[order[n - 1]])
      n_cut -= side[other];
    side[order[n - 1]] = 1;
    if (sizes.contains(n))
      best = std::min(best, {(n_cut + 0.1) / (1.0 * n * (order.size() - n)), n});
  }
  for (const unsigned c : order)
    side[c] = 0;
  return best;
}

std::vector<std::vector<unsigned>> partition(const Mesh &mesh, unsigned n_parts) {
  std::vector<unsigned> cells(mesh.cells.size());
  std::ranges::iota(cells, 0);
  if (n_parts == 1)
    return {cells};
  Bisector bisector(mesh);
  std::vector<std::vector<unsigned>> parts(n_parts);
  divide(bisector, cells, parts);
  return parts;
}

Mesh part_of(const Mesh &mesh, std::span<const unsigned> cells) {
  Mesh part = mesh;
  part.cells.resize(cells.size());
  std::ranges::transform(cells, part.cells.begin(), [&](unsigned c) { return mesh.cells[c]; });
  return part;
}

} // namespace rhoflow
