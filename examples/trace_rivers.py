"""Finds the rivers and drainage basins of a landscape from its heights alone, and draws them.

The heights are the digital elevation model of the Jacksboro Fault area in Tennessee, which
Matplotlib ships as sample data (jacksboro_fault_dem.npz). Cells are numbered row by row.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import cbook, colormaps
from PIL import Image

import indexjit as ij

METRES_PER_DEGREE = 111_200
RIVER_CELLS = 150  # A cell is drawn as a river if at least this many drain through it.
BASINS_SHOWN = 6

# Water stands on a cell as high as its ground, or just above its lowest neighbour. The millimetre
# gives lakes and plains a slope towards their exits.
settle = ij.compile("maximum(ground[cell], min(level[cell[:, None] + step], axis=1) + 1)")

steepest_neighbour = ij.compile("""
    drop := level[cell, None] - level[cell[:, None] + step]
    cell + step[argmax(drop / distance, axis=1)]
""")

# Each cell passes its count to the one `ahead` of it, and then looks twice as far downstream. A
# plan reads its arrays as they were at the call, so no count is passed on twice in one round.
pass_on = ij.compile("count[ahead] += count; ahead[ahead]", padding=-1, fill_value=-1)


class Terrain(NamedTuple):
    ground: np.ndarray  # The height of each cell in millimetres
    shape: tuple[int, int]
    inner: np.ndarray  # The cells that are not on the map's edge
    step: np.ndarray  # From a cell's number to those of its eight neighbours
    distance: np.ndarray  # To each of those neighbours, in metres
    cell_km2: float


def load_terrain() -> Terrain:
    with cbook.get_sample_data("jacksboro_fault_dem.npz") as model:
        metres = model["elevation"]
        tall = METRES_PER_DEGREE * model["dy"]
        wide = METRES_PER_DEGREE * model["dx"] * np.cos(np.radians(model["ymin"]))
    down, right = np.array([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]).T
    return Terrain(
        ground=1000 * metres.astype(np.int32).ravel(),
        shape=metres.shape,
        inner=np.arange(metres.size).reshape(metres.shape)[1:-1, 1:-1].ravel(),
        step=down * metres.shape[1] + right,
        distance=np.hypot(down * tall, right * wide),
        cell_km2=tall * wide / 1e6,
    )


def fill_hollows(terrain: Terrain) -> np.ndarray:
    """Floods the map, and lets it drain over its edges. Gives the level that each cell keeps."""
    level = terrain.ground.copy()
    level[terrain.inner] = 2 * level.max()
    while True:
        lower = settle(ground=terrain.ground, cell=terrain.inner, level=level, step=terrain.step)
        if np.array_equal(lower, level[terrain.inner]):
            return level
        ij.at(level)[terrain.inner].set(lower)


def find_downstream(terrain: Terrain, level: np.ndarray) -> np.ndarray:
    """The cell that each one drains into, or -1 where the water leaves the map."""
    downstream = np.full(len(level), -1)
    downstream[terrain.inner] = steepest_neighbour(
        level=level, cell=terrain.inner, step=terrain.step, distance=terrain.distance
    )
    return downstream


def count_upstream(downstream: np.ndarray) -> np.ndarray:
    """How many cells drain through each one, itself included."""
    count, ahead = np.ones(len(downstream), np.int64), downstream
    while ahead.max() >= 0:
        ahead = pass_on(count, ahead)
    return count


def find_outlets(downstream: np.ndarray) -> np.ndarray:
    """The cell on the map's edge at which each cell's water leaves."""
    outlet = ij.where(downstream < 0, ij.arange(len(downstream)), downstream).get()
    while not np.array_equal(further := ij.at(outlet)[outlet].get(), outlet):
        outlet = further
    return outlet


def draw(terrain: Terrain, rank: np.ndarray, count: np.ndarray, path: Path) -> None:
    """Gives each large basin a hue, with a shade for each band of height, and rivers in blue."""
    hues = np.array([*colormaps["Set2"].colors[:BASINS_SHOWN], (0.8, 0.8, 0.8)])
    shades = np.linspace(0.7, 1, 6)
    land = 1 - (1 - hues[:, None]) * shades[:, None] ** 3
    palette = np.vstack([land.reshape(-1, 3), (0.05, 0.2, 0.55)])
    band = (terrain.ground - terrain.ground.min()) * len(shades) // (np.ptp(terrain.ground) + 1)
    colour = ij.minimum(rank, BASINS_SHOWN) * len(shades) + band
    pixels = ij.where(count >= RIVER_CELLS, len(palette) - 1, colour).astype(np.uint8).get()
    picture = Image.fromarray(pixels.reshape(terrain.shape))
    picture.putpalette((255 * palette).astype(np.uint8).tobytes())
    # Cells are about 4 wide to 5 tall on the ground.
    size = (8 * picture.width // 5, 2 * picture.height)
    picture.resize(size, Image.Resampling.NEAREST).save(path, optimize=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default="rivers.png", help="the output")
    path = parser.parse_args(arguments).picture

    terrain = load_terrain()
    downstream = find_downstream(terrain, fill_hollows(terrain))
    basins = ij.unique(find_outlets(downstream))
    metres = ij.at(terrain.ground) / 1000
    cells, mean, peak = ij.get(basins.counts, ij.mean(metres, by=basins), ij.max(metres, by=basins))
    by_size = np.argsort(-cells, kind="stable")

    print("Basin  Area (km2)  Mean height (m)  Peak (m)")
    for number, basin in enumerate(by_size[:BASINS_SHOWN], 1):
        area = cells[basin] * terrain.cell_km2
        print(f"{number:5}{area:12.0f}{mean[basin]:17.0f}{peak[basin]:10.0f}")
    draw(terrain, ij.at(np.argsort(by_size))[basins].get(), count_upstream(downstream), path)
    print(f"The map is in {path}.")


if __name__ == "__main__":
    main()
