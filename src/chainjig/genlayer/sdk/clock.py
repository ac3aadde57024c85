"""`datetime` and `time` as contracts see them: stopped at the transaction's time, in UTC."""

import calendar
import datetime as real
import time as real_time
from typing import Self, TypeVar

from chainjig.core.errors import InputError, shown
from chainjig.genlayer.sdk.message import message_raw

Moment = TypeVar("Moment", bound=real.datetime)


EPOCH = real.datetime(1970, 1, 1, tzinfo=real.UTC)


def parse_time(text: str) -> real.datetime:
    """Read an ISO 8601 time as UTC. One without a zone is taken to be in UTC already."""
    return as_utc(real.datetime.fromisoformat(text))


def as_utc(moment: real.datetime) -> real.datetime:
    """Give a moment in UTC. A naive one is taken as UTC, the chain's local zone."""
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=real.UTC)
    return real.datetime.astimezone(moment, real.UTC)


def format_time(moment: real.datetime) -> str:
    """Write a time as a message has it: in UTC, with `Z`, and a fraction of 0, 3 or 6 digits."""
    micros = moment.microsecond
    precision = "seconds"
    if micros:
        precision = "microseconds" if micros % 1000 else "milliseconds"
    return as_utc(moment).isoformat(timespec=precision).replace("+00:00", "Z")


def read_time(moment: str | real.datetime) -> str:
    """Give a user's datetime or ISO 8601 text as a message's time, or raise InputError."""
    try:
        return format_time(moment if isinstance(moment, real.datetime) else parse_time(moment))
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"The time must be ISO 8601, such as '2030-01-31T12:00:00Z', not {shown(moment)}."
        ) from None


def _now() -> real.datetime:
    return parse_time(str(message_raw()["datetime"]))


class _StandsIn(type):
    """A metaclass by which `isinstance` and `issubclass` answer as for the library's own class."""

    def __instancecheck__(cls, instance: object) -> bool:
        if cls in (date, datetime):
            return isinstance(instance, cls.__mro__[1])
        return super().__instancecheck__(instance)

    def __subclasscheck__(cls, subclass: type) -> bool:
        if cls in (date, datetime):
            return issubclass(subclass, cls.__mro__[1])
        return super().__subclasscheck__(subclass)


class date(real.date, metaclass=_StandsIn):  # noqa: N801 - error messages show the name
    """A `datetime.date` that takes today from the transaction, and UTC as the local zone."""

    @classmethod
    def today(cls) -> Self:
        """Give the transaction's date."""
        return cls.fromordinal(_now().toordinal())

    @classmethod
    def fromtimestamp(cls, timestamp: float, /) -> Self:
        """Give the date in UTC of a Unix time."""
        return cls.fromordinal(real.datetime.fromtimestamp(timestamp, real.UTC).toordinal())

    def __repr__(self) -> str:
        return repr(real.date.fromordinal(self.toordinal()))


class datetime(real.datetime, metaclass=_StandsIn):  # noqa: N801
    """A `datetime.datetime` that takes now from the transaction, and UTC as the local zone."""

    @classmethod
    def now(cls, tz: real.tzinfo | None = None) -> Self:
        """Give the transaction's time in `tz`, or naive and in UTC without one."""
        return seen_from(_now(), tz, cls)

    @classmethod
    def utcnow(cls) -> Self:
        """Give the transaction's time, naive and in UTC."""
        return cls.now()

    @classmethod
    def today(cls) -> Self:
        """Give the transaction's time, as `now` does."""
        return cls.now()

    @classmethod
    def fromtimestamp(cls, timestamp: float, tz: real.tzinfo | None = None) -> Self:
        """Give a Unix time's moment in `tz`, or naive and in UTC without one."""
        moment = real.datetime.fromtimestamp(timestamp, real.UTC)
        return seen_from(moment, tz, cls)

    def timestamp(self) -> float:
        """Give the Unix time in seconds. A naive moment is taken as UTC."""
        return (as_utc(self) - EPOCH).total_seconds()

    def astimezone(self, tz: real.tzinfo | None = None) -> Self:
        """Give the same moment in `tz`, or in UTC without one."""
        return seen_from(as_utc(self), tz or real.UTC, type(self))

    def __repr__(self) -> str:
        return repr(real.datetime.combine(self.date(), self.timetz()))


def seen_from(moment: real.datetime, zone: real.tzinfo | None, cls: type[Moment]) -> Moment:
    """Give an aware moment as a `cls` in `zone`. Without a zone it is naive and in UTC."""
    local = real.datetime.astimezone(moment, zone or real.UTC)
    return cls.combine(local.date(), local.time(), zone)


def get_timestamp() -> real.datetime:
    """Give the transaction's time in UTC, cut to whole seconds."""
    return datetime.now(real.UTC).replace(microsecond=0)


def _seconds() -> float:
    return _now().timestamp()


def _nanoseconds() -> int:
    return (_now() - EPOCH) // real.timedelta(microseconds=1) * 1000


def _gmtime(seconds: float | None = None) -> real_time.struct_time:
    return real_time.gmtime(_seconds() if seconds is None else seconds)


def _sleep(seconds: float) -> None:
    raise OSError(29, "I/O error: GenVM cannot sleep")


_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time")

DATETIME_OVERRIDES: dict[str, object] = {"date": date, "datetime": datetime}
TIME_OVERRIDES: dict[str, object] = {
    **dict.fromkeys(_CLOCKS, _seconds),
    **{f"{clock}_ns": _nanoseconds for clock in _CLOCKS},
    "clock_gettime": lambda clock: _seconds(),
    "clock_gettime_ns": lambda clock: _nanoseconds(),
    "gmtime": _gmtime,
    "localtime": _gmtime,
    "mktime": lambda fields: float(calendar.timegm(fields)),
    "strftime": lambda pattern, fields=None: real_time.strftime(pattern, fields or _gmtime()),
    "asctime": lambda fields=None: real_time.asctime(fields or _gmtime()),
    "ctime": lambda seconds=None: real_time.asctime(_gmtime(seconds)),
    "sleep": _sleep,
    "timezone": 0,
    "altzone": 0,
    "daylight": 0,
    "tzname": ("UTC", "UTC"),
}
