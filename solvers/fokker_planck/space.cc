#include "solvers/fokker_planck/space.h"

#include "meshes/bisection.h"
#include "solvers/numerics/parallel.h"

#include <unordered_map>

namespace rhoflow::conforming {
namespace {

/// The nodes inside one vertex, edge, face or cell, in an order on which all its cells agree: from
/// its least vertex, first towards the least neighbour.
class EntityNodes {
public:
  EntityNodes(unsigned dim, unsigned degree, const Cell &cell, const std::array<unsigned, 3> &place)
      : degree(degree) {
    unsigned origin = 0;
    for (unsigned d = 0, stride = 1; d < dim; ++d, stride *= degree + 1)
      if (place[d] == 1) {
        spans.push_back({d, static_cast<int>(stride)});
        first += stride;
      } else if (place[d] == 2) {
        origin |= 1U << d;
        first += degree * stride;
      }
    if (spans.size() == dim)
      return;
    const unsigned lowest = origin;
    for (unsigned choice = 0; choice < 1U << spans.size(); ++choice) {
      unsigned corner = lowest;
      for (unsigned k = 0; k < spans.size(); ++k)
        corner |= (choice >> k & 1) << spans[k].axis;
      if (cell.vertices[corner] < cell.vertices[origin])
        origin = corner;
    }
    for (Span &span : spans)
      if ((origin >> span.axis & 1) != 0) {
        first += span.stride * (static_cast<int>(degree) - 2);
        span.stride = -span.stride;
      }
    std::ranges::sort(spans, {},
                      [&](const Span &s) { return cell.vertices[origin ^ 1U << s.axis]; });
  }

  unsigned size() const { return integer_power(degree - 1, spans.size()); }

  /// The point of the cell that is the entity's node number `index`.
  unsigned operator[](unsigned index) const {
    int local = first;
    for (const Span &span : spans) {
      local += span.stride * static_cast<int>(index % (degree - 1));
      index /= degree - 1;
    }
    return local;
  }

private:
  struct Span {
    unsigned axis;
    int stride;
  };
  unsigned degree;
  int first = 0;
  std::vector<Span> spans;
};

} // namespace

MappedLattice::MappedLattice(const Mesh &mesh, const Cell &cell,
                             std::array<std::vector<double>, 3> coordinates) {
  const unsigned dim = mesh.dim;
  const MappedPoint centre = mesh.map(cell, {0.5, 0.5, 0.5});
  const Triad gradients = centre.tangents.dual();
  Vec reach;
  for (unsigned i = 0; i < dim; ++i)
    reach[i] = std::abs(centre.position[i]) + std::abs(centre.tangents[0][i]) +
               std::abs(centre.tangents[1][i]) * (dim > 1) + std::abs(centre.tangents[2][i]);
  for (unsigned d = 0; d < dim; ++d) {
    const Vec slope{std::abs(gradients[d][0]), std::abs(gradients[d][1]),
                    std::abs(gradients[d][2])};
    const double margin = std::min(4 * mesh.fuzz * dot(slope, reach), 0.1);
    for (double &coordinate : coordinates[d])
      coordinate = std::clamp(coordinate, margin, 1 - margin);
  }
  std::fill(coordinates.begin() + dim, coordinates.end(), std::vector{0.5});

  const std::size_t n_points =
      coordinates[0].size() * coordinates[1].size() * coordinates[2].size();
  points.assign(dim, std::vector<double>(n_points));
  const bool is_affine = mesh.patches[cell.patch].is_affine(dim);
  tangents.assign(is_affine ? 1 : n_points, centre.tangents);
  std::size_t index = 0;
  for (const double z : coordinates[2])
    for (const double y : coordinates[1]) {
      const Vec middle = centre.position + centre.tangents.combine({0, y - 0.5, z - 0.5});
      for (const double x : coordinates[0]) {
        Vec position = middle + (x - 0.5) * centre.tangents[0];
        if (!is_affine) {
          const MappedPoint mapped = mesh.map(cell, {x, y, z});
          position = mapped.position;
          tangents[index] = mapped.tangents;
        }
        for (unsigned d = 0; d < dim; ++d)
          points[d][index] = position[d];
        ++index;
      }
    }
}

Space::Space(Mesh any_mesh, unsigned degree, const Team &ranks)
    : mesh(std::move(any_mesh)), basis(&lobatto_basis(degree)), dim(mesh.dim),
      n_local(integer_power(degree + 1, dim)), team(&ranks) {
  const auto parts = partition(mesh, team->size);
  cell_numbers = parts[team->rank];
  if (!team->is_alone()) {
    whole = std::make_shared<const Mesh>(std::move(mesh));
    mesh = part_of(*whole, cell_numbers);
  }
  number_nodes(parts);
  points.assign(dim, std::vector<double>(n_points()));
  weights.resize(n_points());
  cell_tangents.resize(n_cells());
  update_geometry();
}

/// A node belongs to the first rank that has it.
void Space::number_nodes(const std::vector<std::vector<unsigned>> &parts) {
  node_of.resize(n_cells() * n_local);
  std::unordered_map<EntityKey, unsigned, EntityHash> first_node;
  std::size_t n_named = 0;
  std::size_t first_owned = 0;
  for (unsigned rank = 0; rank <= team->rank; ++rank) {
    first_owned = n_named;
    for (std::size_t c = 0; c < parts[rank].size(); ++c)
      for (unsigned entity = 0; entity < integer_power(3, dim); ++entity) {
        const Cell &cell = whole_mesh().cells[parts[rank][c]];
        const auto place = lattice_place(entity, 3);
        const EntityNodes nodes(dim, basis->degree, cell, place);
        if (nodes.size() == 0)
          continue;
        const auto [entry, is_new] = first_node.try_emplace(entity_key(dim, cell, place), n_named);
        n_named += is_new ? nodes.size() : 0;
        for (unsigned k = 0, size = rank == team->rank ? nodes.size() : 0; k < size; ++k)
          node_of[c * n_local + nodes[k]] = entry->second + k;
      }
  }
  n_nodes = n_owned = n_named - first_owned;
  n_whole_nodes = team->sum(n_owned);
  link_ranks(first_owned);
}

/// Turns the names in `node_of` into this rank's numbers.
void Space::link_ranks(std::size_t first_owned) {
  if (team->is_alone()) {
    halo = std::make_shared<Halo>();
    return;
  }
  std::vector<std::size_t> ghosts;
  std::ranges::copy_if(node_of, std::back_inserter(ghosts),
                       [&](unsigned name) { return name < first_owned; });
  std::ranges::sort(ghosts);
  ghosts.erase(std::unique(ghosts.begin(), ghosts.end()), ghosts.end());
  for (unsigned &node : node_of)
    node = node >= first_owned
               ? node - first_owned
               : n_owned + (std::ranges::lower_bound(ghosts, node) - ghosts.begin());
  n_nodes += ghosts.size();
  halo = team->halo(n_owned, ghosts, 1);

  std::vector<double> n_ranks(n_nodes, 1);
  assemble(n_ranks.data());
  for (unsigned node = 0; node < n_nodes; ++node)
    if (n_ranks[node] > 1) {
      shared_nodes.push_back(node);
      node_names.push_back(node < n_owned ? first_owned + node : ghosts[node - n_owned]);
    }
}

void Space::assemble(double *values) const {
  halo->add_to_owners(values, values + n_owned);
  update_ghosts(values);
}

void Space::update_geometry() {
  const std::vector<double> reference_weights = basis->lattice_weights(dim);
  for_each_cell([&](std::size_t c) {
    MappedLattice lattice(mesh, mesh.cells[c], {basis->nodes, basis->nodes, basis->nodes});
    for (unsigned d = 0; d < dim; ++d)
      std::ranges::copy(lattice.points[d], &points[d][c * n_local]);
    double volume = 0;
    for (unsigned q = 0; q < n_local; ++q) {
      if (q < lattice.tangents.size())
        volume = std::abs(lattice.tangents[q].determinant());
      weights[c * n_local + q] = reference_weights[q] * volume;
    }
    cell_tangents[c] = std::move(lattice.tangents);
  });
}

Line Space::line(unsigned axis, unsigned index) const {
  const unsigned stride = integer_power(basis->size(), axis);
  return {index % stride + index / stride * stride * basis->size(), stride};
}

Vec Space::position(std::size_t point) const {
  Vec x;
  for (unsigned d = 0; d < dim; ++d)
    x[d] = points[d][point];
  return x;
}

std::vector<FacePoint> Space::face_points(std::size_t cell, unsigned face) const {
  const unsigned axis = face / 2;
  const bool is_upper = face % 2 == 1;
  std::vector<FacePoint> found;
  for (unsigned index = 0; index < n_lines(); ++index) {
    const unsigned local = line(axis, index)[is_upper ? basis->degree : 0];
    const std::size_t point = cell * n_local + local;
    const double weight = (is_upper ? 1 : -1) * weights[point] / basis->weights[0];
    found.push_back({point, weight * tangents(cell, local).dual()[axis]});
  }
  return found;
}

void Space::for_each_wall_face(const std::function<void(std::size_t, unsigned, int)> &visit) const {
  for (std::size_t c = 0; c < n_cells(); ++c)
    for (unsigned face = 0; face < 2 * dim; ++face)
      if (mesh.cells[c].walls[face] != no_wall)
        visit(c, face, mesh.cells[c].walls[face]);
}

void Space::for_each_cell(const std::function<void(std::size_t)> &visit) const {
  for_each_chunk(n_cells(), 1 + 2048 / n_local, [&](const Chunk &chunk) {
    for (std::size_t c = chunk.first; c < chunk.first + chunk.size; ++c)
      visit(c);
  });
}

std::optional<Location> locate(const Mesh &mesh, const Point &point) {
  const Vec x(point);
  for (std::size_t c = 0; c < mesh.cells.size(); ++c) {
    const auto &corners = mesh.patches[mesh.cells[c].patch].corners;
    double radius = 0;
    for (unsigned corner = 1; corner < 1U << mesh.dim; ++corner)
      radius = std::max(radius, norm(corners[corner] - corners[0]));
    if (norm(x - corners[0]) <= 1.2 * radius)
      if (const auto reference = mesh.locate(mesh.cells[c], x))
        return Location{c, *reference};
  }
  return std::nullopt;
}

std::vector<std::optional<Location>> locate(const Space &space, std::span<const Point> points) {
  std::vector<std::optional<Location>> found(points.size());
  std::vector<double> claims(points.size()); // The first cell of the whole mesh wins.
  for_each_chunk(points.size(), 16, [&](const Chunk &chunk) {
    for (std::size_t k = chunk.first; k < chunk.first + chunk.size; ++k) {
      found[k] = locate(space.mesh, points[k]);
      claims[k] = found[k] ? -1.0 * space.cell_numbers[found[k]->cell] : -infinity;
    }
  });
  std::vector<double> best = claims;
  space.team->reduce(best, Team::Reduction::max);
  for (std::size_t k = 0; k < points.size(); ++k)
    if (claims[k] < best[k])
      found[k].reset();
  return found;
}

std::vector<double> shape_values(const Space &space, const Vec &reference) {
  std::vector<LineMatrix> factors;
  factors.reserve(space.dim);
  for (unsigned d = 0; d < space.dim; ++d)
    factors.push_back(space.basis->values_at(std::span(&reference[d], 1)).transposed());
  return transform(factors, std::array{1.0});
}

} // namespace rhoflow::conforming
