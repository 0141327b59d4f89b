"""Which columns a draft proposes as personal, and which it leaves for review."""

import random

import polars as pl
import pytest
from stdnum import ean, luhn
from stdnum.br import cpf

from kiosko_platform.errors import KioskoError
from kiosko_platform_tests.authoring.test_draft import Draft, written

ROWS = 40
DRAW = random.Random(7)


def numbers(low, high):
    return [str(number) for number in DRAW.sample(range(low, high), ROWS)]


def drafted(folder, columns, name="things"):
    cells = {header: [values[n % len(values)] for n in range(ROWS)] for header, values in columns.items()}
    return Draft(folder, [written(folder / "f.csv", pl.DataFrame(cells).write_csv())], name).contract.columns


def test_personal_names_are_known_in_english_spanish_and_portuguese(tmp_path):
    personal = [
        *("Billing Name", "Shipping Name", "Cardholder Name", "Billing Zip", "Date of birth", "cell_phone"),
        *(
            "Celular",
            "Cédula",
            "Fecha de nacimiento",
            "Nro. documento",
            "Nombre del cliente",
            "id_cliente",
            "Dirección",
        ),
        *("CPF", "Telefone", "Data de nascimento", "dt_nasc", "Nome completo", "Endereço", "E-mail"),
    ]
    ordinary = ["Lineitem name", "Name", "Vendor", "nombre_producto", "email_count", "mobile_orders", "Fecha", "Total"]
    columns = drafted(tmp_path, {header: ["1", "2"] for header in personal + ordinary})
    assert [header for header, column in zip(personal + ordinary, columns, strict=True) if column.pii] == personal


@pytest.mark.parametrize(
    "values",
    [
        numbers(3100000000, 3200000000),
        numbers(11970000000, 11999999999),
        [next(filter(cpf.is_valid, (f"{n}{check:02}" for check in range(100)))) for n in numbers(10**8, 10**9)],
        [next(f"{n}{d:02}" for d in range(100) if cpf.is_valid(f"0{n}{d:02}")) for n in numbers(10**7, 10**8)][:20],
        [n + luhn.calc_check_digit(n) for n in numbers(4 * 10**14, 5 * 10**14)],
        [f"{1950 + n}-{1 + n % 12:02}-{1 + n % 28:02}" for n in range(ROWS)],
        ["fine"] * 39 + ["refund to GB82 WEST 1234 5698 7654 32"],
    ],
)
def test_personal_values_are_found_under_any_name(tmp_path, values):
    assert drafted(tmp_path, {"campo": values})[0].pii


@pytest.mark.parametrize("visits", [1, 3])
def test_a_long_number_is_withheld_until_review_though_its_people_return(shop, visits):
    path = shop.deliver("t.csv", "campo,units\n" + "".join(f"{n},1\n" for n in numbers(10**7, 10**8)) * visits)
    shop.kiosko("source", "draft", path, "--name", "t")
    assert "left to decide: campo" in shop.kiosko("source", "review", "t", "--set", "units=internal").output


def test_barcodes_amounts_tickets_counters_and_ordinary_dates_are_left_alone(tmp_path):
    ordinary = {
        "campo": [n + ean.calc_check_digit(n) for n in numbers(770 * 10**9, 771 * 10**9)],
        "ref_a": [n + ean.calc_check_digit(n) for n in numbers(3 * 10**9, 8 * 10**9)],
        "valor": numbers(3100000000, 3200000000),
        "ticket": numbers(3100000000, 3200000000),
        "numero_factura": numbers(10**7, 10**8),
        "n": [str(90000001 + n) for n in range(ROWS)],
        "repeated": numbers(10**7, 10**8)[:4],
        "opened": [f"{1980 + n}-01-01" for n in range(ROWS)],
        "sold": [f"2026-08-{1 + n % 28:02}" for n in range(ROWS)],
    }
    assert [column.name for column in drafted(tmp_path, ordinary) if column.pii or column.type == "string"] == []


@pytest.mark.parametrize(
    "content",
    [
        "Ana Garcia,Calle Mayor,Lima\nLuis Perez,Calle Sol,Quito\nEva Ruiz,Calle Luna,Lima\n",
        "Ana Garcia,Sales Manager,Lima\nLuis Perez,Head Cook,Quito\n",
        "ANA GARCIA;LIMA\nLUIS PEREZ;QUITO\n",
        "ana garcia\nluis perez\n",
        "Ana,C001\nLuis,C002\n",
        "Ana,31\nLuis,47\n",
    ],
)
def test_a_file_with_no_header_is_refused(tmp_path, content):
    with pytest.raises(KioskoError, match=r"source\.header") as refusal:
        Draft(tmp_path, [written(tmp_path / "f.csv", content)])
    assert "garcia" not in str(refusal.value).lower()


@pytest.mark.parametrize("header", ["Name,City", "Nombre completo,Barrio", "who,where", "Winner,Home Town"])
def test_a_header_above_text_alone_is_taken(tmp_path, header):
    assert Draft(tmp_path, [written(tmp_path / "f.csv", f"{header}\nAna Garcia,Lima\nLuis Perez,San Juan\n")])


def test_a_header_of_unusual_words_is_taken_once_its_owner_says_so(shop):
    path = shop.deliver("t.csv", "Grape,Winery\nMalbec,Catena\nMerlot,Lapostolle\n")
    assert "add --header" in shop.kiosko("source", "draft", path, status=2).output
    shop.kiosko("source", "draft", path, "--header")
    assert list(shop.workspace.project.contract("t").by_name) == ["grape", "winery"]


@pytest.mark.parametrize("prefix", [756, 290, 40])
def test_a_persons_number_with_a_barcodes_check_digit_waits_for_review(tmp_path, prefix):
    values = [n + ean.calc_check_digit(n) for n in numbers(prefix * 10**9, (prefix + 1) * 10**9)]
    assert drafted(tmp_path, {"campo": values})[0].type == "string"
