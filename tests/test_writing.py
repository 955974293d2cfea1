import errno
from unittest.mock import patch

import pytest

from evoknn.files import write_atomically


@pytest.mark.parametrize("step", ["os.fsync", "pathlib.Path.replace"])
def test_a_failed_write_names_the_file_and_keeps_the_old_one(step, tmp_path):
    path, full = tmp_path / "model.json", OSError(errno.ENOSPC, "No space left on device")
    path.write_text("old")
    with patch(step, side_effect=full), pytest.raises(OSError, match="No space") as caught:
        write_atomically(path, "new")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(path))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_error_keeps_its_type_and_does_not_name_the_temporary_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.json'$"):
        write_atomically(tmp_path / "absent" / "model.json", "text")
