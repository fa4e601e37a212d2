#include "solvers/io/msh_sections.h"
#include "tests/fuzz/fuzz_target.h"

namespace rhoflow::testing {

void try_input(const std::string &bytes) {
  const MshSections sections = read_msh_sections(bytes);
  require(sections.mesh.starts_with("$MeshFormat"), "Gmsh never gets a script");
  require(sections.mesh.size() <= bytes.size() + 1, "nothing is added but a last line end");
  std::size_t n_twins = 0;
  for (const PeriodicLink &link : sections.links)
    n_twins += link.twins.size();
  require(sections.links.size() + n_twins < bytes.size(), "counts in the file are not trusted");
}

} // namespace rhoflow::testing
