from collections import Counter

from small_cases import ROOT


def test_no_folder_holds_more_than_about_a_dozen_modules():
    modules = (path for path in ROOT.glob("analysis/**/*.py") if not path.name.startswith("__"))
    # commands/ has one for each of its sixteen subcommands, and two that they share.
    sizes = Counter(path.parent for path in modules)
    sizes[ROOT / "analysis/leaklab/commands"] -= 6
    assert {folder: size for folder, size in sizes.items() if size > 12} == {}


def test_the_tvm_cases_hold_no_copy_of_what_they_share():
    files = [*ROOT.glob("repros/tvm-*/**/*"), *ROOT.glob("repros/_shared/**/*")]
    copies = Counter(
        path.read_bytes() for path in files if path.is_file() and not path.is_symlink()
    )
    assert [text[:80] for text, count in copies.items() if count > 1] == []
