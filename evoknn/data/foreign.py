"""Know the formats that we do not read by their first bytes, and say how to convert them."""

import re
from pathlib import Path

# Each format's name, how it starts, and what opens it.
_FORMATS = (
    ("Stata", rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00", "pandas.read_stata"),
    ("SPSS", rb"\$FL[23]@|.{,200}SPSS PORT FILE", "pandas.read_spss, or SPSS"),
    ("SAS", rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", "pandas.read_sas"),
    ("R's rds or RData", rb"RD[ABX][23]\n|X\n\0\0\0|A\n[23]\n\d{6}\n", "R's readRDS or load"),
    ("Feather or Arrow", rb"ARROW1\0|FEA1.*\0|\xff{4}..\0\0", "pandas.read_feather, or pyarrow"),
    ("NumPy", rb"\x93NUMPY|PK\x03\x04.{26}[^\0]+\.npy", "numpy.load"),
    ("pickle", rb"\x80[\x02-\x05]", "pandas.read_pickle, only if you trust its source"),
    ("MATLAB", rb"MATLAB \d\.\d MAT-file", "scipy.io.loadmat, or MATLAB"),
    ("HDF5", rb"\x89HDF\r\n", "pandas.read_hdf, or h5py"),
    ("SQLite", rb"SQLite format 3\0", "pandas.read_sql"),
    ("PDF", rb"%PDF-\d", "a program that extracts tables"),
    ("JSON", rb'[\s\[]*\{\s*"[^"]*"\s*:|\s*\[(\s*\[|[^]]*,[^]]*\]\s*(\n\[|$))', "pandas.read_json"),
    ("HTML", rb"(?i)\s*(<!--.*?-->\s*)?<(!doctype html|html|table\b.*<tr)", "pandas.read_html"),
    ("XML", rb"\s*<(\?xml|\w[^>]*>\s*<.*(</|/>))", "pandas.read_xml"),
)


def refuse_foreign_format(path: Path, content: bytes) -> None:
    for name, start, opener in _FORMATS:
        if re.match(start, content[:1024], re.DOTALL):
            raise ValueError(
                f"{path} is in {name} format, which evoknn does not read: open it with {opener}, "
                "and save the table as CSV or Parquet."
            )
