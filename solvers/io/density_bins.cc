#include "solvers/io/density_bins.h"

#include "solvers/io/lagrange_basis.h"

#include <map>
#include <numeric>

namespace rhoflow {
namespace {

const std::vector<double> *scalar_field(const Frame &frame, std::string_view name) {
  const auto field = std::ranges::find(frame.fields, name, &Field::name);
  return field == frame.fields.end() ? nullptr : &field->components.front();
}

std::vector<double> cloud_weights(const Frame &frame) {
  for (const std::string_view name : {"mass", "survival"})
    if (const auto *weights = scalar_field(frame, name))
      return *weights;
  return std::vector(std::get<PointCloud>(frame.geometry).points[0].size(), 1.0);
}

/// Around the points whose values are not negligible, with a margin where there is room for one.
Box box_of_bulk(const Columns &points, const std::vector<double> &values, const Team &team) {
  const double least = 2e-3 * team.max(values.empty() ? 0 : std::ranges::max(values));
  Box box;
  for (const auto &coordinates : points) {
    Interval all = Interval::empty();
    Interval bulk = Interval::empty();
    for (std::size_t i = 0; i < values.size(); ++i) {
      all.include(coordinates[i]);
      if (values[i] > least)
        bulk.include(coordinates[i]);
    }
    for (Interval *range : {&all, &bulk})
      *range = {team.min(range->lower), team.max(range->upper)};
    if (!(least > 0 && bulk.is_bounded()))
      return {};
    if (bulk.width() > 0)
      box.push_back({std::max(all.lower, bulk.at(-0.1)), std::min(all.upper, bulk.at(1.1))});
    else
      box.push_back(all.width() > 0 ? all : Interval{all.lower - 1, all.lower + 1});
  }
  return box;
}

/// A cloud of few points, or of a few heavy ones, fills only a few bins evenly.
unsigned n_nodes_for_cloud(const std::vector<double> &weights, unsigned dim) {
  const double total = std::reduce(weights.begin(), weights.end());
  const double n_effective =
      total * total / std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0);
  return std::clamp(std::pow(n_effective, 1.0 / dim) / 2, 6.0, 40.0);
}

/// The place of node `index` along each axis.
std::array<unsigned, 3> node_place(const UniformGrid &grid, std::size_t index) {
  std::array<unsigned, 3> place{};
  for (std::size_t d = 0; d < grid.n_points.size(); index /= grid.n_points[d++])
    place[d] = index % grid.n_points[d];
  return place;
}

} // namespace

Box pictured_box(const Frame &frame, const Team &team) {
  if (const auto *cloud = std::get_if<PointCloud>(&frame.geometry))
    return box_of_bulk(cloud->points, cloud_weights(frame), team);
  const auto *density = scalar_field(frame, "density");
  if (const auto *cells = std::get_if<LagrangeCells>(&frame.geometry))
    return density ? box_of_bulk(cells->points, *density, team) : Box();
  return density ? std::get<UniformGrid>(frame.geometry).box : Box();
}

DensityBins::DensityBins(const Frame &frame, const Box &box) : grid{box, {}} {
  const bool is_cloud = std::holds_alternative<PointCloud>(frame.geometry);
  const auto *source = std::get_if<UniformGrid>(&frame.geometry);
  const unsigned n =
      is_cloud ? n_nodes_for_cloud(cloud_weights(frame), box.size())
               : std::array{300U, source ? 160U : 72U, source ? 64U : 32U}[box.size() - 1];
  for (std::size_t d = 0; d < box.size(); ++d)
    grid.n_points.push_back(source ? std::min(n, source->n_points[d]) : n);
  mass.resize(std::reduce(grid.n_points.begin(), grid.n_points.end(), 1U, std::multiplies()));
  volume.resize(is_cloud ? 0 : mass.size());
  std::visit([&](const auto &geometry) { add(frame, geometry); }, frame.geometry);
}

void DensityBins::deposit(const Vec &point, double own_mass, double own_volume) {
  std::array<std::size_t, 8> nodes{};
  std::array<double, 8> shares{1};
  std::size_t n = 1;
  for (std::size_t d = 0, stride = 1; d < grid.box.size(); stride *= grid.n_points[d++], n *= 2) {
    const double place = (point[d] - grid.box[d].lower) / spacing(d);
    if (!(place > -1e-6 && place < grid.n_points[d] - 1 + 1e-6))
      return;
    const unsigned below = std::min<unsigned>(std::max(place, 0.0), grid.n_points[d] - 2);
    for (std::size_t k = 0; k < n; ++k) {
      nodes[k] += below * stride;
      nodes[k + n] = nodes[k] + stride;
      shares[k + n] = shares[k] * (place - below);
      shares[k] -= shares[k + n];
    }
  }
  for (std::size_t k = 0; k < n; ++k) {
    mass[nodes[k]] += shares[k] * own_mass;
    if (!volume.empty())
      volume[nodes[k]] += shares[k] * own_volume;
  }
}

void DensityBins::add(const Frame &frame, const UniformGrid &source) {
  const auto &density = *scalar_field(frame, "density");
  for (std::size_t i = 0; i < density.size(); ++i) {
    const auto place = node_place(source, i);
    Vec point;
    double size = 1;
    for (std::size_t d = 0; d < source.box.size(); ++d) {
      point[d] = source.box[d].at(place[d] / (source.n_points[d] - 1.0));
      size *= source.box[d].width() / (source.n_points[d] - 1);
    }
    deposit(point, density[i] * size, size);
  }
}

void DensityBins::add(const Frame &frame, const LagrangeCells &cells) {
  const unsigned dim = cells.points.size();
  const unsigned n_local = integer_power(cells.degree + 1, dim);
  const auto &density = *scalar_field(frame, "density");
  const double samples_per_bin = std::array{4.0, 1.4, 1.2}[dim - 1];
  std::map<unsigned, conforming::LineMatrix> to_midpoints;
  const auto to_n_midpoints = [&](unsigned n) {
    if (!to_midpoints.contains(n)) {
      std::vector<double> places(n);
      for (unsigned i = 0; i < n; ++i)
        places[i] = (i + 0.5) / n;
      to_midpoints[n] = LagrangeBasis(cells.degree, places).values;
    }
    return to_midpoints[n];
  };

  for (std::size_t first = 0; first < density.size(); first += n_local) {
    const auto on_cell = [&](const std::vector<double> &all) {
      return std::span(all).subspan(first, n_local);
    };
    Triad edges; // The mean of the cell's edges along each of its axes.
    bool is_shown = true;
    for (unsigned d = 0; d < dim; ++d) {
      const auto x = on_cell(cells.points[d]);
      const auto [least, greatest] = std::ranges::minmax(x);
      is_shown = is_shown && greatest > grid.box[d].lower && least < grid.box[d].upper;
      for (unsigned axis = 0; axis < dim; ++axis) {
        const unsigned along = cells.degree * integer_power(cells.degree + 1, axis);
        edges[axis][d] = (x[along] - x.front() + x.back() - x[n_local - 1 - along]) / 2;
      }
    }
    if (!is_shown)
      continue;
    std::vector<conforming::LineMatrix> to_samples;
    for (unsigned axis = 0; axis < dim; ++axis) {
      double n_bins = 0;
      for (unsigned d = 0; d < dim; ++d)
        n_bins = std::hypot(n_bins, edges[axis][d] / spacing(d));
      to_samples.push_back(to_n_midpoints(
          std::ceil(std::clamp(samples_per_bin * n_bins, 2.0, 8.0 * grid.n_points[0]))));
    }
    const auto values = conforming::transform(to_samples, on_cell(density));
    Columns points(dim);
    for (unsigned d = 0; d < dim; ++d)
      points[d] = conforming::transform(to_samples, on_cell(cells.points[d]));
    const double size = std::abs(edges.determinant()) / values.size();
    for (std::size_t i = 0; i < values.size(); ++i)
      deposit({points[0][i], points[1 % dim][i], points[2 % dim][i]}, values[i] * size, size);
  }
}

void DensityBins::add(const Frame &frame, const PointCloud &cloud) {
  const auto weights = cloud_weights(frame);
  const auto &points = cloud.points;
  for (std::size_t i = 0; i < weights.size(); ++i)
    deposit({points[0][i], points[1 % points.size()][i], points[2 % points.size()][i]}, weights[i],
            0);
}

std::vector<double> DensityBins::coordinates(unsigned axis) const {
  std::vector<double> values(grid.n_points[axis]);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = grid.box[axis].lower + i * spacing(axis);
  return values;
}

std::vector<double> DensityBins::marginal(const std::vector<unsigned> &axes) const {
  std::array<std::size_t, 3> strides{};
  std::size_t size = 1;
  for (const unsigned axis : axes) {
    strides[axis] = size;
    size *= grid.n_points[axis];
  }
  std::vector<double> values(size, std::nan(""));
  for (std::size_t i = 0; i < mass.size(); ++i) {
    const auto place = node_place(grid, i);
    std::size_t target = 0;
    double whole = 1;
    double across = 1;
    for (std::size_t d = 0; d < grid.box.size(); ++d) {
      const double width = spacing(d) / (place[d] % (grid.n_points[d] - 1) == 0 ? 2 : 1);
      whole *= width;
      across *= strides[d] == 0 ? width : 1;
      target += place[d] * strides[d];
    }
    if (volume.empty() || volume[i] > 0.35 * whole)
      values[target] = std::fmax(values[target], 0) +
                       across * std::max(mass[i], 0.0) / (volume.empty() ? whole : volume[i]);
  }
  return values;
}

std::vector<double> weights_in_bins(const Frame &frame, unsigned axis, Interval range,
                                    unsigned n_bins) {
  const auto &x = std::get<PointCloud>(frame.geometry).points[axis];
  const auto weights = cloud_weights(frame);
  std::vector<double> sums(n_bins + 1);
  for (std::size_t i = 0; i < x.size(); ++i)
    sums[range.contains(x[i])
             ? std::min<unsigned>((x[i] - range.lower) / range.width() * n_bins, n_bins - 1)
             : n_bins] += weights[i];
  return sums;
}

} // namespace rhoflow
