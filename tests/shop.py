"""Made-up orders, in the 79 columns of a Shopify export: a row for each item, and the total in the first."""

import csv
import io
from datetime import timedelta

from models_app.core import clock

_PLACE = ["Name", "Street", "Address1", "Address2", "Company", "City", "Zip", "Province", "Country", "Phone"]
_ITEM = ["quantity", "name", "price", "compare at price", "sku", "requires shipping", "taxable"]
HEADER = [
    "Name", "Email", "Financial Status", "Paid at", "Fulfillment Status", "Fulfilled at", "Accepts Marketing",
    "Currency", "Subtotal", "Shipping", "Taxes", "Total", "Discount Code", "Discount Amount",
    "Shipping Method", "Created at", *(f"Lineitem {part}" for part in [*_ITEM, "fulfillment status"]),
    *(f"{whose} {part}" for whose in ("Billing", "Shipping") for part in _PLACE),
    "Notes", "Note Attributes", "Cancelled at", "Payment Method", "Payment Reference", "Refunded Amount",
    "Vendor", "Outstanding Balance", "Employee", "Location", "Device ID", "Id", "Tags", "Risk Level",
    "Source", "Lineitem discount", *(f"Tax {n} {part}" for n in range(1, 6) for part in ("Name", "Value")),
    "Phone", "Receipt Number", "Duties", "Billing Province Name", "Shipping Province Name", "Payment ID",
    "Payment Terms Name", "Next Payment Due At", "Payment References",
]  # fmt: skip
#: Each order's state and total.
WEEK_1 = [
    ("paid", 20),
    ("refunded", 30),
    ("paid", 45),
    ("voided", 15),
    ("paid", 25),
    ("pending", 9),
    ("paid", 40),
]
WEEK_2 = [("paid", 35), ("partially_refunded", 60), ("paid", 20), ("voided", 12)]


def shop_export(orders, first=0, delimiter=","):
    now, text = f"{clock.utcnow() + timedelta(seconds=30):%Y-%m-%d %H:%M:%S} +0000", io.StringIO()
    writer = csv.DictWriter(text, HEADER, delimiter=delimiter)
    writer.writeheader()
    for n, (state, total) in enumerate(orders, first):
        sent = state == "paid" and n % 4 == 0
        item = {
            "Name": f"#{1001 + n}", "Email": f"buyer{n}@example.com", "Created at": now,
            "Lineitem quantity": 1, "Lineitem name": ["Hat", "Scarf"][n % 2], "Lineitem price": total - 5,
            "Lineitem taxable": str(n % 3 == 0).lower(), "Lineitem requires shipping": str(n % 4 > 0).lower(),
            "Lineitem fulfillment status": "fulfilled" if sent else "pending", "Vendor": "Knits",
        }  # fmt: skip
        order = {
            "Financial Status": state, "Paid at": "" if state in ("voided", "pending") else now,
            "Fulfillment Status": "fulfilled" if sent else "unfulfilled", "Fulfilled at": now if sent else "",
            "Accepts Marketing": "yes" if n % 3 else "no", "Currency": "EUR", "Subtotal": total - 5,
            "Shipping": 3, "Taxes": 2, "Total": f"{total}.00", "Discount Code": "" if n % 3 else "WINTER",
            "Discount Amount": 0 if n % 3 else 4, "Shipping Method": ["Standard", "Express"][n % 2],
            "Billing City": ["Lyon", "Graz"][n % 2], "Notes": "" if n % 5 else "Leave it\nat the door",
            "Cancelled at": now if state == "voided" else "", "Payment Method": ["Card", "PayPal"][n % 2],
            "Payment Reference": f"c{48211 + n}.1", "Refunded Amount": total * ("refunded" in state),
            "Outstanding Balance": total * (state == "pending"), "Id": 5_550_001 + n,
            "Risk Level": "Low" if n % 6 else "Medium", "Source": "web" if n % 4 else "pos",
            "Tax 1 Name": "" if n % 3 else "VAT 20%", "Tax 1 Value": "" if n % 3 else 2,
        }  # fmt: skip
        writer.writerows([item | order, *[item | {"Lineitem name": "Gift wrap"}] * (n % 3 == 2)])
    return text.getvalue()
