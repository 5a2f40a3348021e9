"""Heat spreads through a periodic plate of CuPy arrays. Usage: mpiexec -n 4 python3 halo.py

Each rank owns a tile, and exchanges its four edges with its neighbours in every step. The plate
starts as one wave, which each step only damps, so the program can check its answer.
"""

import math
import sys

import cupy
from mpi4py import MPI

SIDE, STEPS, RATE = 256, 50, 0.125


def line(axis: int, index: int) -> MPI.Datatype:
    """A row or a column of a tile, which lies in a frame one point wide."""
    part, start = [SIDE, SIDE], [1, 1]
    part[axis], start[axis] = 1, index
    return MPI.DOUBLE.Create_subarray([SIDE + 2, SIDE + 2], part, start).Commit()


def main() -> int:
    host = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED)
    cupy.cuda.Device(host.rank % cupy.cuda.runtime.getDeviceCount()).use()
    tiles = MPI.Compute_dims(MPI.COMM_WORLD.size, 2)
    grid = MPI.COMM_WORLD.Create_cart(tiles, periods=[True, True])
    shifts = [
        (*grid.Shift(axis, direction), line(axis, edge), line(axis, frame))
        for axis in (0, 1)
        for direction, edge, frame in [(1, SIDE, 0), (-1, 1, SIDE + 1)]
    ]

    angles = [2 * math.pi / (count * SIDE) for count in tiles]
    x, y = (angles[axis] * (grid.coords[axis] * SIDE + cupy.arange(SIDE)) for axis in (0, 1))
    wave = cupy.sin(x[:, None] + y)
    heat = cupy.zeros((SIDE + 2, SIDE + 2))
    inside = heat[1:-1, 1:-1]
    inside[:] = wave
    for _ in range(STEPS):
        # MPI does not wait for kernels, so the program must, before it passes their data.
        cupy.cuda.get_current_stream().synchronize()
        for source, target, edge, frame in shifts:
            grid.Sendrecv([heat, 1, edge], target, recvbuf=[heat, 1, frame], source=source)
        around = heat[:-2, 1:-1] + heat[2:, 1:-1] + heat[1:-1, :-2] + heat[1:-1, 2:]
        inside += RATE * (around - 4 * inside)

    damping = 1 - sum(2 * RATE * (1 - math.cos(angle)) for angle in angles)
    error = ((inside - damping**STEPS * wave) ** 2).sum().reshape(1)
    cupy.cuda.get_current_stream().synchronize()
    grid.Allreduce(MPI.IN_PLACE, error)
    is_right = error.item() < 1e-16
    if grid.rank == 0:
        print(f"{tiles[0]} x {tiles[1]} tiles, {STEPS} steps: {'correct' if is_right else 'WRONG'}")
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
