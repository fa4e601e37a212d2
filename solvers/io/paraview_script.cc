#include "solvers/io/paraview_script.h"

namespace rhoflow {

std::string_view paraview_script() {
  return R"python("""Shows the results in this folder in ParaView.

    paraview --state=view.py               opens them, at the last time
    pvpython view.py picture.png [TIME]    saves a picture
"""
import re
import sys
from pathlib import Path

from paraview import simple as pv

folder = Path(__file__).resolve().parent
parameters = (folder / "parameters.prm").read_text(encoding="utf-8", errors="replace")
variables = re.search(r"set Variables =(.*)", parameters)[1].replace(",", " ").split()
is_mean_field = re.search(r"set Problem = mean-field", parameters, re.IGNORECASE)
picture = next((word for word in sys.argv[1:2] if word.endswith(".png")), None)

sources = {path.stem: pv.PVDReader(registrationName=path.stem, FileName=str(path))
           for path in sorted(folder.glob("*.pvd"))}
clouds = [source for name, source in sources.items() if name.startswith("particles")]
main = sources["solution"] if "solution" in sources else clouds.pop(0)
scene = pv.GetAnimationScene()
scene.UpdateAnimationUsingDataTimeSteps()
times = list(main.GetProperty("TimestepValues"))
time = float(sys.argv[2]) if picture and len(sys.argv) > 2 else times[-1]
scene.AnimationTime = time
main.UpdatePipeline(time)
has_density = "density" in main.PointData.keys()


def bulk_bounds(times):
    """The box in which the density is not negligible at some of these times."""
    boxes = []
    bulk = pv.Clip(Input=main, ClipType="Scalar", Scalars=["POINTS", "density"], Invert=0)
    for moment in times:
        main.UpdatePipeline(moment)
        bulk.Value = 1e-4 * main.PointData["density"].GetRange()[1]
        bulk.UpdatePipeline(moment)
        boxes.append((bulk if bulk.Value > 0 else main).GetDataInformation().GetBounds())
    pv.Delete(bulk)
    main.UpdatePipeline(time)
    return [(max if i % 2 else min)(box[i] for box in boxes) for i in range(6)]


def line_chart():
    view = pv.CreateView("XYChartView")
    view.BottomAxisTitle = variables[0]
    if has_density:
        bounds = bulk_bounds(times[::-1 - len(times) // 8])
        line = pv.PlotOverLine(registrationName="profile", Input=main, Resolution=2000,
                               Point1=[bounds[0], 0, 0], Point2=[bounds[1], 0, 0])
        curve = pv.Show(line, view)
        curve.UseIndexForXAxis = 0
        curve.XArrayName = "Points_X"
        curve.SeriesVisibility = ["density"]
        curve.SeriesColor = ["density", "0", "0.45", "0.7"]
    elif "mass" in main.PointData.keys():
        curve = pv.Show(main, view)
        curve.UseIndexForXAxis = 0
        curve.XArrayName = "Points_X"
        curve.SeriesVisibility = ["mass"]
        curve.SeriesLineStyle, curve.SeriesMarkerStyle = ["mass", "0"], ["mass", "4"]
    else:
        bins = pv.Histogram(Input=pv.Calculator(Input=main, ResultArrayName="position",
                                                Function="coordsX"), BinCount=60)
        bins.SelectInputArray = ["POINTS", "position"]
        curve = pv.Show(bins, view)
        curve.UseIndexForXAxis = 0
        curve.XArrayName = "bin_extents"
        curve.SeriesVisibility = ["bin_values"]
        curve.SeriesLabel = ["bin_values", "samples"]
    return view


def show_density(view):
    peak = main.PointData["density"].GetRange()[1] or 1
    shown = main if len(variables) == 2 else pv.Contour(
        registrationName="level sets", Input=main, ContourBy=["POINTS", "density"],
        Isosurfaces=[0.05 * peak, 0.3 * peak, 0.7 * peak], ComputeScalars=1)
    display = pv.Show(shown, view)
    display.Representation = "Surface"
    pv.ColorBy(display, ("POINTS", "density"))
    colours = pv.GetColorTransferFunction("density")
    colours.ColorSpace = "RGB"
    colours.RGBPoints = [0, 1, 0.98, 0.9, 0.2, 1, 0.85, 0.56, 0.4, 0.97, 0.46, 0.36,
                         0.6, 0.71, 0.21, 0.48, 0.8, 0.32, 0.07, 0.49, 1, 0.07, 0.05, 0.19]
    colours.AutomaticRescaleRangeMode = "Never"
    colours.RescaleTransferFunction(1e-4 * peak if is_mean_field else 0, peak)
    if len(variables) == 2:
        display.Ambient, display.Diffuse = 1, 0
    if len(variables) == 3:
        display.Opacity = 0.35
    elif is_mean_field:
        colours.MapControlPointsToLogSpace()
        colours.UseLogScale = 1
    else:
        display.NonlinearSubdivisionLevel = 2
        colours.AutomaticRescaleRangeMode = "Clamp and update every timestep"
    display.SetScalarBarVisibility(view, True)
    legend = pv.GetScalarBar(colours, view)
    legend.WindowLocation = "Upper Right Corner"
    legend.TitleColor = legend.LabelColor = [0, 0, 0]
    return display


def show_points(source, view, colour):
    display = pv.Show(source, view)
    display.ColorArrayName = ["POINTS", ""]
    display.AmbientColor = display.DiffuseColor = colour
    display.PointSize = 3 if is_mean_field else 2
    display.Opacity = 1 if is_mean_field else 0.6
    return display


def space_view():
    view = pv.GetActiveViewOrCreate("RenderView")
    view.UseColorPaletteForBackground = 0
    view.Background = [1, 1, 1]
    view.OrientationAxesVisibility = 0
    displays = [show_density(view) if has_density else show_points(main, view, [0, 0.45, 0.7])]
    displays += [show_points(cloud, view, [0, 0.6, 0.75]) for cloud in clouds]

    is_cropped = has_density and not is_mean_field
    bounds = bulk_bounds([time]) if is_cropped else main.GetDataInformation().GetBounds()
    widths = [bounds[2 * d + 1] - bounds[2 * d] for d in range(3)]
    # Variables with very different ranges are stretched to the same length.
    scale = [max(widths) / w if 0 < w < max(widths) / 2.5 else 1 for w in widths]
    for layer, display in enumerate(displays):
        display.Scale = scale
        # ParaView 5.13 renamed this property.
        shift = "Translation" if "Translation" in display.ListProperties() else "Position"
        setattr(display, shift, [0, 0, 0 if len(variables) == 3 else 0.01 * layer * max(widths)])
    axes = view.AxesGrid
    axes.Visibility = axes.UseCustomBounds = 1
    axes.DataScale = scale
    axes.CustomBounds = [x * scale[i // 2] for i, x in enumerate(bounds)]
    axes.GridColor = [0.4, 0.4, 0.4]
    for axis, name in zip("XYZ", variables):
        setattr(axes, axis + "Title", name)
        for part in "Title", "Label":
            setattr(axes, axis + part + "Color", [0, 0, 0])
            setattr(axes, axis + part + "FontSize", 16)
    pv.Render(view)
    if len(variables) == 3:
        view.CameraFocalPoint, view.CameraPosition = [0, 0, 0], [2, -3, 1.5]
        view.CameraViewUp = [0, 0, 1]
    else:
        view.InteractionMode = "2D"
    view.ResetCamera(*axes.CustomBounds)
    return view


view = line_chart() if len(variables) == 1 else space_view()
view.ViewTime = time
pv.SetActiveSource(main)
if picture:
    view.ViewSize = [900, 600]
    pv.SaveScreenshot(picture, view)
else:
    pv.AssignViewToLayout(view)
    pv.Render(view)
)python";
}

} // namespace rhoflow
