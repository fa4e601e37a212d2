#include "solvers/fokker_planck/batch_kernel.h"

#include "meshes/geometry.h"
#include "solvers/formula/simd.h"

namespace rhoflow::conforming {
namespace {

using Cells = simd::Pack<batch_lanes>;

Cells cells_at(const double *packs, std::size_t index) {
  return simd::load<batch_lanes>(packs + batch_lanes * index);
}

void put(double *packs, std::size_t index, const Cells &value) {
  simd::store(packs + batch_lanes * index, value);
}

/// The work on lines of `fixed_size` nodes, which stay in registers, or of any number if that is 0.
template <unsigned fixed_size>
class LineLoops {
  using Values = std::array<Cells, fixed_size == 0 ? 2 * FoldedMatrix::max_half : fixed_size>;

public:
  explicit LineLoops(const BatchKernel &kernel) : kernel(kernel) {}

  /// Applies `matrix` along one axis.
  template <bool adds>
  void sweep(const FoldedMatrix &matrix, unsigned stride, const double *from, double *to) const {
    for_each_line(stride, [&](unsigned first) {
      multiply(matrix, line_at(from, first, stride), [&](unsigned i, Cells value) {
        const unsigned at = first + i * stride;
        put(to, at, adds ? cells_at(to, at) + value : value);
      });
    });
  }

  /// The whole of an orthogonal form's term along one axis.
  template <bool is_symmetric, bool is_uniform>
  void add_axis(unsigned stride, const double *drift, const double *metric, const double *values,
                double *result) const {
    const double *const weights = kernel.reference_weights.data();
    for_each_line(stride, [&](unsigned first) {
      Values fluxes;
      multiply(kernel.derivative, line_at(values, first, stride), [&](unsigned i, Cells slope) {
        const unsigned at = first + i * stride;
        const Cells factor = is_uniform ? cells_at(metric, 0) * weights[at] : cells_at(metric, i);
        const Cells carried = cells_at(drift, i) * cells_at(values, at);
        fluxes[i] = is_symmetric ? factor * (slope + carried) : factor * slope + carried;
      });
      multiply(kernel.transposed_derivative, fluxes, [&](unsigned i, Cells value) {
        const unsigned at = first + i * stride;
        put(result, at,
            cells_at(result, at) + (is_symmetric ? value + cells_at(drift, i) * fluxes[i] : value));
      });
      drift += size() * batch_lanes;
      metric += is_uniform ? 0 : size() * batch_lanes;
    });
  }

private:
  unsigned size() const { return fixed_size == 0 ? kernel.n_nodes : fixed_size; }

  template <class Visit>
  void for_each_line(unsigned stride, const Visit &visit) const {
    for (unsigned block = 0, end = kernel.n_local; block < end; block += size() * stride)
      for (unsigned first = block; first < block + stride; ++first)
        visit(first);
  }

  Values line_at(const double *packs, unsigned first, unsigned stride) const {
    Values line;
    for (unsigned i = 0; i < size(); ++i)
      line[i] = cells_at(packs, first + i * stride);
    return line;
  }

  /// Calls `use(i, value)` with each entry of the product.
  template <class Use>
  void multiply(const FoldedMatrix &matrix, const Values &line, const Use &use) const {
    const unsigned n = size();
    const unsigned half = n / 2;
    Values even;
    Values odd;
    for (unsigned j = 0; j < half; ++j) {
      even[j] = line[j] + line[n - 1 - j];
      odd[j] = line[j] - line[n - 1 - j];
    }
    even[half] = line[half];
    for (unsigned i = 0; i < n - half; ++i) {
      Cells from_odd = matrix.of_odd[i][0] * odd[0];
      for (unsigned j = 1; j < half; ++j)
        from_odd += matrix.of_odd[i][j] * odd[j];
      if (i == half) {
        use(i, from_odd);
        break;
      }
      Cells from_even = matrix.of_even[i][0] * even[0];
      for (unsigned j = 1; j < n - half; ++j)
        from_even += matrix.of_even[i][j] * even[j];
      use(i, from_odd + from_even);
      use(n - 1 - i, from_odd - from_even);
    }
  }

  const BatchKernel &kernel;
};

/// Calls `work(LineLoops)`, compiled for this size if it is a usual one and the processor has AVX2.
/// Wider registers would not help a batch of four.
template <unsigned size = 4, class Work>
void with_line_loops(const BatchKernel &kernel, const Work &work) {
#ifdef __x86_64__
  if constexpr (size <= 13) {
    if (kernel.n_nodes == size && simd::n_lanes() >= batch_lanes)
      simd::run_avx2([&](auto) { work(LineLoops<size>(kernel)); });
    else
      with_line_loops<size + 1>(kernel, work);
  } else if (simd::n_lanes() >= batch_lanes)
    simd::run_avx2([&](auto) { work(LineLoops<0>(kernel)); });
  else
#endif
    work(LineLoops<0>(kernel));
}

/// Turns the slopes at each point into fluxes, and starts the result with the undifferentiated
/// part of the form.
template <unsigned dim>
void form_fluxes(const BatchKernel &kernel, FormShape shape, const BatchKernel::Terms &any_terms) {
  simd::dispatch([&](auto) {
    const auto [drifts, metrics, values, slopes, result] = any_terms;
    const unsigned n_local = kernel.n_local;
    const double *const weights = kernel.reference_weights.data();
    for (unsigned q = 0; q < n_local; ++q) {
      const double *const metric =
          metrics + (shape.is_uniform ? 0 : std::size_t{q} * dim * (dim + 1) / 2 * batch_lanes);
      const Cells value = cells_at(values, q);
      std::array<Cells, dim> slope;
      std::array<Cells, dim> flux;
      for (unsigned d = 0; d < dim; ++d) {
        const Cells carried = cells_at(drifts, q * dim + d) * value;
        slope[d] = cells_at(slopes, d * n_local + q) + (shape.is_symmetric ? carried : Cells{});
        slope[d] *= shape.is_uniform ? weights[q] : 1;
        flux[d] = cells_at(metric, d) * slope[d] + (shape.is_symmetric ? Cells{} : carried);
      }
      for (unsigned row = 1; row < dim; ++row)
        for (unsigned column = 0; column < row; ++column) {
          const Cells entry = cells_at(metric, dim + row + column - 1);
          flux[row] += entry * slope[column];
          flux[column] += entry * slope[row];
        }
      Cells sum{};
      for (unsigned d = 0; d < dim; ++d) {
        put(slopes, d * n_local + q, flux[d]);
        sum += cells_at(drifts, q * dim + d) * flux[d];
      }
      put(result, q, shape.is_symmetric ? sum : Cells{});
    }
  });
}

template <bool is_symmetric, bool is_uniform>
void apply_by_axes(const BatchKernel &kernel, const BatchKernel::Terms &terms) {
  const std::size_t size = std::size_t{kernel.n_local} * batch_lanes;
  std::fill_n(terms.result, size, 0.0);
  with_line_loops(kernel, [&](const auto &loops) {
    for (unsigned d = 0, stride = 1; d < kernel.dim; ++d, stride *= kernel.n_nodes)
      loops.template add_axis<is_symmetric, is_uniform>(
          stride, terms.drift + d * size, terms.metric + d * (is_uniform ? batch_lanes : size),
          terms.values, terms.result);
  });
}

} // namespace

FoldedMatrix::FoldedMatrix(const LineMatrix &matrix) {
  const unsigned n = matrix.n_rows;
  for (unsigned i = 0; i < n - n / 2; ++i)
    for (unsigned j = 0; j < n - n / 2; ++j) {
      of_even[i][j] = (matrix(i, j) + matrix(i, n - 1 - j)) / 2;
      of_odd[i][j] = (matrix(i, j) - matrix(i, n - 1 - j)) / 2;
    }
}

BatchKernel::BatchKernel(const LobattoBasis &basis, unsigned dim)
    : dim(dim), n_nodes(basis.size()), n_local(integer_power(n_nodes, dim)),
      derivative(basis.derivative), transposed_derivative(basis.derivative.transposed()),
      reference_weights(basis.lattice_weights(dim)) {}

void BatchKernel::differentiate(const double *values, double *slopes) const {
  with_line_loops(*this, [&](const auto &loops) {
    for (unsigned d = 0, stride = 1; d < dim; ++d, stride *= n_nodes)
      loops.template sweep<false>(derivative, stride, values,
                                  slopes + std::size_t{d} * n_local * batch_lanes);
  });
}

void BatchKernel::apply(FormShape shape, const Terms &terms) const {
  if (shape.is_orthogonal && !shape.is_symmetric)
    return apply_by_axes<false, false>(*this, terms);
  // A symmetric form has a constant diffusion, except on a line.
  if (shape.is_orthogonal && shape.is_uniform)
    return apply_by_axes<true, true>(*this, terms);
  differentiate(terms.values, terms.slopes);
  constexpr std::array fluxes{&form_fluxes<1>, &form_fluxes<2>, &form_fluxes<3>};
  fluxes[dim - 1](*this, shape, terms);
  with_line_loops(*this, [&](const auto &loops) {
    for (unsigned d = 0, stride = 1; d < dim; ++d, stride *= n_nodes)
      loops.template sweep<true>(transposed_derivative, stride,
                                 terms.slopes + std::size_t{d} * n_local * batch_lanes,
                                 terms.result);
  });
}

} // namespace rhoflow::conforming
