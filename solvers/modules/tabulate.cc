// Writes the definitions for solvers/numerics/element_tables.h to the file that it is given.

#include "solvers/numerics/element_tables.h"

#include <deal.II/base/polynomial.h>
#include <deal.II/base/quadrature_lib.h>
#include <deal.II/base/time_stepping.h>
#include <deal.II/lac/vector.h>

#include <fstream>

namespace {

void write_return(std::ostream &out, const std::vector<std::vector<double>> &arrays) {
  std::string names;
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    out << "    static constexpr double array" << k << "[]{";
    for (const double value : arrays[k])
      out << value << ", ";
    out << "};\n";
    names += "array" + std::to_string(k) + ", ";
  }
  out << "    return {" << names << "};\n";
}

template <class Rule>
void write_elements(std::ostream &out, const std::string &name) {
  out << "ElementTable " << name << "(unsigned degree) {\n";
  for (unsigned degree = 1; degree <= rhoflow::max_tabulated_degree; ++degree) {
    const Rule rule(degree + 1);
    const auto basis = dealii::Polynomials::generate_complete_Lagrange_basis(rule.get_points());
    std::vector<double> nodes;
    std::vector<double> slopes;
    std::vector<double> value_and_slope(2);
    for (const dealii::Point<1> &node : rule.get_points()) {
      nodes.push_back(node[0]);
      for (const auto &polynomial : basis) {
        polynomial.value(node[0], value_and_slope);
        slopes.push_back(value_and_slope[1]);
      }
    }
    out << "  if (degree == " << degree << ") {\n";
    write_return(out, {nodes, rule.get_weights(), slopes});
    out << "  }\n";
  }
  out << "  throw std::out_of_range(\"no element of this degree\");\n}\n";
}

} // namespace

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): it then stops the build
  std::ofstream out(argv[argc - 1]);
  out << std::hexfloat << "#include \"solvers/numerics/element_tables.h\"\n"
      << "#include <stdexcept>\nnamespace rhoflow {\n";
  write_elements<dealii::QGauss<1>>(out, "gauss_element");
  write_elements<dealii::QGaussLobatto<1>>(out, "lobatto_element");

  std::vector<double> next_shares;
  std::vector<double> total_shares;
  std::vector<double> stage_times;
  dealii::TimeStepping::LowStorageRungeKutta<dealii::Vector<double>>(
      dealii::TimeStepping::LOW_STORAGE_RK_STAGE5_ORDER4)
      .get_coefficients(next_shares, total_shares, stage_times);
  out << "LowStorageTable low_storage_method() {\n";
  write_return(out, {next_shares, total_shares});
  out << "}\n}\n" << std::flush;
  return out ? 0 : 1;
}
