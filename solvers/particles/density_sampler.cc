#include "solvers/particles/density_sampler.h"

#include <numeric>

namespace rhoflow {

DensitySampler::DensitySampler(const Formula &density, const Box &domain)
    : cover(cover_density(density, domain, 1e-12)), evaluator(density) {
  for (const DensityCover::Piece &piece : cover.pieces)
    cumulative_share.push_back(volume_under_ceilings += piece.ceiling * piece.volume());
  if (!(volume_under_ceilings < 1e4 * cover.mass))
    throw FormulaError("the formula has no usable upper bound, so points cannot be drawn from it");
  for (double &share : cumulative_share)
    share /= volume_under_ceilings;

  first_piece.resize(4 * cover.pieces.size());
  for (std::size_t i = 0; i < first_piece.size(); ++i)
    first_piece[i] = std::ranges::lower_bound(cumulative_share, 1.0 * i / first_piece.size()) -
                     cumulative_share.begin();
}

std::size_t DensitySampler::piece_at(double fraction) const {
  std::size_t piece = first_piece[static_cast<std::size_t>(fraction * first_piece.size())];
  while (cumulative_share[piece] < fraction)
    ++piece;
  return piece;
}

/// Rows of numbers: one for each coordinate, then the formula's value as a share of its ceiling,
/// then a uniform number to compare that with.
struct DensitySampler::Proposals {
  static constexpr std::size_t size = 256;

  explicit Proposals(std::size_t dimension) : numbers((dimension + 2) * size) {
    for (std::size_t axis = 0; axis < dimension; ++axis)
      points.emplace_back(row(axis));
  }
  double *row(std::size_t index) { return &numbers[index * size]; }

  std::vector<double> numbers;
  std::vector<Argument> points;
};

void DensitySampler::propose(const RandomStream &random, std::uint64_t counter,
                             Proposals &proposals) const {
  const std::size_t dimension = cover.hull.size();
  double *const shares = proposals.row(dimension);
  std::array<double, Proposals::size> ceilings{};
  random.uniform(counter, proposals.numbers);
  for (std::size_t i = 0; i < Proposals::size; ++i) {
    const DensityCover::Piece &piece = cover.pieces[piece_at(shares[i])];
    for (std::size_t axis = 0; axis < dimension; ++axis)
      proposals.row(axis)[i] = piece.box[axis].at(proposals.row(axis)[i]);
    ceilings[i] = piece.ceiling;
  }
  evaluator(proposals.points, Proposals::size, std::array{shares});
  for (std::size_t i = 0; i < Proposals::size; ++i)
    shares[i] = shares[i] > 0 ? shares[i] / ceilings[i] : 0;
}

Columns DensitySampler::draw(const RandomStream &random, std::size_t n) const {
  const std::size_t dimension = cover.hull.size();
  Proposals proposals(dimension);
  Columns points(dimension, std::vector<double>(n));
  for (std::size_t round = 0, n_drawn = 0; n_drawn < n; ++round) {
    propose(random, round, proposals);
    for (std::size_t i = 0; i < Proposals::size && n_drawn < n; ++i) {
      for (std::size_t axis = 0; axis < dimension; ++axis)
        points[axis][n_drawn] = proposals.row(axis)[i];
      n_drawn += proposals.row(dimension + 1)[i] < proposals.row(dimension)[i];
    }
  }
  return points;
}

double DensitySampler::integral(const RandomStream &random, std::size_t n) const {
  Proposals proposals(cover.hull.size());
  const double *const shares = proposals.row(cover.hull.size());
  double sum = 0;
  std::size_t round = 0;
  for (; round * Proposals::size < n; ++round) {
    propose(random, round, proposals);
    sum += std::reduce(shares, shares + Proposals::size);
  }
  return volume_under_ceilings * sum / (round * Proposals::size);
}

} // namespace rhoflow
