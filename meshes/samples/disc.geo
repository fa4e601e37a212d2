// The unit disc. Make the mesh with: gmsh -2 -order 2 disc.geo
Point(1) = {0, 0, 0, 0.5};
Point(2) = {1, 0, 0, 0.25};
Point(3) = {0, 1, 0, 0.25};
Point(4) = {-1, 0, 0, 0.25};
Point(5) = {0, -1, 0, 0.25};
Circle(1) = {2, 1, 3};
Circle(2) = {3, 1, 4};
Circle(3) = {4, 1, 5};
Circle(4) = {5, 1, 2};
Curve Loop(1) = {1, 2, 3, 4};
Plane Surface(1) = {1};
Point{1} In Surface{1};
Physical Curve("north") = {1, 2};
Physical Curve("south") = {3, 4};
Physical Surface("disc") = {1};
