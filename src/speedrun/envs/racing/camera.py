"""What the driver sees. The stock picture is drawn at 1000 x 800 and shrunk; ours is drawn at its
final size. It lacks only the score's digits and the stripes on the tyres."""

import math
from typing import NamedTuple, Self

import numpy as np

from speedrun.core.types import Array
from speedrun.envs.racing.car import AXLES, HULL, WHEEL, corner, origin
from speedrun.envs.racing.paint import add_box, add_polygon, merge
from speedrun.envs.racing.state import FIELD, FRAME, HALF_ROAD, Race, compiled

_WIDTH, _HEIGHT = 1000, 800  # of the stock window, in which the sizes below are given
_CAR_X, _CAR_Y, _DASHBOARD_Y = 500, 600, 700
_KERB = 8 / 6
_COLORS = np.array(
    [
        *[(102, 102, 102), (104, 104, 104), (107, 107, 107)],  # new tiles, in turn
        *[
            (255, 255, 255),
            (255, 0, 0),
            (102, 204, 102),
            (102, 230, 102),
            (204, 0, 0),
            (14, 14, 14),
        ],
        *[(0, 0, 255), (51, 0, 255), (0, 255, 0)],
    ]
)
_WHITE, _RED, _GRASS, _PATCH, _PAINT, _RUBBER, _BLUE, _VIOLET, _GREEN = range(3, 12)
_HULL_POINTS = np.concatenate(HULL)
_HULL_STARTS = np.cumsum([0] + [len(piece) for piece in HULL])


class Camera(NamedTuple):
    """Colours, and room to work in."""

    colors: Array
    image: Array
    layer: Array
    points: Array

    @classmethod
    def make(cls, height: int, width: int, mix: Array) -> Self:
        """`mix` is [C, 3], and gives each channel of the picture from red, green and blue."""
        shrunk = (_COLORS - 2).clip(0)  # the stock shrinking rounds down twice
        shrunk[_PATCH] -= shrunk[_GRASS]
        colors = np.column_stack([shrunk @ mix.T, np.ones(len(_COLORS))]).astype(np.float32)
        image = np.zeros((len(mix), height, width), np.float32)
        layer = np.zeros((len(mix) + 1, height + 1, width), np.float32)
        return cls(colors, image, layer, np.zeros((8, 2)))


@compiled
def photograph_row(
    races: Array, row: int, colors: Array, image: Array, layer: Array, points: Array, out: Array
) -> None:
    """For Python, which passes a Camera's arrays much faster one by one."""
    photograph(races[row], Camera(colors, image, layer, points), out)


@compiled
def photograph(race: Race, camera: Camera, out: Array) -> None:
    """Draw into `out`, uint8 [C, H, W]."""
    image = camera.image
    channels, height, width = image.shape
    opening = min((race.frames + 1) * FRAME, 1.0)
    zoom = 0.6 + 15.6 * opening
    across, down = zoom * width / _WIDTH, zoom * height / _HEIGHT  # pixels for a unit of length
    horizon = height * _DASHBOARD_Y / _HEIGHT
    rows = math.ceil(horizon)
    _grass(race, camera, across, down, rows)
    _road(race, camera, across, down)
    merge(image, camera.layer, 0, rows)
    camera.layer[:, rows:] = 0
    _car(race, camera, across, down)
    image[:, rows - 1] *= np.float32(1 - (rows - horizon))
    image[:, rows:] = 0
    _dashboard(race, camera)
    for c in range(channels):
        for y in range(height):
            line, pixels = image[c, y], out[c, y]
            for x in range(width):
                pixels[x] = np.int32(
                    min(max(line[x], np.float32(0)), np.float32(255)) + np.float32(0.5)
                )


@compiled
def _grass(race: Race, camera: Camera, across: float, down: float, rows: int) -> None:
    """A field with a lighter patch on every other square, each way, and black beyond it."""
    image, f = camera.image, np.float32
    channels, height, width = image.shape
    cos, sin = math.cos(race.angle), math.sin(race.angle)
    x0, y0 = origin(race)
    period = FIELD / 10  # u and v below count these
    du, dv = f(cos / across / period), f(sin / across / period)
    sharpness = f(period * math.sqrt(across * down))
    zero, quarter, half, one = f(0), f(0.25), f(0.5), f(1)
    left = (0.5 - width * _CAR_X / _WIDTH) / across
    for y in range(rows):
        ahead = (height * _CAR_Y / _HEIGHT - y - 0.5) / down
        u0, v0 = (
            f((x0 + cos * left - sin * ahead) / period),
            f((y0 + sin * left + cos * ahead) / period),
        )
        for c in range(channels):
            line, plain, lighter = image[c, y], camera.colors[_GRASS, c], camera.colors[_PATCH, c]
            for x in range(width):
                u, v = u0 + du * f(x), v0 + dv * f(x)
                in_u = half + sharpness * (quarter - abs(u - quarter - np.floor(u + quarter)))
                in_v = half + sharpness * (quarter - abs(v - quarter - np.floor(v + quarter)))
                in_field = half + sharpness * (f(10) - max(abs(u), abs(v)))
                patch = min(max(in_u, zero), one) * min(max(in_v, zero), one)
                line[x] = (plain + lighter * patch) * min(max(in_field, zero), one)


@compiled
def _road(race: Race, camera: Camera, across: float, down: float) -> None:
    _, height, width = camera.image.shape
    cos, sin = math.cos(race.angle), math.sin(race.angle)
    x0, y0 = origin(race)
    car_x, car_y, points = width * _CAR_X / _WIDTH, height * _CAR_Y / _HEIGHT, camera.points
    for tile in range(race.tiles):
        dx, dy = race.centre_x[tile] - x0, race.centre_y[tile] - y0
        right, ahead = cos * dx + sin * dy, cos * dy - sin * dx
        margin = 10 if tile else 20
        if (abs(right) - margin) * across > car_x or (ahead - margin) * down > car_y:
            continue
        if (ahead + margin) * down < height * (_CAR_Y - _DASHBOARD_Y) / _HEIGHT:
            continue
        side = race.kerb[tile]
        for is_kerb in range(1 + (side != 0)):
            inner, outer = -HALF_ROAD, HALF_ROAD
            color = 0 if race.visited[tile] else tile % 3
            if is_kerb:
                inner, outer, color = (
                    side * HALF_ROAD,
                    side * (HALF_ROAD + _KERB),
                    _WHITE + tile % 2,
                )
            for number in range(4):
                x, y = corner(race, tile, number, inner, outer)
                points[number, 0] = car_x + across * (cos * (x - x0) + sin * (y - y0))
                points[number, 1] = car_y - down * (cos * (y - y0) - sin * (x - x0))
            add_polygon(camera.layer, points, 4, camera.colors[color])


@compiled
def _car(race: Race, camera: Camera, across: float, down: float) -> None:
    _, height, width = camera.image.shape
    car_x, car_y, points = width * _CAR_X / _WIDTH, height * _CAR_Y / _HEIGHT, camera.points
    for wheel in range(4):
        cos, sin = (math.cos(race.steering), math.sin(race.steering)) if wheel < 2 else (1.0, 0.0)
        for i in range(4):
            points[i, 0] = car_x + across * (
                AXLES[wheel, 0] + cos * WHEEL[i, 0] - sin * WHEEL[i, 1]
            )
            points[i, 1] = car_y - down * (AXLES[wheel, 1] + sin * WHEEL[i, 0] + cos * WHEEL[i, 1])
        add_polygon(camera.layer, points, 4, camera.colors[_RUBBER])
    for piece in range(len(_HULL_STARTS) - 1):
        start, count = _HULL_STARTS[piece], _HULL_STARTS[piece + 1] - _HULL_STARTS[piece]
        for i in range(count):
            points[i, 0] = car_x + across * _HULL_POINTS[start + i, 0]
            points[i, 1] = car_y - down * _HULL_POINTS[start + i, 1]
        add_polygon(camera.layer, points, count, camera.colors[_PAINT])
    merge(camera.image, camera.layer, int(car_y - 2.7 * down), int(car_y + 2.7 * down) + 1)


@compiled
def _dashboard(race: Race, camera: Camera) -> None:
    """Upright bars for speed and the four wheels' spin; level ones for steering and turn rate."""
    sx, sy = camera.image.shape[2] / _WIDTH, camera.image.shape[1] / _HEIGHT
    for gauge in range(7):
        if gauge == 0:
            value, x, dx, y, dy, color = (
                math.hypot(race.vx, race.vy),
                125.0,
                25.0,
                780.0,
                -0.4,
                _WHITE,
            )
        elif gauge < 5:
            value, x, dx, y, dy = race.spin[gauge - 1], 150.0 + 25 * gauge, 24.0, 780.0, -0.2
            color = _BLUE if gauge < 3 else _VIOLET
        elif gauge == 5:
            value, x, dx, y, dy, color = race.steering, 500.0, -250.0, 720.0, 40.0, _GREEN
        else:
            value, x, dx, y, dy, color = race.turn_rate, 750.0, -20.0, 720.0, 40.0, _RED
        if abs(value) > 1e-4:
            x1, y1 = (x + dx, y + dy * value) if gauge < 5 else (x + dx * value, y + dy)
            x1, y1 = np.floor(x1), np.floor(y1)  # the stock bars fill whole pixels, ends included
            left, right, top, bottom = min(x, x1), max(x, x1) + 1, min(y, y1), max(y, y1) + 1
            add_box(
                camera.image, sx * left, sx * right, sy * top, sy * bottom, camera.colors[color]
            )
