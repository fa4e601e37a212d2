#include "solvers/fokker_planck/condensation.h"

#include "meshes/bisection.h"
#include "solvers/formula/simd.h"
#include "solvers/numerics/parallel.h"

#include <cblas.h>

#include <numeric>
#include <utility>

// OpenBLAS's header for these disagrees with Eigen's declarations of the BLAS.
extern "C" int dpotrf_(char *triangle, int *n, double *matrix, int *stride, int *status);
extern "C" int dgetrf_(int *m, int *n, double *matrix, int *stride, int *pivots, int *status);

namespace rhoflow::conforming {
namespace {

using Front = Dissection::Front;

class FrontBuilder {
public:
  FrontBuilder(const Space &space, std::span<const unsigned> kept, Dissection &dissection)
      : space(space), dissection(dissection), bisector(space.mesh), n_users(space.n_nodes),
        n_seen(space.n_nodes), place(space.n_nodes) {
    for (const unsigned node : space.node_of)
      ++n_users[node];
    for (const unsigned node : kept)
      ++n_users[node];
  }

  /// Nodes, each with the number of its cells that lie in a group.
  using Rim = std::vector<std::pair<unsigned, unsigned>>;

  Rim add_fronts(std::span<unsigned> cells) {
    Front front;
    std::array<Rim, 2> parts;
    if (cells.size() == 1) {
      front.cell = cells[0];
      for (unsigned q = 0; q < space.n_local; ++q)
        parts[0].emplace_back(space.node_of[front.cell * space.n_local + q], 1);
    } else {
      const std::size_t half = bisector.split(cells, {0.2, 0.8});
      for (const unsigned k : {0, 1}) {
        parts[k] = add_fronts(k == 0 ? cells.first(half) : cells.subspan(half));
        front.children.push_back(dissection.fronts.size() - 1);
        front.n_entries += dissection.fronts.back().n_entries;
      }
    }
    Rim rim = merge(parts, front);
    const double n = front.nodes.size();
    const double left = front.n_remaining();
    front.n_entries += n * n - left * left;
    dissection.n_operations += 2 * (n * n * n - left * left * left) / 3;
    if (!dissection.fronts.empty())
      front.offset = dissection.fronts.back().offset + dissection.fronts.back().nodes.size();
    dissection.fronts.push_back(std::move(front));
    return rim;
  }

private:
  const Space &space;
  Dissection &dissection;
  Bisector bisector;
  std::vector<unsigned> n_users;
  std::vector<unsigned> n_seen;
  std::vector<unsigned> place;

  Rim merge(const std::array<Rim, 2> &parts, Front &front) {
    for (const Rim &part : parts)
      for (const auto &[node, count] : part) {
        if (n_seen[node] == 0)
          front.nodes.push_back(node);
        n_seen[node] += count;
      }
    Rim rim;
    const auto remains = [&](unsigned node) { return n_seen[node] < n_users[node]; };
    for (const unsigned node : front.nodes)
      if (remains(node))
        rim.emplace_back(node, n_seen[node]);
    std::erase_if(front.nodes, remains);
    front.n_eliminated = front.nodes.size();
    for (const auto &entry : rim)
      front.nodes.push_back(entry.first);
    for (unsigned i = 0; i < front.nodes.size(); ++i) {
      place[front.nodes[i]] = i;
      n_seen[front.nodes[i]] = 0;
    }
    for (const unsigned k : {0, 1})
      for (const auto &entry : parts[k])
        front.places[k].push_back(place[entry.first]);
    return rim;
  }
};

/// Calls `visit(k)` for each child k, on separate threads if they hold enough work.
template <class Visit>
void for_each_child(const Front &front, double least_entries, const Visit &visit) {
  if (front.n_entries > least_entries)
    parallel_for(front.children.size(), visit);
  else
    for (std::size_t k = 0; k < front.children.size(); ++k)
      visit(k);
}

// Most fronts are too small to pay for a call to BLAS, which takes a lock. These loops take a few
// columns at once, so that the vector is read and written less often.
constexpr std::size_t panel = 4;

/// Some columns of a matrix. A missing one repeats the first.
struct Panel {
  Panel(const double *first, std::size_t stride, std::size_t width) : width(width) {
    for (std::size_t k = 0; k < panel; ++k)
      columns[k] = first + (k < width ? k * stride : 0);
  }

  /// x[i] -= sum of columns[k][i] · factors[k], for i in [begin, end).
  void subtract_product(const double *factors, double *x, std::size_t begin,
                        std::size_t end) const {
    std::array<double, panel> f{};
    for (std::size_t k = 0; k < panel; ++k)
      f[k] = k < width ? factors[k] : 0;
    const double *a = columns[0], *b = columns[1], *c = columns[2], *d = columns[3];
#pragma omp simd
    for (std::size_t i = begin; i < end; ++i)
      x[i] -= f[0] * a[i] + f[1] * b[i] + f[2] * c[i] + f[3] * d[i];
  }

  /// The sums of columns[k][i] · x[i], for i in [begin, end).
  std::array<double, panel> products(const double *x, std::size_t begin, std::size_t end) const {
    using Pack = simd::Pack<panel>;
    std::array<Pack, panel> packs{};
    std::size_t i = begin;
    for (; i + panel <= end; i += panel)
      for (std::size_t k = 0; k < panel; ++k)
        packs[k] += simd::load<panel>(columns[k] + i) * simd::load<panel>(x + i);
    std::array<double, panel> sums{};
    for (std::size_t k = 0; k < panel; ++k) {
      sums[k] = simd::sum(packs[k]);
      for (std::size_t rest = i; rest < end; ++rest)
        sums[k] += columns[k][rest] * x[rest];
    }
    return sums;
  }

  std::size_t width;
  std::array<const double *, panel> columns{};
};

/// Forward substitution with the first `e` columns of a lower triangle with `n` rows.
void solve_lower(const double *matrix, std::size_t n, std::size_t e, bool is_unit, double *x) {
  for (std::size_t first = 0; first < e; first += panel) {
    const Panel part(matrix + first * n, n, std::min(panel, e - first));
    const std::size_t end = first + part.width;
    for (std::size_t j = first; j < end; ++j) {
      x[j] = is_unit ? x[j] : x[j] / matrix[j * n + j];
      for (std::size_t i = j + 1; i < end; ++i)
        x[i] -= matrix[j * n + i] * x[j];
    }
    part.subtract_product(x + first, x, end, n);
  }
}

/// Back substitution with the transpose of the same, or else with the upper triangle above it.
void solve_upper(const double *matrix, std::size_t n, std::size_t e, bool is_transpose, double *x) {
  for (std::size_t end = e; end > 0; end -= std::min(panel, end)) {
    const std::size_t first = end - std::min(panel, end);
    const Panel part(matrix + first * n, n, end - first);
    const auto known = part.products(x, end, is_transpose ? n : end);
    for (std::size_t j = end; j-- > first;) {
      double rest = x[j] - known[j - first];
      for (std::size_t i = j + 1; i < end; ++i)
        rest -= matrix[is_transpose ? j * n + i : i * n + j] * x[i];
      x[j] = rest / matrix[j * n + j];
    }
    part.subtract_product(x + first, x, 0, is_transpose ? 0 : first);
  }
}

/// Treats the column sums as one more row of [A B; C D], where A = L U has `e` rows, and `right` is
/// L⁻¹ B. They then end with those of the Schur complement.
void eliminate_from_sums(const double *upper, int stride, const double *right, int right_stride,
                         int e, std::span<double> sums) {
  cblas_dtrsv(CblasColMajor, CblasUpper, CblasTrans, CblasNonUnit, e, upper, stride, sums.data(),
              1);
  cblas_dgemv(CblasColMajor, CblasTrans, e, static_cast<int>(sums.size()) - e, -1, right,
              right_stride, sums.data(), 1, 1, sums.data() + e, 1);
}

/// Factors the m × m matrix `a`, whose columns add up to `sums`, in place. Its diagonal is not
/// read.
void factor_by_sums(double *a, int m, int stride, std::vector<double> sums) {
  constexpr int most_unblocked = 24;
  const auto column = [&](int j) { return a + static_cast<std::ptrdiff_t>(j) * stride; };
  if (m <= most_unblocked) {
    for (int j = 0; j < m; ++j) {
      double *const own = column(j);
      own[j] = sums[j] - std::reduce(own + j + 1, own + m);
      for (int i = j + 1; i < m; ++i)
        own[i] /= own[j];
      for (int k = j + 1; k < m; ++k) {
        double *const later = column(k);
        sums[k] -= sums[j] / own[j] * later[j];
        for (int i = j + 1; i < m; ++i)
          later[i] -= own[i] * later[j];
      }
    }
    return;
  }
  const int e = m / 2;
  const int r = m - e;
  std::vector<double> first(e);
  for (int j = 0; j < e; ++j)
    first[j] = sums[j] - std::reduce(column(j) + e, column(j) + m);
  factor_by_sums(a, e, stride, std::move(first));
  cblas_dtrsm(CblasColMajor, CblasRight, CblasUpper, CblasNoTrans, CblasNonUnit, r, e, 1, a, stride,
              a + e, stride);
  cblas_dtrsm(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasUnit, e, r, 1, a, stride,
              column(e), stride);
  cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, r, r, e, -1, a + e, stride, column(e),
              stride, 1, column(e) + e, stride);
  eliminate_from_sums(a, stride, column(e), stride, e, sums);
  factor_by_sums(column(e) + e, r, stride, {sums.begin() + e, sums.end()});
}

constexpr double entries_worth_a_thread = 60'000;
constexpr std::size_t block_size = 256;

} // namespace

Dissection::Dissection(const Space &space, std::span<const unsigned> kept) {
  std::vector<unsigned> cells(space.n_cells());
  std::ranges::iota(cells, 0);
  FrontBuilder(space, kept, *this).add_fronts(cells);
  // The nodes between ranks are factored in a general sparse format, at several times the cost.
  const double n_shared = space.shared_nodes.size();
  n_operations =
      space.team->max(n_operations + 2 * std::pow(n_shared, 3) + 4000 * n_shared * n_shared);
  n_entries = space.team->max(fronts.back().n_entries + 8 * n_shared * n_shared);
  n_fronts = space.team->max(fronts.size());
}

Condensation::Condensation(const Dissection &dissection, const CellMatrix &cell_matrix,
                           std::span<const double> diagonal, bool is_positive_definite)
    : dissection(dissection), is_cholesky(is_positive_definite), factors(dissection.fronts.size()) {
  Block root = factor(factors.size() - 1, cell_matrix, diagonal, false);
  if (dissection.fronts.back().n_remaining() > 0)
    last_front = std::move(root.matrix);
}

Condensation::Condensation(const Dissection &dissection, const CellMatrix &cell_matrix,
                           ColumnSums sums)
    : dissection(dissection), is_cholesky(false), factors(dissection.fronts.size()) {
  factor(factors.size() - 1, cell_matrix, sums.values, true);
  for (unsigned index = 0; index < factors.size() && sums.solves_transpose; ++index)
    transpose(index);
}

/// With P the diagonal of U, the transpose of L U is (Uᵀ P⁻¹) (P Lᵀ).
void Condensation::transpose(unsigned index) {
  const std::size_t n = dissection.fronts[index].nodes.size();
  const std::size_t e = dissection.fronts[index].n_eliminated;
  Factors &own = factors[index];
  for (std::size_t j = 0; j < e; ++j)
    for (std::size_t i = j + 1; i < n; ++i) {
      const double pivot = own.left[j * n + j];
      double &above = i < e ? own.left[i * n + j] : own.upper_right[(i - e) * e + j];
      above = pivot * std::exchange(own.left[j * n + i], above / pivot);
    }
}

/// Returns the front's block, whose last rows and columns then hold the Schur complement.
Condensation::Block Condensation::factor(unsigned index, const CellMatrix &cell_matrix,
                                         std::span<const double> own, bool has_sums) {
  const Front &front = dissection.fronts[index];
  const std::size_t n = front.nodes.size();
  std::array<Block, 2> parts;
  for_each_child(front, entries_worth_a_thread, [&](std::size_t k) {
    parts[k] = factor(front.children[k], cell_matrix, own, has_sums);
  });
  if (front.children.empty()) {
    parts[0].matrix.resize(n * n);
    cell_matrix(front.cell, parts[0].matrix);
  }

  Block block{std::vector<double>(n * n), std::vector<double>(has_sums ? n : 0)};
  std::vector<double> &matrix = block.matrix;
  for (const unsigned k : {0, 1}) {
    const auto &places = front.places[k];
    const std::size_t skipped =
        k < front.children.size() ? dissection.fronts[front.children[k]].n_eliminated : 0;
    for (std::size_t j = 0; j < places.size(); ++j) {
      const double *column = &parts[k].matrix[(skipped + j) * (skipped + places.size()) + skipped];
      const std::size_t to = places[j];
      if (!parts[k].sums.empty())
        block.sums[to] += parts[k].sums[skipped + j];
      if (is_cholesky)
        for (std::size_t i = j; i < places.size(); ++i)
          matrix[std::min<std::size_t>(to, places[i]) * n + std::max<std::size_t>(to, places[i])] +=
              column[i];
      else
        for (std::size_t i = 0; i < places.size(); ++i)
          matrix[to * n + places[i]] += column[i];
    }
    parts[k] = {};
  }
  for (std::size_t i = 0; i < front.n_eliminated; ++i)
    (has_sums ? block.sums[i] : matrix[i * n + i]) += own[front.nodes[i]];
  if (front.n_eliminated > 0)
    eliminate(index, block);
  return block;
}

void Condensation::eliminate(unsigned index, Block &block) {
  const Front &front = dissection.fronts[index];
  Factors &own = factors[index];
  int n = front.nodes.size();
  int e = front.n_eliminated;
  const int r = n - e;
  double *const a = block.matrix.data();
  double *const b = a + std::size_t{front.n_eliminated} * n;
  int status = 0;
  if (is_cholesky) {
    char lower = 'L';
    dpotrf_(&lower, &e, a, &n, &status);
  } else if (!block.sums.empty()) {
    std::vector<double> sums(e);
    for (std::size_t j = 0; j < sums.size(); ++j)
      sums[j] = block.sums[j] - std::reduce(a + j * n + e, a + (j + 1) * n);
    factor_by_sums(a, e, n, std::move(sums));
  } else {
    own.pivots.resize(e);
    dgetrf_(&e, &e, a, &n, own.pivots.data(), &status);
  }
  if (status != 0)
    a[0] = std::nan("");

  for_each_chunk(r, block_size, [&](const Chunk &rows) {
    cblas_dtrsm(CblasColMajor, CblasRight, is_cholesky ? CblasLower : CblasUpper,
                is_cholesky ? CblasTrans : CblasNoTrans, CblasNonUnit, rows.size, e, 1, a, n,
                a + e + rows.first, n);
  });
  own.upper_right.resize(is_cholesky ? 0 : std::size_t{front.n_eliminated} * r);
  for_each_chunk(r, block_size, [&](const Chunk &columns) {
    double *const top = b + columns.first * n;
    const int size = columns.size;
    if (is_cholesky) {
      const double *const rows = a + e + columns.first;
      double *const corner = top + e + columns.first;
      cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, size, e, -1, rows, n, 1, corner, n);
      cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, r - columns.first - size, size, e, -1,
                  rows + size, n, rows, n, 1, corner + size, n);
      return;
    }
    double *const kept = &own.upper_right[columns.first * e];
    for (std::size_t j = 0; j < columns.size; ++j) {
      std::copy_n(top + j * n, e, kept + j * e);
      for (std::size_t i = 0; i < own.pivots.size(); ++i)
        std::swap(kept[j * e + i], kept[j * e + own.pivots[i] - 1]);
    }
    cblas_dtrsm(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasUnit, e, size, 1, a, n,
                kept, e);
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, r, size, e, -1, a + e, n, kept, e, 1,
                top + e, n);
  });
  if (!block.sums.empty())
    eliminate_from_sums(a, n, own.upper_right.data(), e, e, block.sums);
  own.left.assign(a, b);
}

void Condensation::solve(std::span<double> values) const {
  std::vector<double> work = condense(values);
  expand(values, work);
}

std::vector<double> Condensation::condense(std::span<const double> values) const {
  const Front &root = dissection.fronts.back();
  std::vector<double> work(root.offset + root.nodes.size());
  forward(factors.size() - 1, values, work);
  return work;
}

void Condensation::expand(std::span<double> values, std::span<double> work) const {
  backward(factors.size() - 1, values, work);
}

void Condensation::forward(unsigned index, std::span<const double> values,
                           std::span<double> work) const {
  const Front &front = dissection.fronts[index];
  const Factors &own = factors[index];
  for_each_child(front, 4 * entries_worth_a_thread,
                 [&](std::size_t k) { forward(front.children[k], values, work); });
  double *const x = work.data() + front.offset;
  for (std::size_t k = 0; k < front.children.size(); ++k) {
    const Front &child = dissection.fronts[front.children[k]];
    for (std::size_t i = 0; i < child.n_remaining(); ++i)
      x[front.places[k][i]] += work[child.offset + child.n_eliminated + i];
  }
  const std::size_t n = front.nodes.size();
  const std::size_t e = front.n_eliminated;
  for (std::size_t i = 0; i < e; ++i)
    x[i] += values[front.nodes[i]];
  for (std::size_t i = 0; i < own.pivots.size(); ++i)
    std::swap(x[i], x[own.pivots[i] - 1]);
  simd::dispatch([&](auto) { solve_lower(own.left.data(), n, e, !is_cholesky, x); });
}

void Condensation::backward(unsigned index, std::span<double> values,
                            std::span<double> work) const {
  const Front &front = dissection.fronts[index];
  const Factors &own = factors[index];
  double *const x = work.data() + front.offset;
  const std::size_t n = front.nodes.size();
  const std::size_t e = front.n_eliminated;
  for (std::size_t i = e; i < n; ++i)
    x[i] = values[front.nodes[i]];
  simd::dispatch([&](auto) {
    for (std::size_t j = e; j < n && !is_cholesky; j += panel)
      Panel(own.upper_right.data() + (j - e) * e, e, std::min(panel, n - j))
          .subtract_product(x + j, x, 0, e);
    solve_upper(own.left.data(), n, e, is_cholesky, x);
  });
  for (std::size_t i = 0; i < e; ++i)
    values[front.nodes[i]] = x[i];
  for_each_child(front, 4 * entries_worth_a_thread,
                 [&](std::size_t k) { backward(front.children[k], values, work); });
}

} // namespace rhoflow::conforming
