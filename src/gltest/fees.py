"""Fee profiles, which chainjig does not collect."""

from chainjig.genlayer.compat.lacking import lacking

__getattr__ = lacking(
    __name__,
    "FeeProfileCollector get_fee_profile_collector maybe_record_fee_observation "
    "reset_fee_profile_collector",
    "It collects no fee profile. Use genlayer-test, in an environment of its own, for that.",
)


def fee_profile_enabled() -> bool:
    """Give False, as chainjig collects no fee profile."""
    return False
