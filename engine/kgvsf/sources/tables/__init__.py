"""Tables as people save them: their files, titles, units, numbers and dates."""

from kgvsf.sources.tables.records import numbers_or_days

__all__ = ["numbers_or_days"]
