"""The five products, and how the panel's one date becomes each algorithm's parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from qgis.PyQt.QtCore import QDate

from ..about import tr

FIRST_IMAGE = QDate(2015, 6, 27)
MAX_LEAD_DAYS = 180
SEASON_DAYS = 240
MOISTURE_DAYS = 45


@dataclass(frozen=True)
class Product:
    algorithm: str
    date_label: str
    inputs: Callable[[QDate, QDate], dict[str, Any]]  # from the chosen day and today
    usual_lead: int = 0  # days from today to the day first offered
    looks_back: bool = True
    looks_ahead: bool = False

    def date_range(self, today: QDate) -> tuple[QDate, QDate]:
        return (
            FIRST_IMAGE if self.looks_back else today.addDays(1),
            today.addDays(MAX_LEAD_DAYS if self.looks_ahead else 0),
        )


def products() -> list[Product]:
    return [
        Product("kgvsf:cloudfill", tr("Day to show"), lambda day, _: {"DATE": day}),
        Product(
            "kgvsf:futureimage",
            tr("Day to predict"),
            lambda day, _: {"DATE": day},
            usual_lead=30,
            looks_back=False,
            looks_ahead=True,
        ),
        Product(
            "kgvsf:cropmap",
            tr("{} days until").format(SEASON_DAYS),
            lambda day, _: {"START": day.addDays(-SEASON_DAYS), "END": day},
        ),
        Product(
            "kgvsf:soilmoisture",
            tr("{} days until").format(MOISTURE_DAYS),
            lambda day, _: {"START": day.addDays(-MOISTURE_DAYS), "END": day},
            usual_lead=14,
            looks_ahead=True,
        ),
        Product(
            "kgvsf:nextcleardate",
            tr("Look ahead until"),
            lambda day, today: {"HORIZON": today.daysTo(day)},
            usual_lead=30,
            looks_back=False,
            looks_ahead=True,
        ),
    ]
