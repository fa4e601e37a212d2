#pragma once

#include <algorithm>
#include <vector>

namespace rhoflow {

/// Picks a few of the increasing times that a solver shows, spread evenly over the output times.
class TimePicker {
public:
  TimePicker(const std::vector<double> &output_times, std::size_t most) {
    const std::size_t n = std::min(most, output_times.size());
    for (std::size_t i = 0; i < n; ++i)
      wanted.push_back(
          output_times[n == 1 ? output_times.size() - 1 : i * (output_times.size() - 1) / (n - 1)]);
  }

  /// A solver may skip an output time, whose place the next one then takes.
  bool takes(double time) {
    return std::erase_if(wanted, [&](double other) { return other <= time; }) > 0;
  }

private:
  std::vector<double> wanted;
};

} // namespace rhoflow
