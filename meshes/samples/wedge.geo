// A wedge of tetrahedra. Make the mesh with: gmsh -3 wedge.geo
SetFactory("OpenCASCADE");
Wedge(1) = {0, 0, 0, 2, 1, 1};
Mesh.MeshSizeMin = 1;
Physical Surface("base") = Surface In BoundingBox{-0.1, -0.1, -0.1, 0.1, 1.1, 1.1};
Physical Volume("wedge") = {1};
