// The mean time to climb from a well of f = ||x| - 1| to its cusp, beside the closed form.
#include <rhoflow.h>

#include <cmath>
#include <iomanip>
#include <iostream>

int main() try {
  rhoflow::Problem problem;
  problem.set("Problem", "fokker-planck")
      .set("Output times", "inf")
      .set("Tolerance", 1e-8)
      .set("Domain/Variables", "x")
      .set("Domain/Upper corner", 0)
      .set("Domain/Absorbing", "x upper")
      .set("Dynamics/Potential", "abs(abs(x) - 1)")
      .set("Initial density/Point", -1)
      .set("Particles/Count", 0);

  bool all_agree = true;
  for (const double sigma : {1.0, 0.5, 0.25, 0.125}) {
    const rhoflow::Answer answer = problem.set("Dynamics/Temperature", sigma).solve();
    const rhoflow::Result &time = answer.at("mean_exit_time", INFINITY);
    const double exact = 2 * sigma * std::expm1(1 / sigma) - 1;
    std::cout << std::setprecision(12) << "sigma = " << sigma << ": " << time.value << " (exact "
              << exact << "), error " << std::setprecision(2) << time.error << '\n';
    all_agree = all_agree && answer.is_trusted && std::abs(time.value - exact) <= time.error;
  }
  return all_agree ? 0 : 1;
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 2;
}
