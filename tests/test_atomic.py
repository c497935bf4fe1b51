import pytest

from torchrig.atomic import atomic_path


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_file_changes_only_once_it_is_whole(tmp_path):
    path = tmp_path / "new" / "file"
    with atomic_path(path) as partial:
        partial.write_text("first")
        assert not path.exists()
    with atomic_path(path) as partial:
        partial.write_text("second")
        assert path.read_text() == "first"
    assert contents(path.parent) == {"file": "second"}


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "file") as partial:  # noqa: PT012
        partial.write_text("ha")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"file": "old"}


def test_of_two_who_may_not_replace_the_first_to_end_keeps_the_file(tmp_path):
    path = tmp_path / "file"
    with pytest.raises(FileExistsError), atomic_path(path, replace=False) as slow:  # noqa: PT012
        slow.write_text("slow")
        with atomic_path(path, replace=False) as quick:
            quick.write_text("quick")
    assert contents(tmp_path) == {"file": "quick"}
