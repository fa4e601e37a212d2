#pragma once

#include <filesystem>

class vtkDataSet;

namespace rhoflow {

/// Writes an image or an unstructured grid as XML. Throws a `std::runtime_error` that names the
/// file, also when the disk is full.
void write_vtk_file(vtkDataSet &data, const std::filesystem::path &path);

} // namespace rhoflow
