#include "solvers/io/gmsh_reader.h"

#include "solvers/io/child_process.h"
#include "solvers/io/text.h"
#include "solvers/numerics/modules.h"
#include "solvers/problem/input_error.h"

#include <cereal/archives/binary.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>

#include <format>
#include <sstream>

namespace rhoflow {
namespace {

template <class Archive>
void transfer_mesh(Archive archive, MeshedDomain &domain) {
  std::size_t n_boundaries = domain.boundaries.size();
  archive(domain.vertices, domain.cells, domain.midpoints, n_boundaries);
  domain.boundaries.resize(n_boundaries);
  for (MeshedDomain::Boundary &boundary : domain.boundaries)
    archive(boundary.name, boundary.facets);
}

/// Gmsh trusts the counts in a file, and corrupts its heap if they are wrong, so it gets a process
/// of its own. It gets a copy without a name, or it would choose a format by the extension, and run
/// the script NAME.opt.
MeshedDomain parse_mesh(std::string_view content, const GmshModule &gmsh, unsigned dimension) {
  // Gmsh would run any other text as a script.
  if (!content.starts_with("$MeshFormat"))
    throw std::runtime_error("this is not a Gmsh mesh, which starts with $MeshFormat");
  if (!content.contains("$EndElements"))
    throw std::runtime_error("the file ends before its elements do");
  const MemoryFile copy;
  write_text_file(copy.path(), content);
  const auto answer = run_in_child_process([&] {
    MeshedDomain domain = gmsh.read(copy.path(), dimension);
    std::ostringstream bytes;
    transfer_mesh(cereal::BinaryOutputArchive(bytes), domain);
    return std::move(bytes).str();
  });
  if (!answer)
    throw std::runtime_error("the file is damaged, and Gmsh cannot read it");
  MeshedDomain domain;
  std::istringstream bytes(*answer);
  transfer_mesh(cereal::BinaryInputArchive(bytes), domain);
  return domain;
}

} // namespace

MeshedDomain read_gmsh(const std::filesystem::path &path, unsigned dimension) {
  if (dimension == 1)
    throw InputError(keys::mesh_file,
                     "a mesh file needs two or three variables; in one, give the corners");
  const auto &gmsh = *static_cast<const GmshModule *>(module_symbol("gmsh", "rhoflow_gmsh_module"));
  try {
    return parse_mesh(without_byte_order_mark(read_file(path)), gmsh, dimension);
  } catch (const InputError &error) {
    throw InputError(keys::mesh_file, error.what());
  } catch (const std::system_error &) {
    throw;
  } catch (const std::runtime_error &error) {
    throw InputError(keys::mesh_file, std::format("{}: {}", path.string(), error.what()));
  }
}

} // namespace rhoflow
