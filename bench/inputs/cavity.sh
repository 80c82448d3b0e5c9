#!/bin/bash
# Writes an OpenFOAM case into the current folder: flow in a square box whose lid slides.
set -eu
dictionary() { # PATH CLASS BODY
    mkdir -p "$(dirname "$1")"
    echo "FoamFile { version 2.0; format ascii; class $2; object $(basename "$1"); } $3" >"$1"
}
dictionary system/controlDict dictionary 'application icoFoam; startFrom startTime; startTime 0; stopAt endTime;
    endTime 0.15; deltaT 0.0005; writeControl timeStep; writeInterval 100000;'
dictionary system/blockMeshDict dictionary 'scale 0.1;
    vertices ((0 0 0) (1 0 0) (1 1 0) (0 1 0) (0 0 0.1) (1 0 0.1) (1 1 0.1) (0 1 0.1));
    blocks (hex (0 1 2 3 4 5 6 7) (64 64 1) simpleGrading (1 1 1));
    boundary (lid { type wall; faces ((3 7 6 2)); } walls { type wall; faces ((0 4 7 3) (2 6 5 1) (1 5 4 0)); });'
dictionary system/decomposeParDict dictionary 'numberOfSubdomains 2; method simple; simpleCoeffs { n (2 1 1); delta 0.001; }'
dictionary system/fvSchemes dictionary 'ddtSchemes { default Euler; } gradSchemes { default Gauss linear; }
    divSchemes { default Gauss linear; } laplacianSchemes { default Gauss linear orthogonal; }
    interpolationSchemes { default linear; } snGradSchemes { default orthogonal; }'
dictionary system/fvSolution dictionary 'solvers { "p.*" { solver PCG; preconditioner DIC; tolerance 1e-7; }
    U { solver smoothSolver; smoother GaussSeidel; tolerance 1e-6; } } PISO { nCorrectors 2; pRefCell 0; pRefValue 0; }'
dictionary constant/transportProperties dictionary 'nu 0.01;'
dictionary 0/U volVectorField 'dimensions [0 1 -1 0 0 0 0]; internalField uniform (0 0 0);
    boundaryField { lid { type fixedValue; value uniform (1 0 0); } walls { type noSlip; } defaultFaces { type empty; } }'
dictionary 0/p volScalarField 'dimensions [0 2 -2 0 0 0 0]; internalField uniform 0;
    boundaryField { "(lid|walls)" { type zeroGradient; } defaultFaces { type empty; } }'
blockMesh
decomposePar
