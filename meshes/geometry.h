#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace rhoflow {

/// A point or direction in up to three dimensions. Unused coordinates are zero.
struct Vec : std::array<double, 3> {
  constexpr Vec(double x = 0, double y = 0, double z = 0) : std::array<double, 3>{x, y, z} {}
  explicit Vec(std::span<const double> coordinates) : Vec() {
    std::ranges::copy(coordinates, begin());
  }

  static Vec unit(unsigned axis) {
    Vec direction;
    direction[axis] = 1;
    return direction;
  }
};

inline Vec operator+(const Vec &a, const Vec &b) {
  return {a[0] + b[0], a[1] + b[1], a[2] + b[2]};
}
inline Vec operator-(const Vec &a, const Vec &b) {
  return {a[0] - b[0], a[1] - b[1], a[2] - b[2]};
}
inline Vec operator*(double factor, const Vec &a) {
  return {factor * a[0], factor * a[1], factor * a[2]};
}
inline Vec &operator+=(Vec &a, const Vec &b) {
  return a = a + b;
}
inline double dot(const Vec &a, const Vec &b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}
inline double norm(const Vec &a) {
  return std::sqrt(dot(a, a));
}
inline Vec normalized(const Vec &a) {
  return 1 / norm(a) * a;
}
inline Vec between(const Vec &a, const Vec &b, double fraction) {
  return a + fraction * (b - a);
}
inline Vec cross(const Vec &a, const Vec &b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

/// Three vectors. In fewer dimensions the unused ones are the coordinate axes.
struct Triad : std::array<Vec, 3> {
  Triad() : std::array<Vec, 3>{Vec::unit(0), Vec::unit(1), Vec::unit(2)} {}

  double determinant() const { return dot((*this)[0], cross((*this)[1], (*this)[2])); }
  /// The products of the three vectors with `x`.
  Vec project(const Vec &x) const {
    return {dot((*this)[0], x), dot((*this)[1], x), dot((*this)[2], x)};
  }
  Vec combine(const Vec &factors) const {
    return factors[0] * (*this)[0] + factors[1] * (*this)[1] + factors[2] * (*this)[2];
  }
  /// The triad whose `combine` undoes this one's `project`.
  Triad dual() const {
    const double scale = 1 / determinant();
    Triad result;
    for (unsigned i = 0; i < 3; ++i)
      result[i] = scale * cross((*this)[(i + 1) % 3], (*this)[(i + 2) % 3]);
    return result;
  }
};

/// The points x with normal · x = offset. The normal has length 1.
struct Plane {
  Vec normal;
  double offset = 0;

  double distance(const Vec &x) const { return dot(normal, x) - offset; }
};

constexpr unsigned integer_power(unsigned base, unsigned exponent) {
  return exponent == 0 ? 1 : base * integer_power(base, exponent - 1);
}

/// The digits of `index` in the given base: a place in a lattice whose first axis runs fastest.
constexpr std::array<unsigned, 3> lattice_place(unsigned index, unsigned base) {
  return {index % base, index / base % base, index / (base * base)};
}

} // namespace rhoflow
