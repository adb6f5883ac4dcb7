import codecs

import pytest

from horus_rules.ingest.records.text import read_text
from horus_rules.text_files import read_typed


@pytest.mark.parametrize("read", [read_typed, read_text])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_typed_files_and_logs_follow_the_same_byte_order_marks(tmp_path, read, mark, encoding):
    (tmp_path / "file").write_bytes(mark + "5 µs\r\nnext".encode(encoding))
    assert read(tmp_path / "file") == "5 µs\nnext"
