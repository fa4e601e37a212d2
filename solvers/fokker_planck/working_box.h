#pragma once

// A working box is given in the coordinates `axes.project(x)`.

#include "meshes/geometry.h"
#include "solvers/fokker_planck/model.h"

namespace rhoflow::conforming {

/// The same function of those coordinates.
Formula along_axes(const Formula &formula, const Triad &axes, unsigned dim);

/// The hull, in those coordinates, of a box in the variables.
Box projected_box(const Box &box, const Triad &axes);

/// Widens `box` to hold `other`.
void include_box(Box &box, const Box &other);

/// As much of `outer` as can be added to `inner` before one of the model's formulas overflows.
Box where_finite(const Model &model, const Triad &axes, Box inner, Box outer);

} // namespace rhoflow::conforming
