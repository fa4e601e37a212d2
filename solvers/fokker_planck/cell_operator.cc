#include "solvers/fokker_planck/cell_operator.h"

#include "solvers/formula/simd.h"
#include "solvers/numerics/parallel.h"

#include <boost/align/aligned_allocator.hpp>

namespace rhoflow::conforming {
namespace {

constexpr unsigned lanes = BatchLayout::lanes;
using Pack = simd::Pack<lanes>;

Pack load(const double *packs, std::size_t index) {
  return simd::load<lanes>(packs + lanes * index);
}
void store(double *packs, std::size_t index, const Pack &value) {
  simd::store(packs + lanes * index, value);
}

/// Applies an n × n matrix along one axis of a batch of cells.
struct Sweep {
  const double *matrix;
  unsigned n_local;
  unsigned stride;
  const double *from;
  double *to;
  bool adds;
};

template <unsigned n>
void run_sweep(const Sweep &any_sweep) {
  simd::dispatch([&](auto) {
    const Sweep sweep = any_sweep;
    for (unsigned block = 0; block < sweep.n_local; block += n * sweep.stride)
      for (unsigned first = block; first < block + sweep.stride; ++first) {
        std::array<Pack, n> sums{};
        for (unsigned k = 0; k < n; ++k) {
          const Pack value = load(sweep.from, first + k * sweep.stride);
#pragma GCC unroll 20
          for (unsigned i = 0; i < n; ++i)
            sums[i] += sweep.matrix[i * n + k] * value;
        }
#pragma GCC unroll 20
        for (unsigned i = 0; i < n; ++i) {
          const unsigned at = first + i * sweep.stride;
          store(sweep.to, at, sweep.adds ? sums[i] + load(sweep.to, at) : sums[i]);
        }
      }
  });
}

constexpr auto sweeps = []<unsigned... p>(std::integer_sequence<unsigned, p...>) {
  return std::array{&run_sweep<p + 1>...};
}(std::make_integer_sequence<unsigned, max_degree + 3>());

/// Turns the slopes at each point into fluxes, and starts the result with the undifferentiated
/// part of the form.
template <unsigned dim>
void form_fluxes(CellOperator::Shape shape, unsigned n_local, const double *coefficients,
                 const double *values, double *slopes, double *result) {
  const unsigned n_components = dim + (shape.is_orthogonal ? dim : dim * (dim + 1) / 2);
  simd::dispatch([=](auto) {
    for (unsigned q = 0; q < n_local; ++q) {
      const double *const at = coefficients + std::size_t{q} * n_components * lanes;
      const Pack value = load(values, q);
      std::array<Pack, dim> slope;
      std::array<Pack, dim> flux;
      for (unsigned d = 0; d < dim; ++d) {
        const Pack drift = load(at, d) * value;
        slope[d] = load(slopes, d * n_local + q) + (shape.is_symmetric ? drift : Pack{});
        flux[d] = load(at, dim + d) * slope[d] + (shape.is_symmetric ? Pack{} : drift);
      }
      if (!shape.is_orthogonal)
        for (unsigned row = 1; row < dim; ++row)
          for (unsigned column = 0; column < row; ++column) {
            const Pack entry = load(at, 2 * dim + row + column - 1);
            flux[row] += entry * slope[column];
            flux[column] += entry * slope[row];
          }
      Pack sum{};
      for (unsigned d = 0; d < dim; ++d) {
        store(slopes, d * n_local + q, flux[d]);
        sum += load(at, d) * flux[d];
      }
      store(result, q, shape.is_symmetric ? sum : Pack{});
    }
  });
}

} // namespace

BatchLayout::BatchLayout(const Space &space)
    : n_local(space.n_local), node_in_slot(simd::round_up(space.n_cells(), lanes) * n_local),
      first_slot(space.n_nodes, -1U) {
  std::vector<unsigned> next_place(space.n_nodes + 1);
  for (const unsigned node : space.node_of)
    ++next_place[node + 1];
  for (std::size_t node = 0; node < space.n_nodes; ++node)
    next_place[node + 1] += next_place[node] - 1;
  other_slots.resize(next_place.back());
  for (std::size_t c = 0; c < space.n_cells(); ++c)
    for (unsigned q = 0; q < n_local; ++q) {
      const unsigned node = node_in_slot[slot(c, q)] = space.node_of[c * n_local + q];
      if (first_slot[node] == -1U)
        first_slot[node] = slot(c, q);
      else
        other_slots[next_place[node]++] = {node, slot(c, q)};
    }
}

double BatchLayout::gather(const double *slots, std::size_t node) const {
  double sum = 0;
  gather(slots, node, {&sum, 1});
  return sum;
}

void BatchLayout::gather(const double *slots, std::size_t first_node,
                         std::span<double> sums) const {
  for (std::size_t i = 0; i < sums.size(); ++i)
    sums[i] = slots[first_slot[first_node + i]];
  for (auto other =
           std::ranges::lower_bound(other_slots, std::pair<unsigned, unsigned>(first_node, 0));
       other != other_slots.end() && other->first < first_node + sums.size(); ++other)
    sums[other->first - first_node] += slots[other->second];
}

CellOperator::CellOperator(std::shared_ptr<const Space> any_space,
                           std::shared_ptr<const BatchLayout> any_layout, Shape shape)
    : shape(shape), space(std::move(any_space)), layout(std::move(any_layout)),
      n_components(shape.is_orthogonal ? 2 * space->dim : space->dim * (space->dim + 3) / 2),
      transposed_derivative(space->basis->derivative.transposed()),
      data(layout->n_slots() * n_components),
      damping(shape.is_symmetric ? 0 : layout->n_slots() / space->basis->size() * space->dim) {}

std::size_t CellOperator::damping_index(std::size_t cell, unsigned axis, unsigned line) const {
  return ((cell / lanes * space->dim + axis) * space->n_lines() + line) * lanes + cell % lanes;
}

void CellOperator::set_damping(std::size_t cell, unsigned axis, unsigned line, double value) {
  damping[damping_index(cell, axis, line)] = value;
}

void CellOperator::scale_trial_function(std::span<const double> factors) {
  trial_scale.resize(layout->n_slots());
  for (std::size_t point = 0; point < factors.size(); ++point)
    trial_scale[layout->slot(point / space->n_local, point % space->n_local)] = factors[point];
}

void CellOperator::apply(const double *nodal_values, double *slots) const {
  const std::size_t batch_size = std::size_t{space->n_local} * lanes;
  for_each_chunk(layout->n_slots() / batch_size, 1 + 4096 / batch_size, [&](const Chunk &chunk) {
    for (std::size_t batch = chunk.first; batch < chunk.first + chunk.size; ++batch)
      apply_batch(batch, nodal_values, slots + batch * batch_size);
  });
}

void CellOperator::apply_batch(std::size_t batch, const double *nodal_values,
                               double *result) const {
  const unsigned dim = space->dim;
  const unsigned n_local = space->n_local;
  const std::size_t size = std::size_t{n_local} * lanes;
  thread_local std::vector<double, boost::alignment::aligned_allocator<double, 64>> scratch;
  scratch.resize(std::max(scratch.size(), (dim + 1) * size));
  double *const values = scratch.data();
  double *const slopes = values + size;

  const unsigned *const nodes = &layout->node_in_slot[batch * size];
  for (std::size_t i = 0; i < size; ++i)
    values[i] = nodal_values[nodes[i]];
  for (std::size_t i = 0; i < size && !trial_scale.empty(); ++i)
    values[i] *= trial_scale[batch * size + i];

  const auto sweep = sweeps.at(space->basis->degree);
  const unsigned n = space->basis->size();
  for (unsigned d = 0, stride = 1; d < dim; ++d, stride *= n)
    sweep({space->basis->derivative.entries.data(), n_local, stride, values, slopes + d * size,
           false});
  constexpr std::array fluxes{&form_fluxes<1>, &form_fluxes<2>, &form_fluxes<3>};
  fluxes[dim - 1](shape, n_local, &data[batch * size * n_components], values, slopes, result);
  for (unsigned d = 0, stride = 1; d < dim; ++d, stride *= n)
    sweep({transposed_derivative.entries.data(), n_local, stride, slopes + d * size, result, true});
  if (!damping.empty())
    damp_batch(batch, values, result);
}

void CellOperator::damp_batch(std::size_t batch, const double *values, double *result) const {
  const unsigned n = space->basis->size();
  const double *const top_mode = &space->basis->to_legendre.entries[n * (n - 1)];
  const double *const strengths = &damping[damping_index(batch * lanes, 0, 0)];
  simd::dispatch([&](auto) {
    for (unsigned d = 0, index = 0, stride = 1; d < space->dim; ++d, stride *= n)
      for (unsigned block = 0; block < space->n_local; block += n * stride)
        for (unsigned first = block; first < block + stride; ++first) {
          const Pack strength = load(strengths, index++);
          if (simd::sum(strength) == 0)
            continue;
          Pack amplitude{};
          for (unsigned i = 0; i < n; ++i)
            amplitude += top_mode[i] * load(values, first + i * stride);
          amplitude *= strength;
          for (unsigned i = 0, at = first; i < n; ++i, at += stride)
            store(result, at, load(result, at) + top_mode[i] * amplitude);
        }
  });
}

void CellOperator::add_cell_matrix(std::size_t cell, std::span<double> matrix) const {
  const unsigned n_local = space->n_local;
  const LobattoBasis &basis = *space->basis;
  for (unsigned q = 0; q < n_local; ++q)
    add_point_terms(cell, q, matrix);
  for (unsigned d = 0; d < space->dim && !damping.empty(); ++d)
    for (unsigned index = 0; index < space->n_lines(); ++index) {
      const double strength = damping[damping_index(cell, d, index)];
      const Line line = space->line(d, index);
      for (unsigned j = 0; j < basis.size() && strength > 0; ++j)
        for (unsigned i = 0; i < basis.size(); ++i)
          matrix[line[j] * n_local + line[i]] +=
              strength * basis.to_legendre(basis.degree, i) * basis.to_legendre(basis.degree, j);
    }
  for (unsigned j = 0; j < n_local && !trial_scale.empty(); ++j)
    for (double &entry : matrix.subspan(j * n_local, n_local))
      entry *= trial_scale[layout->slot(cell, j)];
}

/// A slope at a point involves only the line through it, so each point adds a few outer products.
void CellOperator::add_point_terms(std::size_t cell, unsigned local,
                                   std::span<double> matrix) const {
  const unsigned n = space->basis->size();
  const auto place = lattice_place(local, n);
  std::array<Line, 3> lines{};
  std::array<std::array<double, max_degree + 3>, 3> slopes{};
  for (unsigned d = 0, stride = 1; d < space->dim; ++d, stride *= n) {
    lines[d] = {local - place[d] * stride, stride};
    std::copy_n(&space->basis->derivative.entries[place[d] * n], n, slopes[d].begin());
    if (shape.is_symmetric)
      slopes[d][place[d]] += data[index(cell, local, d)];
  }
  for (unsigned test = 0; test < space->dim; ++test) {
    const auto add_column = [&](unsigned column, double factor) {
      double *const entries = &matrix[column * space->n_local];
      for (unsigned i = 0; i < n; ++i)
        entries[lines[test][i]] += factor * slopes[test][i];
    };
    if (!shape.is_symmetric)
      add_column(local, data[index(cell, local, test)]);
    for (unsigned trial = 0; trial < space->dim; ++trial)
      if (trial == test || !shape.is_orthogonal) {
        const double entry = data[index(cell, local, metric_component(test, trial))];
        for (unsigned j = 0; j < n; ++j)
          add_column(lines[trial][j], entry * slopes[trial][j]);
      }
  }
}

} // namespace rhoflow::conforming
