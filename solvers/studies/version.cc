#include "solvers/studies/version.h"

#include <boost/version.hpp>

#include <fmt/core.h>
#include <vtkVersionMacros.h>

namespace rhoflow {

std::string version() {
  return fmt::format("rhoflow {} (deal.II {}, Trilinos {}, Boost {}.{}, VTK {})", RHOFLOW_VERSION,
                     DEAL_II_VERSION, TRILINOS_VERSION, BOOST_VERSION / 100000,
                     BOOST_VERSION / 100 % 1000, VTK_VERSION);
}

} // namespace rhoflow
