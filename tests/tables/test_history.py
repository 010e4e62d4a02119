import csv
import gzip
import io
import zipfile
from itertools import product

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH

from models_app.errors import KaireonError
from models_app.tables import columns, workbook_limits
from models_app.tables import source as source_module
from models_app.tables.history import history_roles, read_history, read_model
from models_app.tables.reading import reading
from models_app.tables.source import Source
from models_app.tables.table import Choices, Table
from models_app.tables.workbook_writing import write_workbook
from models_app.tables.writing import csv_chunks

CLEAN = "Variant,Impressions,Clicks\nCafé crème,1200,30\n007,12400,65\n"
EXPECTED = {"Café crème": (1200, 30), "007": (12400, 65)}


@pytest.fixture
def source(tmp_path):
    def source(content):
        path = tmp_path / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Source(path)

    return source


@pytest.fixture
def read(source):
    def read(content, binary=True, **choices):
        read.table = Table(source(content), history_roles(binary), Choices(**choices))
        with reading(read.table):
            balances = read_history(read.table, binary).balances
        return {offer: (arm.pulls, arm.reward) for offer, arm in balances.items()}

    return read


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


ROWS = [["Variant", "Impr.", "Clicks"], ["Café crème", 1200, 30], ["007", 12400.0, "65"]]
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "split accents": CLEAN.replace("é", "e\u0301"),
    "no-break space": CLEAN.replace("é c", "é\xa0c"),
    "titles": 'Ad report\n"March 1, 2025 - March 9, 2025"\nVariant,All\n\n' + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "blank rows": CLEAN.replace("\n", "\n,,\n  \n"),
    "units row": CLEAN.replace("Clicks\n", "Clicks\n,-,-\n"),
    "header case": CLEAN.replace("Variant,Impressions,Clicks", "AD , impr. ,CONVERSIONS"),
    "thousands": 'Ad,Sends,Clicks\nCafé crème,"1,200",30\n007,12.400,65\n',
    "spaced thousands": "Ad;Sends;Clicks\nCafé crème;1 200;30,0\n007;12\u202f400,00;65\n",
    "three decimals": "Ad,Sends,Clicks\nCafé crème,1200.000,30.000\n007,12400.000,65.000\n",
    "several rows": "Ad,Sends,Clicks\nCafé crème,1199,28\n007,12400,65\nCafé crème,1,2\n007, --, --\n",
    "wrapped id": CLEAN.replace("007", '="007"'),
    "average": CLEAN + "Grand total,13600,95\nAverage,6800,47.5\n",
    "total": CLEAN + "Total,13600,95\n",
    "platform totals": CLEAN + "Total: Search,13000,90\nTotal: Discovery,600,5\nTotal: Account,20000,99\n",
    "counted total": CLEAN + "Total of 2 ads,13600,95\n",
    "unlabelled total first": CLEAN.replace("Clicks\n", "Clicks\n,13600,95\n"),
    "total in another column": "X,Ad,Impr.,Clicks\nx,Café crème,1200,30\nx,007,12400,65\nTotal: x, --,1,1",
    "subtotals": "Ad,Day,Sends,Clicks\nCafé crème,1,1200,30\nCafé crème,Total,1200,30\n"
    "007,1,12400,65\n007 Total,,12400,65",
    "footnote": CLEAN + "Source: the ad platform\n",
    "two files joined": CLEAN.replace("007", "Variant,Impressions,Clicks\n007"),
    "workbook": saved(workbook(Notes=[["Read me"]], Data=[["Report"], [], *ROWS, ["Total", 13600, 95]])),
    "gzipped workbook": gzip.compress(saved(workbook(Data=ROWS))),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, name):
    assert read(SAME[name]) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_an_accent_far_into_a_large_file_is_decoded(read, monkeypatch, encoding):
    monkeypatch.setattr(source_module, "BLOCK", 256)
    text = "offer,click\n" + "plain,0\n" * 500 + "Größe,1\n"
    assert read(text.encode(encoding)) == {"plain": (500, 0), "Größe": (1, 1)}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("name", ["ÄÖÜ", "€5 off", "It’s", "é"])
def test_one_accent_at_the_end_of_a_block_settles_the_encoding(read, encoding, name):
    text = "offer,click,note\n" + f"plain,0,{'x' * 990}\n" * 1000 + f"{name},1,\n"
    assert read(text.encode(encoding)) == {"plain": (1000, 0), name: (1, 1)}


@pytest.mark.parametrize("name", ["x™", "棵烩咳惮", "Тови Падеви", "\x1b[31mé"])
def test_valid_utf8_is_never_taken_for_windows_1252(read, name):
    assert read(f"Ad,Sends,Clicks\n{name},9,1\n") == {name: (9, 1)}


def test_each_row_is_a_pull_when_no_column_gives_pulls(read):
    text = "hed,clicked\n1,TRUE\n1,no\n2,Yes\n2,\n2, --\n2,0\nTotal,2\nExported on Monday\n"
    assert read(text) == {"1": (2, 1), "2": (4, 1)}
    assert [(row["row"], row["reason"]) for row in read.table.skipped] == [(8, "total"), (9, "note")]


@pytest.mark.parametrize("name", ["Total rewards card", "Totally free", "Total: 50% off", "Total", "All in"])
def test_an_offer_that_only_looks_like_a_total_is_kept(read, name):
    assert read(f"{CLEAN}{name},100,7\nTotal,13700,102\n") == EXPECTED | {name: (100, 7)}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("Ad,Sends,Clicks,Conversions\na,9,2,1\n", "'Clicks' and 'Conversions' could each be the reward"),
        ("Ad,Sends,Clicks\na,5,9\na,3,1\n", "'a' sums to 10 in column 'Clicks', on only 8 in column 'Sends'"),
        ("Ad,Reach,Clicks\na,500,9\n", "'Reach' may be the number of pulls"),
        ("Ad,Sends,Clicks\na,9,1\n\nb,about 9,1\n", "Row 4, column 'Sends': 'about 9' is not a number"),
        ("Ad,Sends,Clicks\na,9,NaN\n", "Row 2, column 'Clicks'"),
        ("Ad,Sends,Clicks\na,9,1e999\n", "beyond 1e15"),
        ("Ad,Sends,Clicks\na,9.5,1\n", "not a whole number"),
        ("Ad,Sends,Clicks\na,9,-1\n", "is negative"),
        ("Ad,Sends,Clicks\na,,1\n", "Row 2, column 'Sends'"),
        ("Ad,Sends,Clicks\na,1,200,30\n", "Row 2 has 4 cells"),
        ("Ad,Sends,Clicks\na,9,1\n,5,1\n", "Row 3, column 'Ad'"),
        ('Ad,Sends,Clicks,Note\na,9,1,"open\nb,9,1,x\n', "Row 2 has a quotation mark"),
        ("Ad,Sends,Clicks\n1.23457E+11,9,1\n", "a spreadsheet has rounded"),
        ("Ad,Sends,Clicks\na\0,9,1\n", "NUL"),
        ("Thing,Sends,Clicks\na,9,1\n", "'Thing' may be the offer"),
        ("Ad,Sends\na,9\n", "The header has 'Ad', 'Sends'"),
        ("Ad,Sends,Clicks\n", "no rows"),
        ("", "empty"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (b"PK\x03\x04 and no more", "not an XLSX workbook"),
        (b"\xd0\xcf\x11\xe0 old", "old .xls"),
        (saved(workbook(May=ROWS, June=ROWS)), "'May' and 'June'"),
        (saved(workbook(Data=[ROWS[0], ["a", 9, "=1+1"]])), "formula with no saved result"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_an_ambiguous_or_impossible_file_is_refused_with_its_cause(read, content, words):
    with pytest.raises(KaireonError) as refusal:
        read(content)
    assert words in refusal.value.message


@pytest.mark.parametrize(
    "name", ["Total: All-inclusive deal", "Total - all new offers", "Total: Display sale", "Average"]
)
def test_an_offer_that_starts_like_a_closing_row_is_kept_anywhere(read, name):
    rows = ["a,500,1", "b,600,2"]
    for at in range(3):
        text = "\n".join(["Ad,Sends,Clicks", *rows[:at], f"{name},40,2", *rows[at:]])
        assert read(text)[name] == (40, 2)


@pytest.mark.parametrize(
    "row",
    ["Average,550.5,1.5", "Total: Ads in your current view,5000,9", "Total: All but removed ads,5000,9"],
)
def test_a_closing_row_that_is_not_the_sum_is_skipped(read, row):
    assert read(f"Ad,Sends,Clicks\na,501,1\nb,600,2\n{row}\n") == {"a": (501, 1), "b": (600, 2)}
    assert [entry["row"] for entry in read.table.skipped] == [4]


def test_a_name_is_an_offers_even_if_its_counts_add_up_or_it_has_no_reward(read):
    assert read(CLEAN + "Total Care,13600,95\n")["Total Care"] == (13600, 95)
    assert read("offer,click\nLast chance,\nFree delivery,1\n")["Last chance"] == (1, 0)


def test_columns_and_sheets_can_be_chosen(read):
    text = "Group,Ad,Reach,Clicks,Conversions\ng,a,9,2,1\ng,b,9,2,1\n"
    assert read(text, columns={"offer": "group", "pulls": "Reach", "reward": "conversions"}) == {"g": (18, 2)}
    assert read(saved(workbook(May=ROWS[:2], June=ROWS)), sheet="June") == EXPECTED


def test_other_cells_settle_whether_a_mark_is_decimal(read):
    assert read("Ad;Sends;Revenue\na;9;1.250\nb;9;3,5\n", binary=False)["a"] == (9, 1250)
    assert read("Ad;Sends;Revenue\na;9;1.250\nb;9;3.5\n", binary=False)["a"] == (9, 1.25)
    assert read("Ad,Sends,Conversions\na,9000,1.250\nb,9,0.5\n")["a"] == (9000, 1.25)
    with pytest.raises(KaireonError, match=r"could be 1\.25 or 1250"):
        read("Ad;Sends;Revenue\na;9;1.250\n", binary=False)
    assert read("Ad;Sends;Revenue\na;9;1.250\n", binary=False, decimal="comma")["a"] == (9, 1250)


def rewritten(content, old, new):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as before, zipfile.ZipFile(file, "w") as after:
        for name in before.namelist():
            after.writestr(name, before.read(name).replace(old, new))
    return file.getvalue()


def test_a_workbook_gives_formatted_ids_and_the_saved_results_of_formulas(read):
    book = workbook(Data=[ROWS[0], [7, 100, "=1+1"]])
    book["Data"]["A2"].number_format = "000"
    assert read(rewritten(saved(book), b"<f>1+1</f><v />", b"<f>1+1</f><v>2</v>")) == {"007": (100, 2)}


@pytest.mark.parametrize(
    "pack", [gzip.compress, lambda _: saved(workbook(Data=ROWS * 300))], ids=["gz", "xlsx"]
)
def test_a_file_past_the_limit_once_unpacked_is_refused(read, monkeypatch, pack):
    monkeypatch.setattr(source_module, "MAX_UNPACKED_BYTES", 50_000)
    content = pack(CLEAN.encode() * 2000)
    assert len(content) < 50_000
    with pytest.raises(KaireonError, match="once unpacked"):
        read(content)


def test_a_merged_offer_holds_for_its_rows_and_a_merged_count_only_once(read):
    book = workbook(Data=[ROWS[0], ["a", 10, 1], [None, 20, None], ["b", 5, 2]])
    book["Data"].merge_cells("A2:A3")
    book["Data"].merge_cells("C2:C3")
    assert read(saved(book)) == {"a": (30, 1), "b": (5, 2)}


def test_a_workbooks_numeric_id_of_16_digits_is_refused(read):
    assert read(saved(workbook(Data=[ROWS[0], [10**15 - 1, 9, 1], [str(10**16), 9, 1]])))
    with pytest.raises(KaireonError, match="has rounded"):
        read(saved(workbook(Data=[ROWS[0], [10**16, 9, 1]])))


def test_a_serial_counts_from_its_workbooks_own_first_day(source):
    book = workbook(Data=[["Date"], [43903.375]])
    book.epoch = MAC_EPOCH
    table = Table(source(saved(book)), [columns.outcome_time(None)], Choices())
    with reading(table):
        assert table.times("time").moment(table.sample[0][0]).isoformat() == "2024-03-14T09:00:00+00:00"


def test_characters_that_xml_cannot_hold_survive_a_workbook(read):
    offers, file = ["a\x0bb", "c\uffffd", "e_x000B_f"], io.BytesIO()
    write_workbook(file, ROWS[0], [[offer, "9", "1"] for offer in offers])
    assert list(read(file.getvalue())) == offers


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'<row r="3"', b'<row r="2000000000"', "a row past number 1,048,576"),
        (b'<row r="3"', b'<row r="1"', "damaged"),
        (b'r="C3"', b'r="XFD3"', "more than 2,000 columns"),
        (b'r="C3"', b'r="ZZ3"', "more than 1,000 cells"),
        (b"007", b"x" * 200_000, "more than 131,072 characters"),
        (b'r="C3"', b'r="C3" x="' + b"x" * 2**24 + b'"', "more than 16 MB"),
        (b"<worksheet", b'<!DOCTYPE w [<!ENTITY a "b">]><worksheet', "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_workbook_past_a_limit_is_refused(read, monkeypatch, old, new, words):
    monkeypatch.setattr(workbook_limits, "MAX_CELLS", 1000)
    with pytest.raises(KaireonError, match=words):
        read(rewritten(saved(workbook(Data=ROWS)), old, new))


def test_a_line_with_no_end_is_refused_before_it_fills_memory(read):
    with pytest.raises(KaireonError, match="line longer than 1 MB"):
        read(gzip.compress(b"a," * 2**21))


def test_formulas_and_total_labels_are_written_as_text_and_read_back(read):
    offers = ["=1+1", "+44", "-10%", "@home", "'=quoted", "'tis", "Total", "--", 'a,"b"\nc']
    text = "".join(csv_chunks(["offerId", "pulls", "totalReward"], ([offer, 9, 1.234] for offer in offers)))
    assert not [line for line in text.splitlines() if line.startswith(tuple("=+-@"))]
    assert read(text) == dict.fromkeys(offers, (9, 1.234))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_models_json_is_read_in_any_usual_encoding(source, encoding):
    file = source('{"name": "Größe", "modelState": {}}'.encode(encoding))
    assert file.is_json
    assert read_model(file)["name"] == "Größe"


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("crème", "cp1252"), ("Envío gratis", "cp1252"), ("送料無料", "cp932"), ("セール", "cp932"),
     ("Wyprzedaż", "cp1250"), ("Акция", "cp1251"), ("할인", "cp949"), ("Προσφορά", "cp1253")],
)  # fmt: skip
@pytest.mark.parametrize("text", ["Ad,Sends,Clicks\n%s,9,1\n", '{"modelState": {"%s": 1}}'])
def test_a_name_in_a_code_page_is_read_right_or_the_encoding_is_asked_for(read, source, text, name, encoding):
    content = (text % name).encode(encoding)
    try:
        found = list(read_model(source(content))["modelState"] if text[0] == "{" else read(content))
    except KaireonError as error:
        found = [name] if "Set encoding" in error.message else error
    assert found == [name]


@pytest.mark.parametrize("text", ['{"modelState": {},}', '{"modelState": {"a": 1, "a": 2}}', '{"a": 1}'])
def test_faulty_json_is_refused(source, text):
    with pytest.raises(KaireonError, match="JSON"):
        read_model(source(text))


def test_a_cell_with_another_delimiter_is_quoted_so_that_no_formula_is_split_off():
    assert "".join(csv_chunks(["a", "b"], [["x;=1+1", 2]])) == 'a,b\r\n"x;=1+1","2"\r\n'


@pytest.mark.parametrize("width", [1, 2])
def test_cells_are_quoted_as_the_csv_module_quotes_them(width):
    cells = ["", "plain", " a ", "a,b", 'say "a"', "a\nb", "a\rb", "é"]
    header, *rows = product(cells, repeat=width)
    csv.writer(expected := io.StringIO()).writerows([header, *rows])
    assert "".join(csv_chunks(header, rows)) == expected.getvalue()


def test_equal_values_in_a_column_each_keep_their_own_text():
    rows = [[1, {"a": 1}], [True, {"a": True}]]
    assert "".join(csv_chunks(["a", "b"], rows)) == 'a,b\r\n1,"{""a"": 1}"\r\ntrue,"{""a"": true}"\r\n'


def test_an_accent_past_the_detected_bytes_is_read_as_utf8_or_refused(read, monkeypatch):
    monkeypatch.setattr(source_module, "DETECTED_BYTES", 256)
    text = "offer,click\n" + "plain,0\n" * 5000 + "crème,1\n"
    assert read(text)["crème"] == (1, 1)
    with pytest.raises(KaireonError, match="Save it as CSV UTF-8"):
        read(text.encode("cp1252"))
