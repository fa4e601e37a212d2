#include "solvers/io/vtk_series.h"

#include "solvers/io/text.h"
#include "solvers/io/vtk_file.h"

#include <boost/property_tree/detail/xml_parser_utils.hpp>
#include <vtkCellArray.h>
#include <vtkDoubleArray.h>
#include <vtkHigherOrderHexahedron.h>
#include <vtkHigherOrderQuadrilateral.h>
#include <vtkImageData.h>
#include <vtkNew.h>
#include <vtkPointData.h>
#include <vtkUnstructuredGrid.h>

#include <format>

namespace rhoflow {
namespace {

/// VTK's points and vectors have three components; missing ones are zero.
vtkSmartPointer<vtkDoubleArray> to_array(const Columns &components, int n_components) {
  auto array = vtkSmartPointer<vtkDoubleArray>::New();
  array->SetNumberOfComponents(n_components);
  array->SetNumberOfTuples(components.front().size());
  double *values = array->GetPointer(0);
  for (std::size_t i = 0; i < components.front().size(); ++i)
    for (int k = 0; k < n_components; ++k)
      *values++ = k < std::ssize(components) ? components[k][i] : 0;
  return array;
}

vtkSmartPointer<vtkDataSet> to_data_set(const UniformGrid &grid) {
  std::array<int, 3> sizes{1, 1, 1};
  std::array<double, 3> origin{};
  std::array<double, 3> spacing{1, 1, 1};
  for (std::size_t axis = 0; axis < grid.box.size(); ++axis) {
    sizes[axis] = grid.n_points[axis];
    origin[axis] = grid.box[axis].lower;
    spacing[axis] = grid.box[axis].width() / (sizes[axis] - 1);
  }
  auto image = vtkSmartPointer<vtkImageData>::New();
  image->SetDimensions(sizes.data());
  image->SetOrigin(origin.data());
  image->SetSpacing(spacing.data());
  return image;
}

/// Cells of one type. Point i of each cell's consecutive points is VTK's point `slots[i]`.
vtkSmartPointer<vtkDataSet> unstructured(const Columns &coordinates, int cell_type,
                                         const std::vector<int> &slots) {
  vtkNew<vtkPoints> points;
  points->SetData(to_array(coordinates, 3));
  vtkNew<vtkCellArray> cells;
  cells->Use32BitStorage();
  std::vector<vtkIdType> ids(slots.size());
  for (std::size_t first = 0; first < coordinates.front().size(); first += slots.size()) {
    for (std::size_t i = 0; i < slots.size(); ++i)
      ids[slots[i]] = first + i;
    cells->InsertNextCell(ids.size(), ids.data());
  }
  auto grid = vtkSmartPointer<vtkUnstructuredGrid>::New();
  grid->SetPoints(points);
  grid->SetCells(cell_type, cells);
  return grid;
}

vtkSmartPointer<vtkDataSet> to_data_set(const PointCloud &cloud) {
  return unstructured(cloud.points, VTK_VERTEX, {0});
}

vtkSmartPointer<vtkDataSet> to_data_set(const LagrangeCells &cells) {
  const std::size_t dimension = cells.points.size();
  const int degree = cells.degree;
  const std::array order{degree, degree, degree};
  std::vector<int> slots;
  for (int k = 0; k <= (dimension > 2 ? degree : 0); ++k)
    for (int j = 0; j <= (dimension > 1 ? degree : 0); ++j)
      for (int i = 0; i <= degree; ++i)
        if (dimension == 1)
          slots.push_back(i == 0 ? 0 : (i == degree ? 1 : i + 1));
        else if (dimension == 2)
          slots.push_back(vtkHigherOrderQuadrilateral::PointIndexFromIJK(i, j, order.data()));
        else
          slots.push_back(vtkHigherOrderHexahedron::PointIndexFromIJK(i, j, k, order.data()));
  constexpr std::array types{VTK_LAGRANGE_CURVE, VTK_LAGRANGE_QUADRILATERAL,
                             VTK_LAGRANGE_HEXAHEDRON};
  return unstructured(cells.points, types[dimension - 1], slots);
}

void attach_fields(const Frame &frame, vtkDataSet &data) {
  for (const Field &field : frame.fields) {
    const bool is_scalar = field.components.size() == 1;
    const auto array = to_array(field.components, is_scalar ? 1 : 3);
    // VTK 9.1 writes a name into the XML as it is.
    const std::string name = boost::property_tree::xml_parser::encode_char_entities(field.name);
    array->SetName(name.c_str());
    vtkPointData &point_data = *data.GetPointData();
    point_data.AddArray(array);
    if (is_scalar && !point_data.GetScalars())
      point_data.SetActiveScalars(name.c_str());
    if (!is_scalar && !point_data.GetVectors())
      point_data.SetActiveVectors(name.c_str());
  }
  const auto time = to_array({{frame.time}}, 1);
  time->SetName("time");
  data.GetFieldData()->AddArray(time);
}

void write_frame(const Frame &frame, const std::string &file, OutputFolder &folder) {
  const auto data =
      std::visit([](const auto &shape) { return to_data_set(shape); }, frame.geometry);
  attach_fields(frame, *data);

  write_vtk_file(*data, folder.file(file));
}

/// The index of a frame's pieces, which are named after it.
std::string parallel_index(const Frame &frame, std::span<const std::string> pieces) {
  constexpr std::string_view array =
      "      <PDataArray type=\"Float64\" Name=\"{}\" NumberOfComponents=\"{}\"/>\n";
  std::string text =
      "<?xml version=\"1.0\"?>\n<VTKFile type=\"PUnstructuredGrid\" version=\"0.1\">\n"
      "  <PUnstructuredGrid GhostLevel=\"0\">\n    <PPointData Scalars=\"density\">\n";
  for (const Field &field : frame.fields)
    text += std::format(array, boost::property_tree::xml_parser::encode_char_entities(field.name),
                        field.components.size() == 1 ? 1 : 3);
  text +=
      "    </PPointData>\n    <PPoints>\n" + std::format(array, "Points", 3) + "    </PPoints>\n";
  for (const std::string &piece : pieces)
    text += std::format("    <Piece Source=\"{}\"/>\n",
                        std::filesystem::path(piece).filename().string());
  return text + "  </PUnstructuredGrid>\n</VTKFile>\n";
}

} // namespace

bool is_piece(const Frame &frame) {
  return std::ranges::count(frame.fields, "rank", &Field::name) > 0;
}

void VtkSeries::add(const Frame &frame, OutputFolder &folder) {
  const Team &team = folder.team;
  const std::string stem = std::format("{0}/{0}-{1:04}", name, files.size());
  const std::string file =
      stem + (is_piece(frame)
                  ? ".pvtu"
                  : (std::holds_alternative<UniformGrid>(frame.geometry) ? ".vti" : ".vtu"));
  if (is_piece(frame)) {
    std::vector<std::string> pieces(team.size);
    for (unsigned rank = 0; rank < team.size; ++rank)
      pieces[rank] = std::format("{}.{}.vtu", stem, rank);
    write_frame(frame, pieces[team.rank], folder);
    for (std::size_t k = 0; k < pieces.size() && team.is_leader(); ++k)
      folder.file(pieces[k]);
    if (team.is_leader())
      write_text_file(folder.file(file), parallel_index(frame, pieces));
  } else if (team.is_leader())
    write_frame(frame, file, folder);

  const double before = files.empty() ? 0 : files.back().first;
  files.emplace_back(std::isfinite(frame.time) ? frame.time : (before > 0 ? 2 * before : 1), file);
}

void VtkSeries::finish(OutputFolder &folder) const {
  if (!folder.team.is_leader())
    return;
  std::string text = "<?xml version=\"1.0\"?>\n<VTKFile type=\"Collection\" version=\"0.1\">\n"
                     "  <Collection>\n";
  for (const auto &[time, file] : files)
    text += std::format("    <DataSet timestep=\"{}\" file=\"{}\"/>\n", time, file);
  write_text_file(folder.file(name + ".pvd"), text + "  </Collection>\n</VTKFile>\n");
}

} // namespace rhoflow
