"""The car, as one rigid body on four tyres. The stock one is five bodies joined in Box2D."""

import math

import numpy as np

from speedrun.core.types import Array
from speedrun.envs.racing.state import FRAME, HALF_ROAD, Race, compiled

# Outlines, with y forward. The hull's pieces have density 1, and the wheels 0.1.
HULL = (
    0.02 * np.array([(-60, 130), (60, 130), (60, 110), (-60, 110)]),
    0.02 * np.array([(-15, 120), (15, 120), (20, 20), (-20, 20)]),
    0.02
    * np.array(
        [(25, 20), (50, -10), (50, -40), (20, -90), (-20, -90), (-50, -40), (-50, -10), (-25, 20)]
    ),
    0.02 * np.array([(-50, -90), (50, -90), (50, -120), (-50, -120)]),
)
AXLES = 0.02 * np.array([(-55, 80), (55, 80), (-55, -82), (55, -82)])
WHEEL_RADIUS, HALF_TYRE = 0.54, 0.28
WHEEL = np.array([(-1, 1), (1, 1), (1, -1), (-1, -1)]) * (HALF_TYRE, WHEEL_RADIUS)

_POWER = 40_000.0
_WHEEL_INERTIA = 1.6
_STIFFNESS = 82.0  # tyre force for each unit of slip speed
_GRIP, _GRASS_GRIP = 400.0, 240.0
_LOCK, _LOCK_SLACK = 0.4, math.radians(2)
_TOP_SPEED = 2 / FRAME  # Box2D moves no body more than 2 units in a step
_SKIN = 0.02  # Box2D's polygons touch at this distance


def _mass_properties() -> tuple[float, float, float]:
    """Mass, the y of its centre, and the moment of inertia about that centre."""
    mass = moment = inertia = 0.0
    for outline, density in [(piece, 1.0) for piece in HULL] + [(WHEEL + at, 0.1) for at in AXLES]:
        a, b = outline, np.roll(outline, -1, 0)
        triangles = density * (a[:, 1] * b[:, 0] - a[:, 0] * b[:, 1]) / 2  # outlines run clockwise
        mass += triangles.sum()
        moment += triangles @ (a + b)[:, 1] / 3
        inertia += triangles @ (a * a + a * b + b * b).sum(1) / 6
    return mass, moment / mass, inertia - moment**2 / mass


MASS, CENTRE, INERTIA = _mass_properties()


@compiled
def origin(race: Race) -> tuple[float, float]:
    """Where the outlines' (0, 0) is. The camera and the field's edge go by this point."""
    return race.x + CENTRE * math.sin(race.angle), race.y - CENTRE * math.cos(race.angle)


@compiled
def advance(race: Race, steer: float, gas: float, brake: float) -> None:
    """One frame. As in Box2D, contacts are found before the move and give grip a frame later."""
    race.throttle += min(min(max(gas, 0.0), 1.0) - race.throttle, 0.1)
    cos, sin = math.cos(race.angle), math.sin(race.angle)
    # A wheel keeps the velocity that its joint gave it before the last move.
    before = race.angle - FRAME * race.turn_rate
    old_cos, old_sin = math.cos(before), math.sin(before)
    front_cos, front_sin = (
        math.cos(race.angle + race.steering),
        math.sin(race.angle + race.steering),
    )
    force_x = force_y = torque = 0.0
    for wheel in range(4):
        ax, ay = AXLES[wheel, 0], AXLES[wheel, 1] - CENTRE
        vx = race.vx - race.turn_rate * (old_sin * ax + old_cos * ay)
        vy = race.vy + race.turn_rate * (old_cos * ax - old_sin * ay)
        c, s = (front_cos, front_sin) if wheel < 2 else (cos, sin)
        sideways, forward = _tyre(race, wheel, c * vx + s * vy, c * vy - s * vx, brake)
        fx, fy = c * sideways - s * forward, s * sideways + c * forward
        force_x, force_y = force_x + fx, force_y + fy
        torque += (cos * ax - sin * ay) * fy - (sin * ax + cos * ay) * fx
    _touch_tiles(race, cos, sin, front_cos, front_sin)

    race.vx += FRAME * force_x / MASS
    race.vy += FRAME * force_y / MASS
    race.turn_rate += FRAME * torque / INERTIA
    slowing = _TOP_SPEED / max(math.hypot(race.vx, race.vy), _TOP_SPEED)
    race.vx *= slowing
    race.vy *= slowing
    race.x += FRAME * race.vx
    race.y += FRAME * race.vy
    race.angle += FRAME * race.turn_rate
    turn = min(max(-steer - race.steering, -3 * FRAME), 3 * FRAME)
    if abs(race.steering) >= _LOCK and turn * race.steering >= 0:
        race.steering = math.copysign(min(abs(race.steering), _LOCK + _LOCK_SLACK), race.steering)
    else:
        race.steering += turn


@compiled
def _tyre(
    race: Race, wheel: int, sideways: float, forward: float, brake: float
) -> tuple[float, float]:
    """Spin one wheel, given its hub's speeds. Returns the road's force on it, in the same order."""
    spin = race.spin[wheel]
    if wheel >= 2:
        spin += FRAME * _POWER * race.throttle / (_WHEEL_INERTIA * (abs(spin) + 5))
    braking = abs(spin) if brake >= 0.9 else min(15 * max(brake, 0.0), abs(spin))
    spin -= math.copysign(braking, spin)
    across, along = -_STIFFNESS * sideways, _STIFFNESS * (spin * WHEEL_RADIUS - forward)
    grip = _GRIP if race.on_road[wheel] else _GRASS_GRIP
    share = grip / max(math.sqrt(across * across + along * along), grip)
    race.spin[wheel] = spin - FRAME * share * along * WHEEL_RADIUS / _WHEEL_INERTIA
    return share * across, share * along


@compiled
def corner(race: Race, tile: int, number: int, inner: float, outer: float) -> tuple[float, float]:
    """Corners 0 to 3 of the strip of a tile from `inner` to `outer`, measured to the right."""
    section = tile if number < 2 else (tile if tile else race.tiles) - 1
    offset = outer if number == 1 or number == 2 else inner
    return (
        race.centre_x[section] + offset * race.right_x[section],
        race.centre_y[section] + offset * race.right_y[section],
    )


@compiled
def _touch_tiles(race: Race, cos: float, sin: float, front_cos: float, front_sin: float) -> None:
    for wheel in range(4):
        race.on_road[wheel] = False
    for tile in range(race.tiles):
        dx, dy = race.centre_x[tile] - race.x, race.centre_y[tile] - race.y
        if dx * dx + dy * dy > 144 and tile:  # tile 0 closes the lap, and can be longer
            continue
        for wheel in range(4):
            if race.on_road[wheel] and race.visited[tile]:
                continue
            ax, ay = AXLES[wheel, 0], AXLES[wheel, 1] - CENTRE
            x, y = race.x + cos * ax - sin * ay, race.y + sin * ax + cos * ay
            c, s = (front_cos, front_sin) if wheel < 2 else (cos, sin)
            if _overlaps(race, tile, x, y, c, s):
                race.on_road[wheel] = True
                race.reached += not race.visited[tile]
                race.visited[tile] = True


@compiled
def _overlaps(race: Race, tile: int, x: float, y: float, cos: float, sin: float) -> bool:
    """Whether a wheel at (x, y) touches the convex hull of a tile's corners, as in Box2D: so it
    does if no line parts them. Tile 0 can be folded over, so the diagonals are tried too."""
    u0, v0 = _from_wheel(race, tile, 0, x, y, cos, sin)
    u1, v1 = _from_wheel(race, tile, 1, x, y, cos, sin)
    u2, v2 = _from_wheel(race, tile, 2, x, y, cos, sin)
    u3, v3 = _from_wheel(race, tile, 3, x, y, cos, sin)
    sides = ((v1 - v0, u0 - u1), (v3 - v2, u2 - u3), (v2 - v1, u1 - u2), (v0 - v3, u3 - u0))
    for a, b in (*sides, (1.0, 0.0), (0.0, 1.0), (v2 - v0, u0 - u2), (v3 - v1, u1 - u3)):
        p0, p1, p2, p3 = a * u0 + b * v0, a * u1 + b * v1, a * u2 + b * v2, a * u3 + b * v3
        reach = HALF_TYRE * abs(a) + WHEEL_RADIUS * abs(b) + _SKIN * math.sqrt(a * a + b * b)
        if min(p0, p1, p2, p3) > reach or max(p0, p1, p2, p3) < -reach:
            return False
    return True


@compiled
def _from_wheel(
    race: Race, tile: int, number: int, x: float, y: float, cos: float, sin: float
) -> tuple[float, float]:
    px, py = corner(race, tile, number, -HALF_ROAD, HALF_ROAD)
    return cos * (px - x) + sin * (py - y), cos * (py - y) - sin * (px - x)


def put_on_start(race: Race, start: Array) -> None:
    """Stand the car on a cross-section (heading, x, y)."""
    heading, x, y = start
    # The stock wheels are put down unturned, and as they snap into place they twist the hull.
    twist = -math.sin(heading) * 0.1 * 4 * HALF_TYRE * WHEEL_RADIUS * (AXLES**2).sum() / INERTIA
    race["angle"], race["steering"] = heading + twist, -twist
    race["x"], race["y"] = x - CENTRE * math.sin(heading), y + CENTRE * math.cos(heading)
