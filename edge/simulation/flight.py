"""The demo's flight: straight and level towards a fire. Metres are north and east of the fire."""

import math

from edge.config.schema import Mount
from edge.telemetry.track import METRES_PER_DEG

FIRE_LAT_DEG, FIRE_LON_DEG, GROUND_MSL_M = 47.3976, 8.5483, 488.0
HEIGHT_M = 70.0
START_NORTH_M, START_EAST_M = 40.0, -330.0
SPEED_EAST_M_S = 14.0
HEADING_DEG = 90.0
DURATION_S = 8.0
HFOV_DEG = 65.0
MOUNT = Mount(pitch_deg=-9.0)


def north_east_m(time_s: float) -> tuple[float, float]:
    return START_NORTH_M, START_EAST_M + SPEED_EAST_M_S * time_s


def lat_lon_deg(time_s: float) -> tuple[float, float]:
    north_m, east_m = north_east_m(time_s)
    metres_per_lon_deg = METRES_PER_DEG * math.cos(math.radians(FIRE_LAT_DEG))
    return FIRE_LAT_DEG + north_m / METRES_PER_DEG, FIRE_LON_DEG + east_m / metres_per_lon_deg
