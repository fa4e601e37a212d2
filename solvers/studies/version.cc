#include "solvers/studies/version.h"

#include <boost/version.hpp>

#include <vtkVersionMacros.h>

#include <format>

namespace rhoflow {

std::string version() {
  return std::format("rhoflow {} (deal.II {}, Trilinos {}, Boost {}.{}, VTK {})", RHOFLOW_VERSION,
                     DEAL_II_VERSION, TRILINOS_VERSION, BOOST_VERSION / 100000,
                     BOOST_VERSION / 100 % 1000, VTK_VERSION);
}

} // namespace rhoflow
