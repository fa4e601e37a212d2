// Two rooms joined by a corridor, with a door in each far wall. Make the mesh with:
// gmsh -2 two_rooms.geo
x[] = {-2.5, -0.5, -0.5, 0.5, 0.5, 2.5, 2.5, 2.5, 2.5, 0.5, 0.5, -0.5, -0.5, -2.5, -2.5, -2.5};
y[] = {-1, -1, -0.2, -0.2, -1, -1, -0.3, 0.3, 1, 1, 0.2, 0.2, 1, 1, 0.3, -0.3};
For i In {0:15}
  Point(i + 1) = {x[i], y[i], 0, 0.8};
EndFor
For i In {0:15}
  Line(i + 1) = {i + 1, (i + 1) % 16 + 1};
EndFor
Curve Loop(1) = {1:16};
Plane Surface(1) = {1};
Physical Curve("east door") = {7};
Physical Curve("west door") = {15};
Physical Surface("rooms") = {1};
