import random

import polars as pl
import pytest
from stdnum import ean
from stdnum.br import cpf
from stdnum.cl import rut
from stdnum.es import dni

from kiosko_platform.personal_text import identifier_in
from kiosko_platform.serving.identifiers import is_denied_name
from kiosko_platform_tests.commands import REPOSITORY

RETAIL = REPOSITORY.parent / "shared/data/online_retail/retail"
IDENTIFIERS = [
    *("ann@example.org", "Write to Ann.B+x@mail.example.co.uk!", "<zoë@exämple.de>"),
    *("+1-202-555-0101", "+12025550101", "+44 20 7946 0958", "+44 (0)20 7946 0958", "+33.1.23.45.67.89"),
    *("(202) 555-0101", "202-555-0101", "ring 202.555.0101 today", "020 7946 0958", "07700 900123", "01 23 45 67 89"),
    *("tel: 2025550101", "Call me at 555-0101", "WhatsApp 612 345 678", "celular: 3105550101"),
    *("paid by card 4111 1111 1111 1111", "4111111111111111", "5500-0000-0000-0004.", "3782 822463 10005"),
    *("ok,4111111111111111", "4111 1111 1111 1111 12/28", "card no. 378282246310005"),
    *("pay to SC18 SSCB 1101 0000 0000 0000 1497 USD", "QA58 DOHB 0000 1234 5678 90AB CDEF G"),
    *("BE68539007547034", "IBAN SC18 SSCB 1101 0000 0000 0000 1497 USD", "iban BE68 5390 0754 7034 from Ann"),
    *("GB82WEST12345698765432", "refund to DE89 3704 0044 0532 0130 00 ASAP", "iban: es9121000418450200051332"),
    *("to ES91 2100 0418 4502 0005 1332 NOW", "NL91 ABNA 0417 1643 00", "FR14 2004 1010 0505 0001 3M02 606"),
    *("536-90-4399", "SSN 536904399", "390.533.447-05", "CPF: 39053344705", "DNI 54362315K", "54362315-K"),
    *("X2482300W", "12.531.909-2", "rut 12531909-2", "BOXW310820HNERXN09", "AB 12 34 56 C", "C.C. 52.123.456"),
    *("cédula 1020304050", "Cedula No. 52123456"),
    *("R.U.T. 12531909-2", "DNI 54362315k", "DNI 54.362.315-K", "x2482300w", "CPF nº 39053344705"),
    *("IBAN DE89-3704-0044-0532-0130-00", "card 3782 8224 6310 005"),
    *("IBAN: IT 60 X 05428 11101 000000123456", "IBAN DE89 - 3704 - 0044 - 0532 - 0130 - 00"),
    *("RO32 BTRL RONC RT0C E123 4501", "RUT: 012.531.909-2", "CPF 390533447/05", "card 3782-8224-6310-005"),
    *(
        "CPF: 390 533 447 05",
        "RUT: 12.531.909 - 2",
        "IBAN: DE89.3704.0044.0532.0130.00",
        "DNI 54 362 315 K",
        "NIE X 2482300 W",
        "RUT 0012531909-2",
        "RUT 100.123.456-7",
    ),
]
IDENTIFIERS += [text.replace(" ", space) for text in IDENTIFIERS for space in "\u00a0\u202f" if " " in text]
ORDINARY = [
    *("ORD-9503", "ORD-2026-000123", "INV-234-567-8901", "2025550101", "4006381333931", "978-0-306-40615-7"),
    *("2026-08-14", "14/08/2026", "14.08.2026", "2026-08-14 10:00:00", "2026-08-14T10:00:00+02:00"),
    *(
        "550e8400-e29b-41d4-a716-446655440000",
        "192.168.100.200",
        "1 234 567.89",
        "+40.712776",
        "SW1A 1AA",
        "94105-1234",
    ),
    *("3 @ 1.50", "2@4.99", "@kiosko", "call 2026-08-14", "Called 14-08-2026", "TELEVISION 12345678", "v1.2.3"),
    *("4111 1111 1111 1112", "0.4111111111111111", "9780306406157", "04006381333931", "GB00WEST12345698765432"),
    *(
        "000-12-3456",
        "54362315Z",
        "1.234.567-00",
        "2026 2027 2028 2029",
        "INV-4111111111111111",
        "250 cc 1234567",
        "12 x 1234567 L",
    ),
]


def found_in(texts):
    return identifier_in(pl.LazyFrame({"text": texts}))


def test_each_kind_of_identifier_is_found_among_ordinary_text():
    assert [text for text in IDENTIFIERS if not found_in(["fine", None, text])] == []


def test_ids_dates_and_amounts_are_not():
    assert [text for text in ORDINARY if found_in([text])] == []


@pytest.mark.parametrize(
    "shape",
    ["4###############", "5###-####-####-####", "########K", "DE####################", "########-#", "#########-##"],
)
def test_codes_that_pass_a_checksum_by_chance_are_not_but_a_named_card_among_them_is(shape):
    draw = random.Random(1)
    codes = ["".join(draw.choice("0123456789") if char == "#" else char for char in shape) for _ in range(3000)]
    assert found_in(codes) is None
    assert found_in([*codes, "visa 4111111111111111"]) == "a card number"


@pytest.mark.parametrize(
    "spelled",
    [
        lambda n: f"{n}-{rut.calc_check_digit(n)}",
        lambda n: f"{n}{dni.calc_check_digit(n).lower()}",
        lambda n: f"{n[:2]}.{n[2:5]}.{n[5:]}-{dni.calc_check_digit(n)}",
        lambda n: next(each for k in range(100) if cpf.is_valid(each := f"1{n}-{k:02}")),
    ],
)
def test_ids_that_look_like_order_numbers_are_found_once_five_pass(spelled):
    ids = [spelled(str(12_345_671 + n)) for n in range(5)]
    assert (found_in(ids[:4]), found_in(ids)) == (None, "a national id")


def test_an_address_is_found_behind_any_number_of_harmless_codes():
    codes = [str(4 * 10**15 + n) for n in range(110_000)]
    assert (found_in(codes), found_in([*codes, "ann@example.org"])) == (None, "an e-mail address")


def test_a_bank_account_in_groups_is_not_called_a_phone_number():
    assert found_in(["ES91 2100 0418 4502 0005 1332"]) == "a bank account"


@pytest.mark.parametrize("are_cards", [True, False])
def test_an_integer_column_is_blocked_for_card_numbers_and_not_for_long_ids(shop, are_cards):
    cards, ids = [4111111111111111, 5555555555554444, 378282246310005], [4111111111111111, *range(10**18, 10**18 + 50)]
    shop.contract("tenders", [{"name": "ref", "type": "integer"}])
    shop.declare("policy", roles={"clerk": {"tables": {"tenders": "all"}}})
    shop.deliver("tenders.csv", "\n".join(map(str, ["ref", *range(9), *(cards if are_cards else ids), ""])))
    shop.settle()
    assert bool(list(shop.data.glob("serving/clerk/tenders/*.parquet"))) != are_cards


def test_a_curp_needs_only_its_check_digit():
    assert (found_in(["GOMA900101XDFRRN05"]), found_in(["GOMA900101XDFRRN06"])) == ("a national id", None)


def test_a_barcode_is_no_card():
    assert found_in([f"{n}{ean.calc_check_digit(str(n))}" for n in range(400638133000, 400638134000)]) is None


@pytest.mark.skipif(not RETAIL.exists(), reason="The Online Retail files are not here.")
def test_no_cell_of_a_real_shop_is_taken_for_an_identifier():
    cells = pl.read_csv(RETAIL / "*.csv", infer_schema=False).unpivot()["value"]
    assert len(cells) > 1_000_000
    assert found_in(cells) is None


def test_the_deny_list_knows_spellings_and_spares_facts_about_identifiers():
    denied = ["email", "E-Mail", "contactEmail", "email_address", "phone", "phone_2", "mobile_phone", "Full Name"]
    assert [name for name in denied if not is_denied_name(name, "string")] == []
    assert is_denied_name("phone_number", "integer")
    spared = {"has_email": "boolean", "email_count": "integer", "headphone": "string", "product_name": "string"}
    assert [name for name, kind in spared.items() if is_denied_name(name, kind)] == []


@pytest.mark.parametrize(("value", "rows"), [("'tea'", 1), ("'ana@example.org'", None)])
def test_a_map_whose_keys_are_numbers_is_searched_and_served(shop, value, rows):
    shop.contract("s", [{"name": "n", "type": "integer"}])
    shop.deliver("s.csv", "n\n1\n")
    shop.model("m", f"select [map {{n: {value}}}] as counts from s")
    shop.declare("policy", roles={"analyst": {"tables": {"m": "all"}}})
    printed = shop.kiosko("run", status=0 if rows else 1).output
    assert len(shop.query("analyst", "from m")) == rows if rows else "an e-mail address" in printed
