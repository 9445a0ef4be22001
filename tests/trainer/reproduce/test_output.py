import csv

from whovox_trainer.reproduce.output import write_tables


def test_write_tables_escapes_formulas_but_not_negative_numbers(tmp_path):
    names = ["=1+1", "@Ada", "-x", "+x", 'Zoë "Z", Jr.\r']
    rows = [{"speaker": name, "change": -1.5, "published": None} for name in names]
    [path] = write_tables(tmp_path, {"table": rows})
    with path.open(encoding="utf-8", newline="") as file:
        header, *cells = csv.reader(file)
    assert header == ["speaker", "change", "published"]
    assert cells == [[name, "-1.500", ""] for name in ("'=1+1", "'@Ada", "'-x", "'+x", names[-1])]
