"""The five products, and how the panel's one date becomes each algorithm's parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from qgis.PyQt.QtCore import QDate, Qt

from ..about import tr
from ..tasks import FIRST_IMAGE_ISO_DATE, MAX_LEAD_DAYS

FIRST_IMAGE = QDate.fromString(FIRST_IMAGE_ISO_DATE, Qt.DateFormat.ISODate)
SEASON_DAYS = 240
MOISTURE_DAYS = 45


@dataclass(frozen=True)
class Product:
    """An algorithm as the panel offers it."""

    algorithm: str
    date_label: str
    inputs: Callable[[QDate, QDate], dict[str, Any]]  # from the chosen date and today
    usual_lead: int = 0  # days from today to the date first offered
    looks_back: bool = True
    looks_ahead: bool = False

    def date_range(self, today: QDate) -> tuple[QDate, QDate]:
        """The first and the last date that may be chosen."""
        return (
            FIRST_IMAGE if self.looks_back else today.addDays(1),
            today.addDays(MAX_LEAD_DAYS if self.looks_ahead else 0),
        )


def products() -> list[Product]:
    """In the order of the panel's list."""
    return [
        Product("kgvsf:cloudfill", tr("Day to show"), lambda date, _: {"DATE": date}),
        Product(
            "kgvsf:futureimage",
            tr("Day to predict"),
            lambda date, _: {"DATE": date},
            usual_lead=30,
            looks_back=False,
            looks_ahead=True,
        ),
        Product(
            "kgvsf:cropmap",
            tr("{} days until").format(SEASON_DAYS),
            lambda date, _: {"START": date.addDays(-SEASON_DAYS), "END": date},
        ),
        Product(
            "kgvsf:soilmoisture",
            tr("{} days until").format(MOISTURE_DAYS),
            lambda date, _: {"START": date.addDays(-MOISTURE_DAYS), "END": date},
            usual_lead=14,
            looks_ahead=True,
        ),
        Product(
            "kgvsf:nextcleardate",
            tr("Look ahead until"),
            lambda date, today: {"HORIZON": today.daysTo(date)},
            usual_lead=30,
            looks_back=False,
            looks_ahead=True,
        ),
    ]
