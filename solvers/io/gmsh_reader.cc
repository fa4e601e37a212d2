#include "solvers/io/gmsh_reader.h"

#include "solvers/numerics/modules.h"
#include "solvers/problem/input_error.h"

#include <fmt/core.h>

#include <fstream>

namespace rhoflow {

MeshedDomain read_gmsh(const std::filesystem::path &path, unsigned dimension) {
  const auto refusal = [&](const std::string &cause) {
    return InputError(keys::mesh_file, fmt::format("{}: {}", path.string(), cause));
  };
  if (dimension == 1)
    throw refusal("a mesh file needs two or three variables; in one, give the corners");
  std::ifstream file(path, std::ios::binary);
  if (!file)
    throw refusal("cannot open the file");
  // Gmsh would run any other text as a script, and may crash on a file that ends early.
  const std::string content(std::istreambuf_iterator<char>(file), {});
  if (!content.starts_with("$MeshFormat"))
    throw refusal("this is not a Gmsh mesh, which starts with $MeshFormat");
  if (content.find("$EndElements") == std::string::npos)
    throw refusal("the file ends before its elements do");

  const auto &gmsh = *static_cast<const GmshModule *>(module_symbol("gmsh", "rhoflow_gmsh_module"));
  try {
    return gmsh.read(path, dimension);
  } catch (const std::exception &error) {
    throw refusal(error.what());
  }
}

} // namespace rhoflow
