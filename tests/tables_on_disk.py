"""Write small tables as files in the working folder."""

from pathlib import Path

import openpyxl


def write(content, name="t.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def workbook(rows, *merged, name="t.xlsx", percent=False):
    """The ranges `merged` become single cells. With `percent`, column A shows percentages."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([None if cell == "" else cell for cell in row])
    for cells in merged:
        book.active.merge_cells(cells)
    for cell in book.active["A"] if percent else ():
        cell.number_format = "0.0%"
    book.save(name)
    return name
