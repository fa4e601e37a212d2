#include "solvers/io/gmsh_reader.h"

#include <gmsh.h>

#include <format>
#include <ranges>
#include <set>
#include <unordered_map>

namespace rhoflow {
namespace {

using Vertices = MeshedDomain::Vertices;
using Edges = std::vector<std::pair<unsigned, unsigned>>;

/// The edges, then the diagonals of faces, on which a second-order element's further nodes lie, in
/// Gmsh's order.
Edges edges_with_nodes(unsigned dimension, std::size_t n_corners) {
  if (dimension == 2)
    return n_corners == 3 ? Edges{{0, 1}, {1, 2}, {2, 0}} : Edges{{0, 1}, {1, 2}, {2, 3}, {3, 0}};
  if (n_corners == 4)
    return {{0, 1}, {1, 2}, {2, 0}, {3, 0}, {3, 2}, {3, 1}};
  return {{0, 1}, {0, 3}, {0, 4}, {1, 2}, {1, 5}, {2, 3}, {2, 6}, {3, 7}, {4, 5},
          {4, 7}, {5, 6}, {6, 7}, {0, 2}, {0, 5}, {0, 7}, {1, 6}, {2, 7}, {4, 6}};
}

class Reader {
public:
  Reader(unsigned dimension, bool has_switched_tags)
      : dimension(dimension), has_switched_tags(has_switched_tags) {
    std::vector<std::size_t> tags;
    std::vector<double> coordinates;
    std::vector<double> unused;
    gmsh::model::mesh::getNodes(tags, coordinates, unused, -1, -1, false, false);
    for (std::size_t i = 0; i < tags.size(); ++i)
      nodes[tags[i]] = {coordinates[3 * i], coordinates[3 * i + 1], coordinates[3 * i + 2]};
  }

  GmshMesh read() {
    for_each_element(3, -1, [&](auto...) {
      if (dimension == 2)
        throw std::runtime_error("the mesh has three dimensions, but there are two variables");
    });
    // Format 2.2 repeats an element for each of its physical groups, which may reverse it.
    std::set<Vertices> seen;
    for_each_element(dimension, -1, [&](std::span<const std::size_t> tags, std::size_t n_corners) {
      const Vertices corners = vertices(tags.first(n_corners));
      Vertices key = corners;
      std::ranges::sort(key);
      if (seen.insert(std::move(key)).second)
        add_cell(corners, tags.subspan(n_corners));
    });
    if (domain.cells.empty())
      throw std::runtime_error(std::format("the mesh has no cells of dimension {}; if it has "
                                           "physical groups, Gmsh saves only their elements",
                                           dimension));
    require_flat();
    read_boundaries();
    read_partitions();
    if (!has_switched_tags)
      read_wall_nodes();
    return std::move(mesh);
  }

private:
  unsigned dimension;
  bool has_switched_tags;
  std::unordered_map<std::size_t, std::array<double, 3>> nodes;
  std::unordered_map<std::size_t, unsigned> numbers;
  GmshMesh mesh;
  MeshedDomain &domain = mesh.domain;
  Interval heights = Interval::empty();

  static void
  for_each_element(unsigned dim, int entity,
                   const std::function<void(std::span<const std::size_t>, std::size_t)> &visit) {
    std::vector<int> types;
    std::vector<std::vector<std::size_t>> element_tags;
    std::vector<std::vector<std::size_t>> node_tags;
    gmsh::model::mesh::getElements(types, element_tags, node_tags, dim, entity);
    for (std::size_t k = 0; k < types.size(); ++k) {
      std::string name;
      std::vector<double> reference_nodes;
      int own_dim = 0;
      int order = 0;
      int n_nodes = 0;
      int n_corners = 0;
      gmsh::model::mesh::getElementProperties(types[k], name, own_dim, order, n_nodes,
                                              reference_nodes, n_corners);
      if (order > 2 || (n_corners != own_dim + 1 && n_corners != 1 << own_dim))
        throw std::runtime_error(
            std::format("it has elements of type '{}', but only triangles, quadrilaterals, "
                        "tetrahedra and hexahedra of first or second order are taken",
                        name));
      for (std::size_t first = 0; first < node_tags[k].size(); first += n_nodes)
        visit(std::span(node_tags[k]).subspan(first, n_nodes), n_corners);
    }
  }

  Point position(std::size_t tag) {
    const auto &coordinates = nodes.at(tag);
    if (!std::ranges::all_of(coordinates, [](double x) { return std::isfinite(x); }))
      throw std::runtime_error(std::format("node {} has a coordinate that is not a number", tag));
    heights.include(coordinates[2]);
    return {coordinates.begin(), coordinates.begin() + dimension};
  }

  Vertices vertices(std::span<const std::size_t> tags) {
    Vertices result;
    for (const std::size_t tag : tags) {
      const auto [entry, is_new] = numbers.try_emplace(tag, domain.vertices.size());
      if (is_new) {
        domain.vertices.push_back(position(tag));
        mesh.node_tags.push_back(tag);
      }
      result.push_back(entry->second);
    }
    return result;
  }

  void add_cell(const Vertices &corners, std::span<const std::size_t> further_tags) {
    domain.cells.push_back(corners);
    for (std::size_t k = 0; const auto &[a, b] : edges_with_nodes(dimension, corners.size()))
      if (k < further_tags.size())
        domain.midpoints[std::minmax(corners[a], corners[b])] = position(further_tags[k++]);
  }

  void require_flat() const {
    Interval across = Interval::empty();
    for (const Point &vertex : domain.vertices)
      across.include(vertex[0]);
    if (dimension == 2 && heights.width() > 1e-9 * across.width())
      throw std::runtime_error("a mesh for two variables must lie in a plane of constant z");
  }

  static std::vector<int> entities(int dim) {
    gmsh::vectorpair found;
    gmsh::model::getEntities(found, dim);
    return {std::from_range, std::views::values(found)};
  }

  /// The dimension and tag of the entity that this is a partition of, or else its own.
  static std::pair<int, int> whole_of(int dim, int entity) {
    std::pair<int, int> parent;
    gmsh::model::getParent(dim, entity, parent.first, parent.second);
    return parent.first < 0 ? std::pair(dim, entity) : parent;
  }

  /// The entities of each group of facets.
  std::map<int, std::vector<int>> boundary_groups() const {
    const int dim = dimension - 1;
    std::map<int, std::vector<int>> members;
    for (const int entity : entities(dim)) {
      // A face between partitions inherits the groups of the cells, whose tags mean other groups.
      const auto [whole_dim, whole] = whole_of(dim, entity);
      if (whole_dim != dim)
        continue;
      if (entity < 0)
        throw std::runtime_error(std::format("the tag {} is negative", entity));
      std::vector<int> groups{whole};
      if (!has_switched_tags)
        gmsh::model::getPhysicalGroupsForEntity(dim, whole, groups);
      for (const int group : groups)
        if (group != 0)
          members[std::abs(group)].push_back(entity);
    }
    return members;
  }

  /// Groups that have one name are one boundary.
  void read_boundaries() {
    const auto groups = boundary_groups();
    std::map<int, std::string> names;
    for (const int group : std::views::keys(groups))
      gmsh::model::getPhysicalName(dimension - 1, group, names[group]);
    for (const auto &[group, members] : groups) {
      std::string name = names[group];
      if (name.empty()) {
        name = std::to_string(group);
        if (std::ranges::contains(std::views::values(names), name))
          name.insert(0, "unnamed ");
      }
      auto boundary = std::ranges::find(domain.boundaries, name, &MeshedDomain::Boundary::name);
      if (boundary == domain.boundaries.end())
        boundary = domain.boundaries.insert(boundary, {name, {}});
      for (const int entity : members)
        for_each_element(dimension - 1, entity,
                         [&](std::span<const std::size_t> tags, std::size_t n_corners) {
                           boundary->facets.push_back(vertices(tags.first(n_corners)));
                         });
    }
  }

  void read_wall_nodes() {
    const int dim = dimension - 1;
    for (const int entity : entities(dim))
      if (const auto [whole_dim, whole] = whole_of(dim, entity); whole_dim == dim) {
        std::vector<std::size_t> tags;
        std::vector<double> coordinates, unused;
        gmsh::model::mesh::getNodes(tags, coordinates, unused, dim, entity, true, false);
        mesh.wall_nodes[whole].append_range(tags);
      }
  }

  void read_partitions() {
    for (const unsigned dim : {dimension - 1, dimension})
      for (const int entity : entities(dim)) {
        std::vector<int> partitions;
        gmsh::model::getPartitions(dim, entity, partitions);
        if (dim == dimension)
          mesh.partitions.insert_range(partitions);
        else if (partitions.size() > 1)
          mesh.neighbouring_partitions.insert_range(partitions);
      }
  }
};

/// This has a process to itself, so Gmsh's global state is never cleared.
GmshMesh read_mesh_file(const std::filesystem::path &path, unsigned dimension, bool is_format_2) {
  gmsh::initialize(0, nullptr, false);
  // Format 2 gives each element a group, but Gmsh keeps groups by entity, and converters put all
  // elements into one entity. With the two tags switched, each group is an entity.
  gmsh::option::setNumber("Mesh.SwitchElementTags", is_format_2 ? 1 : 0);
  gmsh::option::setNumber("Mesh.PartitionConvertMsh2", 0);
  const auto damage = [&](const std::string &cause) {
    const bool says_more = !cause.contains(path.string());
    return std::runtime_error("the file is damaged, and Gmsh cannot read it" +
                              (says_more ? ": " + cause : ""));
  };
  try {
    gmsh::merge(path.string());
  } catch (const std::string &cause) {
    throw damage(cause);
  } catch (const std::bad_alloc &) {
    throw damage("it counts more nodes or elements than fit in memory");
  } catch (const std::exception &error) {
    throw damage(error.what());
  }
  return Reader(dimension, is_format_2).read();
}

} // namespace

extern "C" const GmshModule rhoflow_gmsh_module{read_mesh_file};

} // namespace rhoflow
