"""Why a fit failed, and what to do about it."""

import enum


class Status(enum.IntEnum):
    """The outcome of one fit. `fit.status` holds these codes; `Status(code).message` explains."""

    message: str

    def __new__(cls, code: int, message: str = "") -> "Status":
        member = int.__new__(cls, code)
        member._value_ = code
        member.message = message
        return member

    @property
    def label(self) -> str:
        """The name as tables and JSON show it."""
        return self.name.lower()

    OK = 0, "The fit converged."
    NOT_CONVERGED = (
        1,
        "The solver did not converge. Raise max_steps, give init, or move alpha toward 1.",
    )
    COLLAPSED = (
        2,
        "The model collapsed onto a few of the points. Lower alpha, fix the scale, or use more "
        "data.",
    )
    TIED = (
        3,
        "More than half of the points are tied at one value, so the scale collapsed to zero. "
        "Fix the scale, drop a constant column, or use a family for counts.",
    )
    COLLINEAR = (
        4,
        "The columns are collinear, so the covariance is singular. Drop a column that the others "
        "determine.",
    )
    NO_SOLUTION = (
        5,
        "No solution exists: the sample's statistic lies on the boundary of what the family can "
        "reach, as when every count that carries weight is zero, every value is the same, or a "
        "category never occurs. Use more data or another family.",
    )
    TOO_FEW = 6, "There are too few observations for the free parameters. Add data or fix some."
    NON_FINITE = (
        7,
        'The data hold NaN or an infinity. Remove them; nan_policy="omit" leaves NaN out.',
    )
    OUTSIDE_SUPPORT = (
        8,
        "Some data lie outside the family's support. Remove them or choose another family.",
    )
    INVALID_ALPHA = (
        9,
        "This alpha is not valid for the model: it must be finite and positive, and keep the "
        "integral of p^alpha finite, which data that pile up at an edge may not allow. Move alpha "
        "toward 1.",
    )
    INVALID_WEIGHTS = 10, "Some weights are negative or not finite. Weights are frequencies."
    INVALID_PARAMETER = (
        11,
        "A fixed field or a field of init lies outside its domain, or is NaN. Check its value.",
    )
    OUT_OF_RANGE = (
        12,
        "The estimate is too large or too small for this float type. Rescale the data, or use "
        "float64.",
    )
    NOT_NORMALIZED = (
        13,
        "The density does not integrate to 1 over its support. Check the constant in log_prob and "
        "the support; if both are right, the density is too rough or too rounded to integrate.",
    )
    DIVERGENT = (
        14,
        "The power integral of the density diverges at this alpha, at a pole or in a tail. Move "
        "alpha toward 1.",
    )
    WRONG_INTEGRAL = (
        15,
        "The family's log_power_integral disagrees with the quadrature of its log_prob. Correct "
        "it, or remove it.",
    )


class FitWarning(UserWarning):
    """Some fits of a call failed. Their parameters are NaN, and `fit.status` says why."""


class FitError(RuntimeError):
    """Raised by `fit.check()` when any fit failed."""
