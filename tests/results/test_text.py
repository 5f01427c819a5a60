import subprocess
import sys

import pytest

from stratsim.results.text import summary_text, text_table
from stratsim.results.wording import interval, listed, number, share
from tests.results.written import write_run


def test_the_text_has_the_table_the_groups_and_the_finding(school):
    results, _ = school
    text = summary_text(results)
    line = next(line for line in text.splitlines() if line.startswith("test "))
    assert line.split()[1:3] == ["improvement", f"+{results.case('test')['improvement']:.3f}"]
    assert "By region:" in text
    assert 'If published, "test" brings real improvement; "essay" is gamed; "a/b: mixed" does harm.' in text


def test_a_name_cannot_drive_the_terminal(tmp_path):
    text = summary_text(write_run(tmp_path, rules=["\x1b[2Ja\nb"], notes=["\x07"])[0])
    assert r"\x1b[2Ja\nb" in text
    assert text.replace("\n", "").isprintable()


def test_wide_letters_stay_aligned():
    assert text_table(["a", "b"], [["日本", "1"], ["abcd", "2"]]).splitlines()[2:] == ["日本  1", "abcd  2"]


def test_printing_needs_no_heavy_library(school):
    code = (
        "import sys; from stratsim.results.results import read; repr(read(sys.argv[1]));"
        "print(*{'pandas', 'matplotlib', 'scipy'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code, school[0].location], capture_output=True, check=True)
    assert not done.stdout.strip()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (number(1234567.8), "1,234,568"),
        (number(0.00012345), "0.000123"),
        (number(-1e-9), "-1.00e-09"),
        (share(1e-9), "<0.1%"),
        (share(0.99999), ">99.9%"),
        (share(None), "-"),
        (interval({"improvement_low": 0.41231, "improvement_high": 0.41239}), "+0.4123 to +0.4124"),
        (listed("abcde", 3), "a, b and 3 more"),
    ],
)
def test_wording(written, expected):
    assert written == expected
