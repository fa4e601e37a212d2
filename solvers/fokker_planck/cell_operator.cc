#include "solvers/fokker_planck/cell_operator.h"

#include "solvers/formula/simd.h"
#include "solvers/numerics/parallel.h"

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
  for (const auto &other : other_slots)
    if (std::ranges::binary_search(space.shared_nodes, other.first))
      other_shared_slots.push_back(other);
}

void BatchLayout::assemble(const Space &space, double *slots, double *scratch) const {
  for (const unsigned node : space.shared_nodes)
    scratch[node] = slots[first_slot[node]];
  for (const auto &[node, other] : other_shared_slots)
    scratch[node] += std::exchange(slots[other], 0);
  space.assemble(scratch);
  for (const unsigned node : space.shared_nodes)
    slots[first_slot[node]] = scratch[node];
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
                           std::shared_ptr<const BatchLayout> any_layout, FormShape shape)
    : shape(shape), kernel(*any_space->basis, any_space->dim), space(std::move(any_space)),
      layout(std::move(any_layout)),
      n_metric_entries(shape.is_orthogonal ? space->dim : space->dim * (space->dim + 1) / 2),
      places(std::size_t{space->dim} * space->n_local), drifts(layout->n_slots() * space->dim),
      metrics(layout->n_slots() / (shape.is_uniform ? space->n_local : 1) * n_metric_entries),
      damping(shape.is_symmetric ? 0 : layout->n_slots() / space->basis->size() * space->dim) {
  for (unsigned d = 0, place = 0; d < space->dim; ++d)
    for (unsigned index = 0; index < space->n_lines(); ++index) {
      const Line line = space->line(d, index);
      for (unsigned i = 0; i < space->basis->size(); ++i)
        places[d * space->n_local + line[i]] = place++;
    }
}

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
  thread_local AlignedValues scratch;
  scratch.resize(std::max(scratch.size(), (dim + 1) * size));
  double *const values = scratch.data();
  double *const slopes = values + size;

  const unsigned *const nodes = &layout->node_in_slot[batch * size];
  for (std::size_t i = 0; i < size; ++i)
    values[i] = nodal_values[nodes[i]];
  for (std::size_t i = 0; i < size && !trial_scale.empty(); ++i)
    values[i] *= trial_scale[batch * size + i];

  kernel.apply(shape, {&drifts[batch * size * dim],
                       &metrics[batch * (shape.is_uniform ? lanes : size) * n_metric_entries],
                       values, slopes, result});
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
  for (unsigned d = 0; d < space->dim; ++d)
    for (unsigned index = 0; index < space->n_lines(); ++index)
      add_line_terms(cell, d, index, matrix);
  for (unsigned q = 0; q < n_local && !shape.is_orthogonal; ++q)
    add_cross_terms(cell, q, matrix);
  for (unsigned j = 0; j < n_local && !trial_scale.empty(); ++j)
    for (double &entry : matrix.subspan(j * n_local, n_local))
      entry *= trial_scale[layout->slot(cell, j)];
}

/// The terms with both slopes along one axis couple only the points of a line.
void CellOperator::add_line_terms(std::size_t cell, unsigned axis, unsigned line_index,
                                  std::span<double> matrix) const {
  constexpr unsigned room = simd::round_up(max_degree + 3, lanes);
  const LobattoBasis &basis = *space->basis;
  const unsigned n = basis.size();
  const Line line = space->line(axis, line_index);
  // For each point of the line and then the damping: what each function gives as test and as trial.
  std::array<std::array<double, room>, room + 1> tests;
  std::array<std::array<double, room>, room + 1> trials;
  for (unsigned k = 0; k < n; ++k) {
    const double drift = drifts[index(cell, line[k], axis, space->dim)];
    const double metric = metric_at(cell, line[k], axis, axis);
    tests[k].fill(0);
    std::copy_n(&basis.derivative.entries[k * n], n, tests[k].begin());
    tests[k][k] += shape.is_symmetric ? drift : 0;
    for (unsigned j = 0; j < room; ++j)
      trials[k][j] = metric * tests[k][j];
    trials[k][k] += shape.is_symmetric ? 0 : drift;
  }
  const double strength = damping.empty() ? 0 : damping[damping_index(cell, axis, line_index)];
  for (unsigned j = 0; j < room && strength > 0; ++j) {
    tests[n][j] = j < n ? basis.to_legendre(basis.degree, j) : 0;
    trials[n][j] = strength * tests[n][j];
  }
  const unsigned n_terms = strength > 0 ? n + 1 : n;
  simd::dispatch([&](auto) {
    for (unsigned j = 0; j < n; ++j)
      for (unsigned first = 0; first < n; first += lanes) {
        Pack sum{};
        for (unsigned k = 0; k < n_terms; ++k)
          sum += trials[k][j] * simd::load<lanes>(&tests[k][first]);
        double *const column = &matrix[line[j] * space->n_local];
        for (unsigned i = first; i < std::min(first + lanes, n); ++i)
          column[line[i]] += sum[i - first];
      }
  });
}

/// A slope at a point involves only the line through it, so each pair of axes adds an outer
/// product.
void CellOperator::add_cross_terms(std::size_t cell, unsigned local,
                                   std::span<double> matrix) const {
  const unsigned n = space->basis->size();
  const auto place = lattice_place(local, n);
  std::array<Line, 3> lines{};
  std::array<std::array<double, max_degree + 3>, 3> slopes{};
  for (unsigned d = 0, stride = 1; d < space->dim; ++d, stride *= n) {
    lines[d] = {local - place[d] * stride, stride};
    std::copy_n(&space->basis->derivative.entries[place[d] * n], n, slopes[d].begin());
    if (shape.is_symmetric)
      slopes[d][place[d]] += drifts[index(cell, local, d, space->dim)];
  }
  for (unsigned test = 0; test < space->dim; ++test)
    for (unsigned trial = 0; trial < space->dim; ++trial) {
      const double entry = metric_at(cell, local, test, trial);
      for (unsigned j = 0; j < n && trial != test; ++j) {
        double *const column = &matrix[lines[trial][j] * space->n_local];
        const double factor = entry * slopes[trial][j];
        for (unsigned i = 0; i < n; ++i)
          column[lines[test][i]] += factor * slopes[test][i];
      }
    }
}

} // namespace rhoflow::conforming
