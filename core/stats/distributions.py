"""The distributions that the statistics need, from scipy.special.

scipy is imported at the first call, since that takes longer than a small report and many reports need none.
"""

from functools import lru_cache


def beta_cdf(x: float, a: float, b: float) -> float:
    from scipy.special import betainc

    return float(betainc(a, b, x))


def beta_quantile(probability: float, a: float, b: float) -> float:
    if b == 1:  # the bound for a case that always passed or always failed needs no scipy
        return float(probability ** (1 / a))
    from scipy.special import betaincinv

    return float(betaincinv(a, b, probability))


def t_tails(t: float, freedom: float) -> float:
    """The chance of a t statistic at least this far from 0."""
    from scipy.special import stdtr

    return float(2 * stdtr(freedom, -abs(t)))


@lru_cache(maxsize=1024)
def t_critical(alpha: float, freedom: float) -> float:
    """The t statistic whose two tails hold `alpha`."""
    from scipy.special import stdtrit

    return float(-stdtrit(freedom, alpha / 2))


def chi2_tail(x: float, freedom: float) -> float:
    """The chance of a χ² statistic at least this large."""
    from scipy.special import chdtrc

    return float(chdtrc(freedom, x))


def f_tail(x: float, numerator_freedom: float, denominator_freedom: float) -> float:
    """The chance of an F statistic at least this large."""
    from scipy.special import fdtrc

    return float(fdtrc(numerator_freedom, denominator_freedom, x))
