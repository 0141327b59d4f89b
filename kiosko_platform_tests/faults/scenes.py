"""The commands that are killed, each with the project that it starts from: three days of the sample."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from kiosko_platform_tests.commands import kiosko
from kiosko_platform_tests.shop import Shop

FIRST_DAY = "2026-08-13"


@dataclass(frozen=True)
class Scene:
    command: tuple[str, ...]
    prepare: Callable[[Shop], object] = lambda shop: None
    loaded: bool = True
    """Whether it starts after a first run."""
    erased: str | None = None
    """A value that no file may hold afterwards."""


def three_days(root):
    kiosko("init", root)
    shop = Shop(root)
    shop.edit("contracts/orders_contract.yaml", "start: 2026-08-03", f"start: {FIRST_DAY}")
    for path in shop.data.glob("landing/orders/*"):
        if path.name < f"orders_{FIRST_DAY}":
            path.unlink()
    return shop


def _change_much(shop):
    """A corrected file, a product that releases a held row, a changed customer and a tighter policy."""
    shop.edit("data/landing/orders/orders_2026-08-14.csv", "ORD-9503,S04,P003,2,,", "ORD-9503,S04,P003,2,0.75,")
    shop.deliver("products.csv", (shop.data / "landing/products.csv").read_text() + "P099,Gum,snacks,0.50,1.00\n")
    shop.edit("data/landing/customers.csv", "customer2@", "second@")
    shop.edit("contracts/policy.yaml", "[customer_id, customer_email]", "[customer_id]")


def _fill_in_sheet(shop):
    sheet = shop.root / "fix.csv"
    shop.kiosko("quarantine", "export", "orders", "--day", "2026-08-14", "--out", sheet)
    pl.read_csv(sheet, infer_schema=False).with_columns(
        pl.col("unit_price").fill_null("0.75").replace("", "0.75"),
        _action=pl.when(order_id="ORD-9507").then(pl.lit("discard")),
    ).write_csv(sheet)


SCENES = {
    "first-run": Scene(("run",), loaded=False),
    "run": Scene(("run",), _change_much),
    "submit": Scene(("quarantine", "submit", "orders", "fix.csv", "--reason", "Confirmed"), _fill_in_sheet),
    # By then, the first two days are over 2,555 days old.
    "retention": Scene(("retention", "--apply", "--as-of", "2033-08-13T12:00:00"), erased="ORD-9504"),
    "retention-of-all": Scene(("retention", "--apply", "--as-of", "2050-01-01"), erased="ORD-9504"),
    "forget": Scene(
        ("forget", "customers", "customer_id=C003", "--reason", "Asked", "--apply"), erased="customer3@example.com"
    ),
}
