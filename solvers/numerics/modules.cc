#include "solvers/numerics/modules.h"

#include <dlfcn.h>
#include <stdexcept>

namespace rhoflow {

const void *module_symbol(const std::string &module, const std::string &symbol) {
  // The program's run path leads to the modules. MPI's own plug-ins need its symbols to be global.
  void *const library = dlopen(("librhoflow_" + module + ".so").c_str(), RTLD_LAZY | RTLD_GLOBAL);
  const void *const found = library ? dlsym(library, symbol.c_str()) : nullptr;
  if (!found)
    throw std::runtime_error(std::string("cannot load a part of rhoflow: ") + dlerror());
  return found;
}

const DealIIModule &deal_ii_module() {
  static const void *const module = module_symbol("deal_ii", "rhoflow_deal_ii_module");
  return *static_cast<const DealIIModule *>(module);
}

} // namespace rhoflow
