"""What the HTML report holds, and whether it can be read."""

import itertools
import re

import pytest

from inspector_support import SAMPLES
from pijit_inspector.exports import report
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.store.trace import Trace


def page_of(sample):
    with Trace(SAMPLES[sample]) as trace:
        return "\n".join(report.lines(trace))


@pytest.fixture(scope="module")
def ponds():
    return page_of("ponds")


def contrast(first, second):
    """The ratio that WCAG 2 defines, between two colours written #rrggbb."""

    def luminance(colour):
        parts = (each / 255 for each in bytes.fromhex(colour[1:]))
        linear = (x / 12.92 if x <= 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in parts)
        return sum(w * x for w, x in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    darker, lighter = sorted(map(luminance, (first, second)))
    return (lighter + 0.05) / (darker + 0.05)


def test_all_text_has_a_contrast_of_four_and_a_half_in_both_schemes(ponds):
    assert contrast("#777777", "#ffffff") < 4.5 < contrast("#767676", "#ffffff")
    style = " ".join(re.findall(r"<style>(.*?)</style>", ponds, re.DOTALL))
    # With no opacity, and no colour but a variable, the variables are all that text can meet.
    assert "opacity" not in style
    inks = set(re.findall(r"(?<![\w-])color: (\S+?)[,;)]", style))
    papers = set(re.findall(r"background: (\S+?)[;)]", style)) - {"none"}
    hues = re.findall(r"\.k\d \{ fill: (#\w{6})", style)
    schemes = re.findall(r":root \{(.*?)\}", style, re.DOTALL)
    assert (len(inks), len(papers), len(hues), len(schemes)) == (3, 3, report.HUES, 2)
    for scheme in schemes:
        colours = {f"var({name}": x for name, x in re.findall(r"(--[\w-]+): (#\w{6})", scheme)}
        pairs = [(colours[ink], colours[paper]) for ink, paper in itertools.product(inks, papers)]
        pairs += [(colours["var(--on-hue"], hue) for hue in hues]
        assert [pair for pair in pairs if contrast(*pair) < 4.5] == []


def test_it_leads_with_the_first_nan_and_then_the_slowest_lines(ponds):
    sections = dict(re.findall(r"<h2>(.*?)</h2>(.*?)(?=<h2>)", ponds, re.DOTALL))
    assert list(sections)[:3] == ["The first NaN", "Where the time went", "Findings, by their cost"]
    assert "visit 1,393" in sections["The first NaN"]
    (target,) = re.findall(r'href="#(.*?)"', sections["The first NaN"])
    assert re.search(rf'id="{target}" class="marked".*np\.sqrt', ponds)
    assert "rng.uniform" in sections["Where the time went"]
    assert re.search(r'left: [1-9][\d.]+%">[\d.]+ ms<', sections["Where the time went"])


def test_a_chart_s_axis_and_legend_fit_its_bars():
    chart, _, after = page_of("attention").partition("</g></svg>")
    with Trace(SAMPLES["attention"]) as trace:
        schedule = schedule_of(trace, 0)
    ticks = re.findall(r'<line x1="(\d+)"[^>]*/><text[^>]*>([\d,]+)<', chart)
    (origin, _), *_, (x, label) = ticks
    per_column = int(label.replace(",", "")) / (int(x) - int(origin))
    assert per_column * report.CHART_WIDTH == pytest.approx(schedule.length, rel=0.01)
    legend = re.findall(r'class="(k\d)" d=.*?</svg> (.*?)</li>', after.partition("</ul>")[0])
    assert set(legend) == set(re.findall(r'<rect class="(k\d)".*?<title>(.*?)<', chart))
    assert len(legend) == len(schedule.graph.kernels) and ">cycle<" in chart
