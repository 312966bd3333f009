import pytest
from report import against, figure, median_ratio, with_section
from run import PAGE, PARTS
from systems import BenchError


def test_ratios_are_taken_within_a_round():
    assert median_ratio([10, 40, 90], [20, 10, 30]) == 3


def test_a_missed_goal_is_marked():
    assert against(1.199, least=1.2) == "1.20 (≥ 1.2, **missed**)"
    assert against(1.5, most=1.5) == "1.50 (≤ 1.5)"
    assert against(1.6, most=1.5) == "1.60 (≤ 1.5, **missed**)"


def test_figures_have_three_digits():
    assert list(map(figure, [123456, 12.345, 0.012345, 0])) == ["123,000", "12.3", "0.0123", "0"]


@pytest.mark.parametrize("name", PARTS)
def test_a_part_replaces_only_its_own_section(name):
    page = PAGE.read_text("utf-8")
    before, after = page.partition(f"<!-- {name} -->\n")[0], page.partition(f"<!-- /{name} -->")[2]
    assert with_section(page, name, "a \\1\n") == f"{before}<!-- {name} -->\na \\1\n<!-- /{name} -->{after}"


def test_a_page_without_the_marks_is_refused():
    with pytest.raises(BenchError, match="marks"):
        with_section("# Performance\n", "io", "")


def test_a_ratio_shows_the_spread_of_its_rounds():
    assert against(median_ratio([1, 3, 8], [1, 2, 4]), least=2) == "1.50 [1.00–2.00] (≥ 2, **missed**)"
