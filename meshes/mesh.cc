#include "meshes/mesh.h"

#include <boost/pending/disjoint_sets.hpp>

#include <algorithm>
#include <numbers>
#include <unordered_map>

namespace rhoflow {

Bulge::Bulge(const std::function<Vec(double)> &departure) {
  for (unsigned j = 0; j < n_terms; ++j) {
    const double angle = std::numbers::pi * (j + 0.5) / n_terms;
    const Vec value = departure((1 + std::cos(angle)) / 2);
    for (unsigned k = 0; k < n_terms; ++k)
      chebyshev[k] += (k == 0 ? 1.0 : 2.0) / n_terms * std::cos(k * angle) * value;
  }
}

std::pair<Vec, Vec> Bulge::at(double fraction) const {
  const double x = 2 * fraction - 1;
  Vec value = chebyshev[0];
  Vec slope;
  std::array<double, 2> first_kind{1, x};
  std::array<double, 2> second_kind{0, 1};
  for (unsigned k = 1; k < n_terms; ++k) {
    value += first_kind[1] * chebyshev[k];
    slope += 2.0 * k * second_kind[1] * chebyshev[k];
    first_kind = {first_kind[1], 2 * x * first_kind[1] - first_kind[0]};
    second_kind = {second_kind[1], 2 * x * second_kind[1] - second_kind[0]};
  }
  return {value, slope};
}

MappedPoint Triquadratic::map(const Vec &reference) const {
  // The value and the slope of the parabola through a, b and c.
  const auto parabola = [](const Vec &a, const Vec &b, const Vec &c, double x) {
    const Vec curvature = (c - b) - (b - a);
    return std::pair{b + (x - 0.5) * ((c - a) + (2 * x - 1) * curvature),
                     (c - a) + (4 * x - 2) * curvature};
  };
  const auto [x, y, z] = static_cast<const std::array<double, 3> &>(reference);
  std::array<Vec, 3> value, along_x, along_y;
  for (unsigned k = 0; k < 3; ++k) {
    std::array<Vec, 3> row, slope;
    for (unsigned j = 0; j < 3; ++j) {
      const Vec *const first = &nodes[9 * k + 3 * j];
      std::tie(row[j], slope[j]) = parabola(first[0], first[1], first[2], x);
    }
    std::tie(value[k], along_y[k]) = parabola(row[0], row[1], row[2], y);
    along_x[k] = parabola(slope[0], slope[1], slope[2], y).first;
  }
  MappedPoint point;
  std::tie(point.position, point.tangents[2]) = parabola(value[0], value[1], value[2], z);
  point.tangents[0] = parabola(along_x[0], along_x[1], along_x[2], z).first;
  point.tangents[1] = parabola(along_y[0], along_y[1], along_y[2], z).first;
  return point;
}

MappedPoint Patch::map(unsigned dim, const Vec &reference) const {
  // Interpolate away one axis at a time, carrying along the differences taken so far.
  std::array<Vec, 8> values = bend ? bend->corners : corners;
  for (unsigned d = dim; d-- > 0;)
    for (unsigned carried = 0; carried < 1U << dim; carried = std::max(2 * carried, 2U << d))
      for (unsigned low = carried; low < carried + (1U << d); ++low) {
        Vec &difference = values[low + (1U << d)];
        difference = difference - values[low];
        values[low] += reference[d] * difference;
      }
  MappedPoint point{values[0], {}};
  for (unsigned d = 0; d < dim; ++d)
    point.tangents[d] = values[1U << d];

  for (const auto &[side, bulge] : curved_sides) {
    const unsigned across = side / 2;
    const auto [departure, slope] = bulge.at(reference[1 - across]);
    const double share = side % 2 == 1 ? reference[across] : 1 - reference[across];
    point.position += share * departure;
    point.tangents[1 - across] += share * slope;
    point.tangents[across] += (side % 2 == 1 ? 1.0 : -1.0) * departure;
  }
  if (bend) {
    const MappedPoint bent = bend->shape.map(point.position);
    point.position = bent.position;
    for (Vec &tangent : point.tangents)
      tangent = bent.tangents.combine(tangent);
  }
  return point;
}

bool Patch::is_affine(unsigned dim) const {
  const Triad first = map(dim, {0, 0, 0}).tangents;
  for (unsigned corner = 1; corner < 1U << dim; ++corner) {
    const Triad other = map(dim, Vec(corner & 1, corner >> 1 & 1, corner >> 2)).tangents;
    for (unsigned d = 0; d < dim; ++d)
      if (norm(other[d] - first[d]) > 1e-13 * norm(first[d]))
        return false;
  }
  return !is_curved();
}

double Patch::quality(unsigned dim) const {
  const unsigned n = curved_sides.empty() ? 3 : 7;
  double least = HUGE_VAL;
  double largest = 0;
  for (unsigned index = 0; index < integer_power(n, dim); ++index) {
    const auto [i, j, k] = lattice_place(index, n);
    const double volume = map(dim, 1.0 / (n - 1) * Vec(i, j, k)).tangents.determinant();
    least = std::min(least, volume);
    largest = std::max(largest, std::abs(volume));
  }
  return largest > 0 ? least / largest : -1;
}

std::size_t EntityHash::operator()(const EntityKey &key) const {
  std::size_t hash = 0;
  for (const unsigned vertex : key)
    hash = (hash + vertex) * 0x9e3779b97f4a7c15;
  return hash >> 16;
}

EntityKey entity_key(unsigned dim, const Cell &cell, const std::array<unsigned, 3> &place) {
  EntityKey key;
  key.fill(-1U);
  for (unsigned corner = 0; corner < 1U << dim; ++corner) {
    bool belongs = true;
    for (unsigned d = 0; d < dim; ++d)
      belongs = belongs && (place[d] == 1 || place[d] == 2 * (corner >> d & 1));
    if (belongs)
      key[corner] = cell.vertices[corner];
  }
  std::ranges::sort(key);
  return key;
}

EntityKey face_key(unsigned dim, const Cell &cell, unsigned face) {
  std::array<unsigned, 3> place{1, 1, 1};
  place[face / 2] = 2 * (face % 2);
  return entity_key(dim, cell, place);
}

MappedPoint Mesh::map(const Cell &cell, const Vec &reference) const {
  Vec in_patch;
  for (unsigned d = 0; d < dim; ++d)
    in_patch[d] = cell.lower[d] + cell.size[d] * reference[d];
  MappedPoint point = patches[cell.patch].map(dim, in_patch);
  for (unsigned d = 0; d < dim; ++d)
    point.tangents[d] = cell.size[d] * point.tangents[d];
  return point;
}

std::optional<Vec> Mesh::locate(const Cell &cell, const Vec &point) const {
  Vec reference;
  std::fill_n(reference.begin(), dim, 0.5);
  // A small cell near the origin still has the round-off of its whole patch.
  const auto &corners = patches[cell.patch].corners;
  const double reach = std::max({norm(point), norm(corners[0]), norm(corners[(1U << dim) - 1])});
  for (int iteration = 0; iteration < 40; ++iteration) {
    const auto [position, tangents] = map(cell, reference);
    double diameter = 0;
    for (unsigned d = 0; d < dim; ++d)
      diameter += norm(tangents[d]);
    if (norm(point - position) <= fuzz * (reach + diameter))
      return reference;
    if (tangents.determinant() == 0)
      break;
    const Vec step = tangents.dual().project(point - position);
    const Vec before = reference;
    for (unsigned d = 0; d < dim; ++d)
      reference[d] = std::clamp(reference[d] + step[d], 0.0, 1.0);
    if (reference == before)
      break;
  }
  return std::nullopt;
}

Sheets::Sheets(const Mesh &mesh) : of_cell(mesh.cells.size()) {
  boost::disjoint_sets_with_storage<> sets(mesh.cells.size() * mesh.dim);
  std::unordered_map<std::size_t, unsigned> first_user;
  for (unsigned c = 0; c < mesh.cells.size(); ++c)
    for (unsigned d = 0; d < mesh.dim; ++d)
      for (unsigned corner = 0; corner < 1U << mesh.dim; ++corner) {
        const auto &vertices = mesh.cells[c].vertices;
        const auto [low, high] = std::minmax(vertices[corner], vertices[corner ^ 1U << d]);
        const unsigned axis = c * mesh.dim + d;
        const std::size_t edge = std::size_t{low} * mesh.n_vertices + high;
        sets.union_set(first_user.try_emplace(edge, axis).first->second, axis);
      }
  std::unordered_map<unsigned, unsigned> numbers;
  for (unsigned c = 0; c < mesh.cells.size(); ++c)
    for (unsigned d = 0; d < mesh.dim; ++d)
      of_cell[c][d] =
          numbers.try_emplace(sets.find_set(c * mesh.dim + d), numbers.size()).first->second;
  count = numbers.size();
}

Mesh split_sheets(const Mesh &mesh, const Sheets &sheets, const std::vector<bool> &marked) {
  Mesh fine{mesh.dim, mesh.patches, {}, 0, mesh.fuzz, mesh.has_corner_patches};
  std::unordered_map<EntityKey, unsigned, EntityHash> names;
  for (unsigned c = 0; c < mesh.cells.size(); ++c) {
    const Cell &parent = mesh.cells[c];
    unsigned halved = 0;
    for (unsigned d = 0; d < mesh.dim; ++d)
      halved |= marked[sheets.of_cell[c][d]] ? 1U << d : 0;
    for (unsigned which = 0; which < 1U << mesh.dim; ++which) {
      if ((which & ~halved) != 0)
        continue;
      Cell child = parent;
      for (unsigned d = 0; d < mesh.dim; ++d)
        if ((halved >> d & 1) != 0) {
          const unsigned upper = which >> d & 1;
          const bool is_at_corner =
              mesh.has_corner_patches && parent.lower[d] == 0 && parent.size[d] < 0.3;
          const double first_part = (is_at_corner ? 0.2 : 0.5) * parent.size[d];
          child.size[d] = upper == 1 ? parent.size[d] - first_part : first_part;
          child.lower[d] += upper * first_part;
          child.walls[2 * d + 1 - upper] = no_wall;
        }
      for (unsigned corner = 0; corner < 1U << mesh.dim; ++corner) {
        std::array<unsigned, 3> place{};
        for (unsigned d = 0; d < mesh.dim; ++d)
          place[d] = (corner >> d & 1) + (((halved >> d & 1) != 0 ? which : corner) >> d & 1);
        child.vertices[corner] =
            names.try_emplace(entity_key(mesh.dim, parent, place), names.size()).first->second;
      }
      fine.cells.push_back(child);
    }
  }
  fine.n_vertices = names.size();
  return fine;
}

Mesh split_all_cells(const Mesh &mesh) {
  const Sheets sheets(mesh);
  return split_sheets(mesh, sheets, std::vector(sheets.count, true));
}

} // namespace rhoflow
