#include "solvers/io/gmsh_reader.h"

#include "meshes/seams.h"
#include "solvers/io/child_process.h"
#include "solvers/io/msh_sections.h"
#include "solvers/io/text.h"
#include "solvers/numerics/modules.h"
#include "solvers/problem/input_error.h"

#include <cereal/archives/binary.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>

#include <format>
#include <sstream>
#include <unordered_map>

namespace rhoflow {
namespace {

template <class Archive>
void transfer_mesh(Archive archive, GmshMesh &mesh) {
  MeshedDomain &domain = mesh.domain;
  std::size_t n_boundaries = domain.boundaries.size();
  archive(domain.vertices, domain.cells, domain.midpoints, n_boundaries, mesh.node_tags,
          mesh.wall_nodes, mesh.partitions, mesh.neighbouring_partitions);
  domain.boundaries.resize(n_boundaries);
  for (MeshedDomain::Boundary &boundary : domain.boundaries)
    archive(boundary.name, boundary.facets);
}

/// Gmsh trusts the counts in a file, and corrupts its heap if they are wrong, so it gets a process
/// of its own. It gets a copy without a name, or it would choose a format by the extension, and run
/// the script NAME.opt.
GmshMesh parse_mesh(const MshSections &sections, const GmshModule &gmsh, unsigned dimension) {
  const MemoryFile copy;
  write_text_file(copy.path(), sections.mesh);
  const auto answer = run_in_child_process([&] {
    GmshMesh mesh = gmsh.read(copy.path(), dimension, sections.version < 3);
    std::ostringstream bytes;
    transfer_mesh(cereal::BinaryOutputArchive(bytes), mesh);
    return std::move(bytes).str();
  });
  if (!answer)
    throw std::runtime_error("the file is damaged, and Gmsh cannot read it");
  GmshMesh mesh;
  std::istringstream bytes(*answer);
  transfer_mesh(cereal::BinaryInputArchive(bytes), mesh);
  return mesh;
}

/// Gmsh writes no partitions for a mesh that has only one. A partition may be empty.
void require_all_partitions(const GmshMesh &mesh, std::optional<std::size_t> n_partitions) {
  if ((mesh.partitions.size() == 1 && n_partitions != 1U) ||
      !std::ranges::includes(mesh.partitions, mesh.neighbouring_partitions))
    throw std::runtime_error(
        std::format("this is only a piece of a split mesh, with partition {:n}{}; save the whole "
                    "mesh as one file, without Mesh.PartitionSplitMeshFiles or -part_split",
                    mesh.partitions, n_partitions ? std::format(" of {}", *n_partitions) : ""));
}

/// Nodes that are no corners of cells, such as the middles of edges, are left out.
std::vector<PeriodicLink> between_vertices(std::vector<PeriodicLink> links, const GmshMesh &mesh) {
  std::unordered_map<std::size_t, std::size_t> numbers;
  for (const std::size_t tag : mesh.node_tags)
    numbers.emplace(tag, numbers.size());
  for (PeriodicLink &link : links) {
    if (const auto wall = mesh.wall_nodes.find(link.entity);
        wall != mesh.wall_nodes.end() &&
        std::cmp_equal(link.dim + 1, mesh.domain.vertices[0].size()))
      link.nodes = wall->second;
    std::erase_if(link.nodes, [&](std::size_t tag) { return !numbers.contains(tag); });
    for (std::size_t &node : link.nodes)
      node = numbers.at(node);
    std::erase_if(link.twins, [&](const auto &tags) {
      return !numbers.contains(tags.first) || !numbers.contains(tags.second);
    });
    for (auto &[node, master] : link.twins)
      std::tie(node, master) = std::pair(numbers.at(node), numbers.at(master));
  }
  return links;
}

} // namespace

MeshedDomain read_gmsh(const std::filesystem::path &path, unsigned dimension, Notes *notes) {
  if (dimension == 1)
    throw InputError(keys::mesh_file,
                     "a mesh file needs two or three variables; in one, give the corners");
  const auto &gmsh = *static_cast<const GmshModule *>(module_symbol("gmsh", "rhoflow_gmsh_module"));
  try {
    const MshSections sections = read_msh_sections(read_file(path));
    GmshMesh mesh = parse_mesh(sections, gmsh, dimension);
    mesh.partitions.insert_range(sections.partitions);
    require_all_partitions(mesh, sections.n_partitions);
    const std::size_t n_ignored = add_seams(mesh.domain, between_vertices(sections.links, mesh));
    if (n_ignored > 0 || (!sections.links.empty() && mesh.domain.seams.empty()))
      add_note(notes, std::format("{}: $Periodic is left out where it pairs no walls of the domain",
                                  path.string()));
    return std::move(mesh.domain);
  } catch (const InputError &error) {
    throw InputError(keys::mesh_file, error.what());
  } catch (const std::system_error &) {
    throw;
  } catch (const std::runtime_error &error) {
    throw InputError(keys::mesh_file, std::format("{}: {}", path.string(), error.what()));
  }
}

} // namespace rhoflow
