"""Draws the figures, the table and the protocol of the science example. All of it is invented.

    python -m benchmarks.science_example

One version of matplotlib always gives the same bytes.
"""

from pathlib import Path
from statistics import mean, stdev

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from PIL import Image

FOLDER = Path(__file__).parents[1] / "data/example/science"
# The concentration in nM at which each curve crosses 50%, and how it is drawn.
COMPOUNDS = {"FW-101": (30, "o-", "#0072b2"), "FW-202": (1000, "s--", "#d55e00")}
DOSES = [1, 3, 10, 30, 100, 300, 1000, 3000, 10000, 30000]
RATES = {
    5: (9, 12, 15),
    6: (36, 41, 37),
    7: (63, 60, 69),
    8: (78, 86, 82),
    9: (43, 48, 44),
}
PROTOCOL = [
    {
        "Purpose": [
            "Measures the activity of the enzyme fernase, with or without an inhibitor.",
        ],
        "Materials": [
            "Assay buffer: 50 mM Tris, 100 mM NaCl, pH 8.0",
            "Fernase, 20 nM in assay buffer, kept on ice",
            "Substrate, 2 mM in assay buffer",
            "Stop solution: 1 M sodium carbonate",
            "A clear 96-well plate with a flat bottom",
        ],
        "Preparation": [
            "1. Put 40 µL of assay buffer, with any inhibitor, in each well.",
            "2. Add 10 µL of fernase. In the blank wells, add assay buffer instead.",
            "3. Leave the plate at room temperature for 10 minutes.",
        ],
    },
    {
        "Reaction": [
            "4. Start the reaction with 50 µL of substrate in each well.",
            "5. Incubate at 30 °C for 25 minutes.",
            "6. Add 75 µL of stop solution to each well.",
            "7. Read the absorbance at 405 nm.",
        ],
        "Limits": [
            "During the reaction, DMSO must not exceed 0.5% by volume.",
            "Discard a plate if the mean absorbance of its blanks is above 0.15.",
        ],
    },
]


def save_png(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=100)
    # A palette keeps the file small.
    with Image.open(path) as image:
        small = image.convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE)
    small.save(path, optimize=True)


def draw_dose_response(path: Path) -> None:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    smooth = np.union1d(np.geomspace(DOSES[0], DOSES[-1], 200), DOSES)
    marked = np.searchsorted(smooth, DOSES).tolist()
    for name, (ic50, style, colour) in COMPOUNDS.items():
        activity = 100 / (1 + smooth / ic50)
        axes.semilogx(smooth, activity, style, color=colour, markevery=marked, label=name)
    axes.axhline(50, color="black", linestyle=":", linewidth=1)
    axes.set_xticks(DOSES, map(str, DOSES))
    axes.set_yticks(range(0, 101, 10))
    axes.set_title("Inhibition of fernase (invented data)")
    axes.set(xlabel="Concentration (nM)", ylabel="Activity (% of control)")
    axes.minorticks_off()
    axes.grid(color="0.9")
    axes.legend()
    save_png(figure, path)


def write_rates(path: Path) -> None:
    rows = [f"{ph},{n},{rate}" for ph, rates in RATES.items() for n, rate in enumerate(rates, 1)]
    path.write_text("\n".join(["ph,replicate,rate_nmol_per_min", *rows, ""]), newline="\n")


def draw_protocol(path: Path) -> None:
    with PdfPages(path, metadata={"CreationDate": None}) as pdf:
        for number, sections in enumerate(PROTOCOL, 1):
            page = Figure(figsize=(8.27, 11.69))
            page.text(0.1, 0.92, "Protocol P-7: fernase activity assay", size=18)
            height = 0.9
            for heading, lines in sections.items():
                height -= 0.05
                page.text(0.1, height, heading, size=14)
                for line in lines:
                    height -= 0.028
                    page.text(0.1, height, line, size=11)
            footer = f"Invented for an example; not for lab use. Page {number} of {len(PROTOCOL)}"
            page.text(0.1, 0.06, footer, size=9)
            pdf.savefig(page)


def draw_answer(path: Path) -> None:
    """The answer to t5. Its one flaw is that the y axis has no unit."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    means, spreads = ([each(rates) for rates in RATES.values()] for each in (mean, stdev))
    axes.errorbar(list(RATES), means, spreads, fmt="o-", markersize=3, capsize=6)
    axes.set_title("Fernase rate by pH, mean ± SD (invented data)")
    axes.set(xlabel="pH", ylabel="Rate", xticks=list(RATES), yticks=range(0, 101, 10))
    axes.grid(color="0.9")
    save_png(figure, path)


def main() -> None:
    for name in ("files", "answers"):
        (FOLDER / name).mkdir(parents=True, exist_ok=True)
    # TrueType fonts keep the PDF's text as text.
    matplotlib.style.use(["default", {"pdf.fonttype": 42}])
    draw_dose_response(FOLDER / "files/dose-response.png")
    write_rates(FOLDER / "files/rates.csv")
    draw_protocol(FOLDER / "files/protocol.pdf")
    draw_answer(FOLDER / "answers/t5.png")


if __name__ == "__main__":
    main()
