"""Student's t distribution."""

import numpy as np

_GRID_POINTS = 8193


def compute_t_critical_value(confidence: float, degrees_of_freedom: float) -> float:
    """Return the t for which |T| <= t with probability `confidence`.

    With T = sqrt(n) * tan(angle), the angle has a density proportional to cos(angle) ** (n - 1) on
    a finite interval, which the midpoint rule integrates accurately for any real n >= 1.
    """
    angles = np.linspace(0, np.pi / 2, _GRID_POINTS)
    densities = np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees_of_freedom - 1)
    cumulative = np.append(0, densities.cumsum())
    angle = np.interp(confidence * cumulative[-1], cumulative, angles)
    return float(np.sqrt(degrees_of_freedom) * np.tan(angle))
