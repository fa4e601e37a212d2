#include "solvers/particles/batch_source.h"

#include <numbers>
#include <numeric>

namespace rhoflow {
namespace {

constexpr std::size_t points_per_panel = 4;

struct LineRule {
  std::vector<double> nodes;
  std::vector<double> weights;
};

/// Panels end at quantiles of the draws, which crowd towards the tails.
LineRule gauss_panels(std::vector<double> draws, Interval hull, std::size_t n_panels) {
  std::ranges::sort(draws);
  const Interval seen{draws.front(), draws.back()};
  const Interval range{std::max(hull.lower, seen.at(-0.3)), std::min(hull.upper, seen.at(1.3))};
  const auto edge = [&](std::size_t i) {
    const double even = 1.0 * i / n_panels;
    const double crowded = (1 - std::cos(std::numbers::pi * even)) / 2;
    const double quantile = draws[static_cast<std::size_t>(crowded * (draws.size() - 1))];
    return i == 0 || i == n_panels ? range.at(even) : (quantile + seen.at(even)) / 2;
  };
  LineRule rule;
  for (std::size_t i = 0; i < n_panels; ++i)
    for (const double which : {-1.0, 1.0})
      for (const double side : {-1.0, 1.0}) {
        const Interval panel{edge(i), edge(i + 1)};
        const double node = std::sqrt((3 + which * 2 * std::sqrt(1.2)) / 7);
        rule.nodes.push_back(panel.at((1 + side * node) / 2));
        rule.weights.push_back(panel.width() * (18 - which * std::sqrt(30.0)));
      }
  return rule;
}

} // namespace

BatchSource::BatchSource(const MeanFieldProblem &problem)
    : data(std::get_if<DataSet>(&problem.task)) {
  if (data) {
    row_order.resize(data->targets.size());
    std::ranges::iota(row_order, 0);
    std::ranges::sort(row_order, {}, [&](std::size_t row) { return data->inputs[0][row]; });
    return;
  }
  const auto &task = std::get<TargetFunction>(problem.task);
  sampler.emplace(task.density, task.box);
  target.emplace(task.target);
  density.emplace(task.density);
}

Batch BatchSource::rows(const std::vector<std::size_t> &chosen) const {
  Batch batch{Columns(data->inputs.size()), {}, std::vector(chosen.size(), 1.0 / chosen.size())};
  for (const std::size_t row : chosen) {
    for (std::size_t k = 0; k < batch.inputs.size(); ++k)
      batch.inputs[k].push_back(data->inputs[k][row]);
    batch.targets.push_back(data->targets[row]);
  }
  return batch;
}

Batch BatchSource::with_targets(Columns inputs, std::vector<double> weights) const {
  const double total = std::reduce(weights.begin(), weights.end());
  for (double &weight : weights)
    weight /= total;
  auto targets = (*target)(std::vector<Argument>(inputs.begin(), inputs.end()), weights.size());
  return {std::move(inputs), std::move(targets), std::move(weights)};
}

Batch BatchSource::independent(const RandomStream &random, std::size_t size) const {
  if (!data)
    return with_targets(sampler->draw(random, size), std::vector(size, 1.0));
  std::vector<double> places(size);
  random.uniform(0, places);
  std::vector<std::size_t> chosen(size);
  for (std::size_t i = 0; i < size; ++i)
    chosen[i] = static_cast<std::size_t>(places[i] * row_order.size());
  return rows(chosen);
}

Batch BatchSource::spread(const RandomStream &random, std::size_t size) const {
  if (is_exact(size))
    return rows(row_order);
  if (data) {
    std::vector<double> places(size);
    random.uniform(0, places);
    std::vector<std::size_t> chosen(size);
    for (std::size_t i = 0; i < size; ++i)
      chosen[i] = row_order[static_cast<std::size_t>((i + places[i]) / size * row_order.size())];
    return rows(chosen);
  }
  const std::size_t n_inputs = sampler->hull().size();
  if (n_inputs > 2)
    return independent(random, size);

  const Columns draws = sampler->draw(random, 1024);
  const auto n_panels =
      static_cast<std::size_t>(std::ceil(std::pow(size, 1.0 / n_inputs) / points_per_panel));
  const LineRule first = gauss_panels(draws[0], sampler->hull()[0], n_panels);
  const LineRule second =
      n_inputs == 2 ? gauss_panels(draws[1], sampler->hull()[1], n_panels) : LineRule{{0}, {1}};
  Columns inputs(2);
  for (const double node : second.nodes) {
    inputs[0].insert(inputs[0].end(), first.nodes.begin(), first.nodes.end());
    inputs[1].insert(inputs[1].end(), first.nodes.size(), node);
  }
  auto weights = (*density)(std::array<Argument, 2>{inputs[0], inputs[1]}, inputs[0].size());
  for (std::size_t i = 0; i < weights.size(); ++i)
    weights[i] *= first.weights[i % first.nodes.size()] * second.weights[i / first.nodes.size()];
  inputs.resize(n_inputs);
  return with_targets(std::move(inputs), std::move(weights));
}

} // namespace rhoflow
