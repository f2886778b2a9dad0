from collections import Counter

from small_cases import ROOT


def test_no_folder_holds_more_than_about_a_dozen_modules():
    modules = (path for path in ROOT.glob("analysis/**/*.py") if not path.name.startswith("__"))
    # commands/ has one for each of its thirteen subcommands, and two that they share.
    sizes = Counter(path.parent.name for path in modules) - Counter(commands=3)
    assert {folder: size for folder, size in sizes.items() if size > 12} == {}


def test_no_two_cases_hold_a_copy_of_one_file():
    files = (path for path in ROOT.glob("repros/**/*") if path.is_file() and not path.is_symlink())
    copies = Counter(path.read_bytes() for path in files)
    assert [text[:80] for text, count in copies.items() if count > 1] == []
