"""The 95% interval of a lethal dose: where it could lie for another table from the same source."""

import numpy as np

from ld50.arrays import Floats
from ld50.data.split import TEST_SHARE
from ld50.study.harm import interval
from ld50.study.lethal import crossing

NORMAL_QUANTILE = 1.96
MIN_DEGREES_OF_FREEDOM = 2


def compute_dose_interval(
    doses: Floats, resampled_harm: Floats, repeat_harm: Floats, level: float
) -> tuple[float, float]:
    """Return the doses at which the two edges of a band around the mean harm reach `level`.

    `resampled_harm` is (doses, 1 + resamples) with the measured mean first, and `repeat_harm` is
    (doses, repeats). A bootstrap of so few repeats is too narrow by itself.
    """
    mean = resampled_harm[:, 0]
    bootstrap_width = NORMAL_QUANTILE * np.nanstd(resampled_harm, axis=1)
    width = np.hypot(bootstrap_width, [_get_repeat_width(row) for row in repeat_harm])
    band_low, band_high = crossing(doses, np.column_stack([mean + width, mean - width]), level)
    low, high = interval(crossing(doses, resampled_harm, level))
    return min(low, float(band_low)), max(high, float(band_high))


def _get_repeat_width(harm: Floats) -> float:
    """Return the half-width of a t interval for repeats that share training rows.

    The variance is corrected as in Nadeau and Bengio (2003).
    """
    from scipy.special import stdtrit

    harm = harm[np.isfinite(harm)]
    if len(harm) < 2:  # the largest standard deviation of a value in [0, 1] with this mean
        mean = float(np.clip(harm.sum(), 0, 1))
        return (mean * (1 - mean)) ** 0.5
    quantile = stdtrit(max(len(harm) - 1, MIN_DEGREES_OF_FREEDOM), 0.975)
    return quantile * harm.std(ddof=1) * (1 / len(harm) + TEST_SHARE / (1 - TEST_SHARE)) ** 0.5
